"""Stores a small sample of every kind of file that a release writes, so that later releases are tested on them.

    python tests/releases/make.py PATH/TO/THAT/RELEASES/railedge COMMIT

It uses only the release's own commands, and writes COMMIT.tar.xz beside this script. All the data is simulated.
"""

import subprocess
import sys
import tarfile
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

RUNS = 14
EVERY_DAYS = 28
FIRST_DAY = date(2025, 6, 2)
WHOLE_LINE = ("--from-m", 0, "--to-m", 200)
TINY_NETWORK = ("--epochs", 5, "--set", "members=1", "--set", "folds=2", "--set", "filters=4", "--set", "hidden=4")
KEPT = (
    "car/railedge.toml",
    "car/calibration.json",
    "car/railedge.db",
    "car/railedge.waveforms.db",
    "car/railedge.captures",
    "car/checkpoints",
    "car/bundle",
    "car/results.csv",
    "car/grinding_list.csv",
    "office/railedge.db",
    "office/railedge.waveforms.db",
    "office/results.csv",
    "office/grinding_list.csv",
)


class Folder:
    def __init__(self, railedge, path):
        self.railedge = railedge
        self.path = path
        path.mkdir()

    def run(self, *arguments):
        command = [self.railedge, *map(str, arguments)]
        return subprocess.run(command, cwd=self.path, check=True, stdout=subprocess.PIPE, text=True).stdout

    def analyze(self, number, *options, days_later=0):
        day = FIRST_DAY + timedelta(number * EVERY_DAYS + days_later)
        self.run("analyze", f"run-{number:03}.csv", "--time", f"{day}T02:00Z", *options)

    def save_tables(self):
        (self.path / "results.csv").write_text(self.run("results", "--spectrum"))
        (self.path / "grinding_list.csv").write_text(self.run("results", "--grinding-list"))


def calibrated_car(railedge, path, number):
    car = Folder(railedge, path)
    line = ("--length-m", 200, "--healthy-m", 0, "--seed", 4, "--runs", RUNS, "--every-days", EVERY_DAYS)
    car.run("simulate", "--out", ".", "--car", number, "--format", "csv", *line)
    config = path / "railedge.toml"
    text = config.read_text().replace('name = "simulated"', f'name = "car {number}"')
    text = text.replace("[track]", f"[track]\nstep_days = {EVERY_DAYS}")
    config.write_text(text + "\n[storage]\nwaveforms_mb = 0.15\n")
    car.run("calibrate", "response", *sorted(path.glob("calibration-*.csv")))
    return car


def triple_the_gain(recording):
    """As a fault of the sensors would."""
    header = recording.read_text().partition("\n")[0]
    table = np.loadtxt(recording, delimiter=",", skiprows=1)
    table[:, np.isin(header.split(","), ["left", "right"])] *= 3
    np.savetxt(recording, table, delimiter=",", header=header, comments="", fmt="%.9g")


def run_live(car, *options):
    """A short run through a port, which leaves a capture."""
    lines = (car.path / f"run-{RUNS - 1:03}.csv").read_text().splitlines(keepends=True)
    (car.path / "short.csv").write_text("".join(lines[:5000]))
    command = [car.railedge, "replay", "short.csv", "--fast"]
    with subprocess.Popen(command, cwd=car.path, stdout=subprocess.PIPE, text=True) as sender:
        car.run("run", "--port", sender.stdout.readline().strip(), *options)


def make_files(railedge, top):
    car = calibrated_car(railedge, top / "car", 1)
    car.run("mark", "renewed", *WHOLE_LINE, "--time", FIRST_DAY, "--note", "new rail")
    triple_the_gain(car.path / "run-005.csv")
    for number in range(RUNS - 2):
        car.analyze(number)
    car.run("train", "rul", "railedge.db", "--out", "checkpoints", *TINY_NETWORK, "--set", 'reads=["changes"]')
    car.run("train", "trend", "railedge.db", "--out", "checkpoints", *TINY_NETWORK)
    car.run("export", "checkpoints", "--out", "bundle")
    car.run("calibrate", "baseline", "--models", "bundle")
    for number in (RUNS - 2, RUNS - 1):
        car.analyze(number, "--models", "bundle")
    run_live(car, "--models", "bundle")
    car.run("recompute")
    mistake = ("mark", "ground", *WHOLE_LINE, "--time", "2025-12-01")
    car.run(*mistake)
    car.run(*mistake, "--undo")

    other = calibrated_car(railedge, top / "other", 2)
    for number in (3, 9):
        other.analyze(number, days_later=3)
    office = Folder(railedge, top / "office")
    (office.path / "office.toml").write_text("[storage]\nwaveforms_mb = 0.1\n")
    office.run("merge", car.path / "railedge.db", other.path / "railedge.db", "--config", "office.toml")
    office.run("mark", "ground", "--from-m", 150, "--to-m", 200, "--rail", "left", "--time", "2026-04-20")
    office.run("merge", car.path / "railedge.db")
    car.save_tables()
    office.save_tables()


def without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    command, commit = sys.argv[1:]
    with TemporaryDirectory() as scratch:
        make_files(str(Path(command).absolute()), Path(scratch))
        with tarfile.open(Path(__file__).with_name(f"{commit}.tar.xz"), "w:xz") as archive:
            for name in KEPT:
                archive.add(Path(scratch) / name, name, filter=without_owner)
