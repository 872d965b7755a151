"""A reader who types the manual's commands, in folders that hold the files that it names."""

import shutil
import signal
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import serial

from railedge.edge.config import load_config
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.link.pseudo_terminal import PseudoTerminal, play
from railedge.firmware_bridge.recordings.recording import Recording
from railedge.train.simulation.campaign import route_geojson, write_recording
from support.manual import command_of
from support.signals import lines_of, run_table, site_passes, write_bearing
from support.workspace import BEARING_CONFIG, Workspace, finish, wait_until

_SMALL = ("--epochs", 2, "--set", "members=1", "--set", "folds=2")
# Appended, so that they outrank the manual's own.
SHORTER = {
    ("bench",): ("--passes", 8),
    ("calibrate", "sensor"): ("--seconds", 2),
    ("doctor",): ("--seconds", 0.5),
    ("replay",): ("--fast",),
    ("simulate",): ("--length-m", 300, "--runs", 3),
    ("train", "rul"): (*_SMALL, "--set", 'reads=["both"]'),
    ("train", "trend"): _SMALL,
    ("tune",): ("--epochs", 1, "--set", "members=1", "--trials", 1),
    ("reproduce", "trend"): ("--epochs", 1, "--trials", 1, "--seeds", 1),
}


def _copy_log(work, source, *names):
    for name in names:
        with closing(sqlite3.connect(work / source)) as log, closing(sqlite3.connect(work / name)) as copy:
            log.backup(copy)


def _car_with_chainage(work, _):
    """Calibrated, with the config that `init` writes, and a log of 1,800 to 2,100 m."""
    work.run("init")
    config = load_config(
        work.write("railedge.toml", (work / "railedge.toml").read_text().replace("# rms_um", "rms_um"))
    )
    work.run("simulate", "--config", "railedge.toml", "--length-m", 300, "--healthy-m", 200, "--runs", 2, "--out", "s")
    names = {"slow": "calibration-30", "mid": "calibration-60", "fast": "calibration-80", "run": "run-000"}
    for name, source in (names | {"later": "run-001"}).items():
        blocks = [replace(b, position=b.position + 1800) for b in Recording(work / f"s/{source}.csv", config).blocks()]
        for suffix in (".csv", ".rail"):
            write_recording(work / (name + suffix), blocks, config)
    shutil.rmtree(work / "s")
    for name in ("healthy.csv", "feed"):
        shutil.copy(work / "run.csv", work / name)
    rest = run_table(to_m=50, noise=0.02)
    rest[:, :2] = 0
    work.write("rest", "".join(lines_of(rest)))
    work.write("network.geojson", route_geojson(0, 2200))
    work.run("calibrate", "response", "slow.rail", "mid.rail", "fast.rail")
    work.run("calibrate", "baseline", "run.rail", "--to-m", 2000)
    work.run("analyze", "run.rail", "--time", "2026-01-05")
    work.run("analyze", "later.rail", "--time", "2026-02-02", "--log", "car2.db")
    _copy_log(work, "railedge.db", "car1.db", "south.db")
    _listen(work, ("run", "--port", "PORT", "--log", "live.db"))
    (work / "live.captures").rename(work / "railedge.captures")


def _car_with_tachometer(work, _):
    """And a run of 1,000 m from rest to rest, with its fixes."""
    work.run("simulate", "--out", ".", "--position", "gnss", "--rate-hz", 500, "--runs", 1)
    config = load_config(work.write("railedge.toml", (work / "railedge.toml").read_text().replace('"gnss"', '"tacho"')))
    for name in ("run.rail", "feed"):
        shutil.copy(work / "run-000.rail", work / name)
    (work / "run-000.nmea").rename(work / "run.nmea")
    write_recording(work / "run.csv", Recording(work / "run.rail", config).blocks(), config)


