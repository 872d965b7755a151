"""From a pseudo-terminal to samples, against pyserial's readline(); and the daemon at its true pace."""

import multiprocessing
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import serial
from rigs import calibrated, times_ms, trained

from railedge.edge.config import load_config
from railedge.edge.daemon.feed import open_feed
from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.link.pseudo_terminal import PseudoTerminal, play
from railedge.firmware_bridge.recordings.recording import Recording
from railedge.firmware_bridge.wire.codec import make_encoder
from support.service import query
from support.signals import config_of
from support.workspace import RAILEDGE, Workspace, finish

_THREE_VALUES = """
[sensor]
format = "{}"
rate_hz = 10000
channels = [{{ column = "x" }}, {{ column = "y" }}, {{ column = "z" }}]
[position]
source = "fixed"
window_samples = 5000
interval_s = 0.5
"""


def _send(data, pipe):
    with PseudoTerminal() as terminal, suppress(RailedgeError):
        pipe.send(terminal.path)
        terminal.wait_for_reader()
        terminal.write(data)
        terminal.drain()


def _samples_a_s(data, read):
    """The sender has a process of its own, and the reader one core."""
    ours, theirs = multiprocessing.Pipe()
    sender = multiprocessing.Process(target=_send, args=(data, theirs))
    sender.start()
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    path, started = ours.recv(), time.perf_counter()
    rate = read(path) / (time.perf_counter() - started)
    os.sched_setaffinity(0, cores)
    sender.join()
    return rate


def decoding(_):
    accel = np.random.default_rng(600).normal(0, 9, (1_000_000, 3)).round(3)
    text = b"x,y,z\n" + b"%.3f,%.3f,%.3f\n" * len(accel) % tuple(accel.ravel().tolist())

    def by_lines(path):
        with serial.Serial(path) as port:
            port.readline()
            return len([[float(cell) for cell in port.readline().split(b",")] for _ in range(20_000)])

    theirs = np.median([_samples_a_s(text, by_lines) for _ in range(3)])
    for wire in ("csv", "railedge"):
        config = config_of(_THREE_VALUES.format(wire))
        block = SampleBlock(Stream(counted=True), 0, np.tile(accel.astype(np.float32), (4, 1)))

        def by_blocks(path, config=config):
            with open_feed(path, config) as feed:
                return sum(len(arrival.block) for arrival in feed.arrivals() if arrival)

        data = text if wire == "csv" else make_encoder(config, wire).encode(block)
        ours = np.median([_samples_a_s(data, by_blocks) for _ in range(3)])
        print(f"{wire} from a port: {ours:,.0f} samples/s, {ours / theirs:.0f}× readline()'s {theirs:,.0f}")


def daemon(top):
    """To and fro over 400 m at 80 km/h, with both networks and raw capture."""
    bundle, minutes = trained(top) / "bundle", float(os.environ.get("MINUTES", 10))
    work = calibrated(top, "fast", 25_600, "--length-m", 400, "--healthy-m", 0, "--runs", 2, "--speed-kmh", 80)
    work.run("calibrate", "baseline", "--models", bundle)
    config, log, stream = load_config(work / "railedge.toml"), f"{time.time():.0f}.db", Stream(counted=True)
    trips = [list(Recording(path, config).blocks()) for path in sorted(work.folder.glob("run-*.rail"))]

    def blocks(index=0):
        while True:
            for block in (block for trip in trips for block in trip):
                if index >= minutes * 60 * 25_600:
                    return
                yield replace(block, stream=stream, first_index=index)
                index += len(block)

    with work.daemon("--models", bundle, "--log", log) as (process, terminal):
        time.sleep(2)

        def cpu_s():
            return sum(map(int, Path(f"/proc/{process.pid}/stat").read_text().split()[13:15])) / os.sysconf(
                "SC_CLK_TCK"
            )

        before_s, started = cpu_s(), time.perf_counter()
        play(blocks(), terminal, config, "railedge", 1.0)
        share = (cpu_s() - before_s) / (time.perf_counter() - started)
        peak_mb = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1000
        process.terminate()
        finish(process)
    status, (ran,) = work.status(log), query(work, "SELECT count(*) FROM derived WHERE forecast NOT NULL", log)[0]
    print(f"The daemon, 6 × 25.6 kHz for {minutes:g} min: {share:.1%} of a core, {peak_mb:.0f} MB, {ran} forecasts")
    print(" ", {name: status[name] for name in ("passes", "samples_lost", "deadline_misses", "latency_ms")})


def start_up(top):
    def median_s(command):
        return np.median(times_ms(lambda: subprocess.run(command, capture_output=True, check=True), 9)) / 1000

    floor_s = median_s([sys.executable, "-c", "import numpy, typer"])
    print(f"--help: {median_s([RAILEDGE, '--help']) / floor_s:.1f}× the {floor_s:.2f} s of importing numpy and typer")
    for name, work, options in (
        ("plain", Workspace(top / "start"), ()),
        ("with a bundle", trained(top), ("--models", "bundle", "--log", "start.db")),
    ):
        taken_s = []
        for _ in range(5):
            started = time.perf_counter()
            with work.daemon(*options) as (process, _):
                assert any("Reading" in line for line in process.stderr)
                taken_s.append(time.perf_counter() - started)
        print(f"Start to reading samples, {name}: {np.median(taken_s) / floor_s:.1f}×")
