"""Watching a daemon from outside, and the faults that a test may put it through."""

import os
import random
import sqlite3
import threading
import time
from contextlib import closing, contextmanager, suppress

import numpy as np

from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.link.pseudo_terminal import PseudoTerminal
from railedge.firmware_bridge.wire.frames import FrameEncoder
from support.signals import config_of, run_table
from support.workspace import TRACK_CONFIG, wait_until

BINARY_CONFIG = TRACK_CONFIG.replace('"csv"', '"railedge"')
_FALSE_CLOCK = """
import pathlib, time
true_time, offset = time.time, pathlib.Path(__file__).with_name("offset")
time.time = lambda: true_time() + float(offset.read_text())
"""


def query(work, sql, log="railedge.db"):
    """Empty until the daemon has made its log."""
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(f"file:{work / log}?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchall()
    return []


def events(work):
    return [kind for (kind,) in query(work, "SELECT kind FROM events WHERE kind NOT IN ('notice', 'deadline_miss')")]


def await_passes(work, count):
    wait_until(lambda: len(query(work, "SELECT id FROM passes")) >= count)


def await_event(work, kind, count=1):
    wait_until(lambda: events(work).count(kind) >= count)


def block_of_run(start_s=None, **options):
    table = run_table(**options)
    accel, speed = table[:, 2:].astype(np.float32), (table[:, 1] / 3.6).astype(np.float32)
    return SampleBlock(Stream(True, start_s), 0, accel, (table[:, 0] * 1000).round(6), speed)


def frames_of_run(start_s=None, **options):
    return FrameEncoder(config_of()).encode(block_of_run(start_s, **options))


def set_clock(work, reads_s):
    """What `time.time()` gives in this workspace's commands, from now on."""
    (work / "clock").mkdir(exist_ok=True)
    work.write("clock/sitecustomize.py", _FALSE_CLOCK)
    work.write("clock/draft", repr(reads_s - time.time())).replace(work / "clock/offset")
    work.env = work.env | {"PYTHONPATH": f"{work / 'clock'}:{os.environ.get('PYTHONPATH', '')}"}


@contextmanager
def plugged(link):
    """A port under a name that outlasts it, as udev gives one."""
    with PseudoTerminal() as terminal:
        link.symlink_to(terminal.path)
        try:
            yield terminal
        finally:
            link.unlink()


RESULTS = """
SELECT key, first_sample, rail, time_s, chi FROM passes JOIN derived ON pass_id = passes.id
JOIN acquisitions ON acquisitions.id = acquisition_id
"""


def kill_at_random(work, kills, seed):
    """Each daemon is sent the day before again, then a new one. Checks the log after each kill."""
    rng, reported = random.Random(seed), set()
    for day in range(1, kills + 1):
        days = (frames_of_run(1.8e9 + 3 * 86_400 * n, to_m=500, noise=1 + n % 3 / 5, seed=n) for n in (day - 1, day))

        def send(terminal, data=b"".join(days)):  # noqa: B008
            with suppress(RailedgeError):
                for start in range(0, len(data), 20_000):
                    terminal.write(data[start : start + 20_000])
                    time.sleep(0.003)

        with work.daemon() as (process, terminal):
            sender = threading.Thread(target=send, args=(terminal,))
            sender.start()
            time.sleep(rng.uniform(0, 0.7))
            reported |= {row[:4] for row in query(work, RESULTS)}
            process.kill()
            process.wait()
            sender.join()
        if (work / "railedge.db").exists():
            with closing(sqlite3.connect(f"file:{work / 'railedge.db'}?mode=ro", uri=True)) as db:
                assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        rows = [row[:4] for row in query(work, RESULTS)]
        assert len(rows) == len(set(rows)) == len(query(work, "SELECT id FROM passes"))
        assert reported <= set(rows)
    assert not list(work.folder.glob("*damaged*"))
    work.run("results")  # which finishes what the last daemon left in the queue
    survived = sorted(query(work, RESULTS))
    work.run("recompute")
    assert survived == sorted(query(work, RESULTS)), "the smoothing did not carry on"
    return survived