def _test_rig(work, trained):
    """Its lives are the quickest to log and to learn."""
    work.write("railedge.toml", BEARING_CONFIG)
    shutil.copytree(trained() / "bundle", work / "bundle")
    write_bearing(work / "feed", 3, seed=0)
    np.savez(work / "site.npz", passes=site_passes(60), interval_days=1)
    lives = (*sorted((trained() / "lives").iterdir()), trained() / "unseen")
    for day, folder, log in zip(range(1, 5), lives, ("car1.db", "car1.db", "car2.db", "other-line.db"), strict=True):
        work.run("analyze", folder, "--time", f"2026-01-0{day}T00:01", "--log", log)
        for mark, time in (("renewed", "00:00"), ("failed", "00:45")):
            work.run("mark", mark, "--from-m", 0, "--to-m", 25, "--time", f"2026-01-0{day}T{time}", "--log", log)
    work.run("train", "trend", "car1.db", "--out", "checkpoints", *_SMALL)


def _scene_of(words):
    if {"bundle", "checkpoints", "reproduce"} & set(words):
        return _test_rig
    return _car_with_tachometer if {"wheel", "locate", "--start-m", "--gnss"} & set(words) else _car_with_chainage


class Scenes:
    """Each is prepared once, when a command first needs it."""

    def __init__(self, folder, trained):
        self._folder, self._trained, self._ready = folder, trained, set()

    def copy(self, scene, to):
        if scene not in self._ready:
            scene(Workspace(self._folder / scene.__name__, config=None), self._trained)
            self._ready.add(scene)
        return Workspace(shutil.copytree(self._folder / scene.__name__, to / scene.__name__), config=None)


class Reader:
    """Of one block, whose lines see what the earlier ones left."""

    def __init__(self, scenes, folder):
        self._scenes, self._folder, self._works = scenes, folder, {}

    def work_for(self, words):
        if (scene := _scene_of(words)) not in self._works:
            self._works[scene] = self._scenes.copy(scene, self._folder)
        return self._works[scene]

    def type(self, program, *words):
        work, (name, _) = self.work_for(words), command_of(words)
        if program == "cd":
            work.folder /= words[0]
            return
        words, target = (words[:-2], words[-1]) if ">" in words else (words, None)
        words = [*(each for word in words for each in _as_a_shell_would(word, work)), *SHORTER.get(name, ())]
        if words == ["init"]:
            for made in ("railedge.toml", "calibration.json", "railedge.db"):
                (work / made).unlink()
        if name == ("record",) and (wanted := work / words[words.index("--out") + 1]).exists():
            wanted.replace(work / "feed")
        act = {("replay",): _play, ("locate",): _beside_a_daemon}.get(name, _listen if "--port" in words else _run)
        done = act(work, words)
        if name in (("run",), ("analyze",)):
            assert "Logged 0 passes" not in done.stderr
        if target:
            assert work.write(target, done.stdout).stat().st_size


def _as_a_shell_would(word, work):
    """But no path may lead out of the folder."""
    if "*" in word:
        return sorted(path.name for path in work.folder.glob(word))
    return [word.rpartition("/")[2] if word.startswith(("/", "~")) else word]


def _run(work, words):
    return work.run(*words)


def _listen(work, words):
    """A replay on a pseudo-terminal stands in for the port, and Ctrl-C follows its end."""
    config, at = load_config(work / "railedge.toml"), words.index("--port") + 1
    feed = Recording(work / ("rest" if "sensor" in words else "feed"), config)
    with PseudoTerminal() as terminal:
        process = work.start(*words[:at], terminal.path, *words[at + 1 :])
        try:
            terminal.wait_for_reader(give_up=lambda: process.poll() is not None)
            with suppress(RailedgeError):  # it has heard enough, or never listened
                play(feed.blocks(), terminal, config, config.sensor.format, None)
                if words[0] != "doctor" and "sensor" not in words:
                    process.send_signal(signal.SIGINT)
            return finish(process)
        finally:
            process.kill()


def _play(work, words):
    sender = work.start(*words)
    with serial.Serial(sender.stdout.readline().strip()) as port, suppress(serial.SerialException):
        while port.read(1 << 16):
            pass
    return finish(sender)


def _beside_a_daemon(work, words):
    with work.daemon() as (daemon, _):
        wait_until(lambda: (work / "railedge.db").exists() and work.status()["running"])
        done = work.run(*words)
        daemon.terminate()
        finish(daemon)
    return done
