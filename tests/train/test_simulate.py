import csv

import numpy as np
import pytest

from railedge.train.simulation.car import Car
from railedge.train.simulation.track import Patch, random_roughness
from support.scoring import simulate
from support.workspace import Workspace, column


def test_the_background_has_the_level_of_the_iso_curve():
    profile = random_roughness(400_000, 0.001, 0, np.random.default_rng(0))
    power, waves = 2 * np.abs(np.fft.rfft(profile) / len(profile)) ** 2, np.fft.rfftfreq(len(profile), 0.001)
    for mm, level_db in ((250, 13.0), (100, 4.9), (25, -5.6)):
        third = (waves >= 1000 / mm / 1.122) & (waves < 1000 / mm * 1.122)
        assert 10 * np.log10(power[third].sum()) == pytest.approx(level_db, abs=0.2)


def test_the_wheel_follows_long_waves_and_resonates_on_the_track():
    frequency_hz = np.arange(1.0, 170)
    for seed in range(20):
        gain = np.abs(Car.random(seed).response(frequency_hz))
        assert gain[2] == pytest.approx(1, abs=0.01)
        assert 45 <= frequency_hz[gain.argmax()] <= 110


def test_both_shapes_of_growth():
    steady, pausing = (Patch("left", 0, 9, 80, 2, 50, largest_um=1e6, growth=g) for g in ("s_curve", "fast_flat_fast"))
    assert steady.rms_um(100) == pytest.approx(8, rel=1e-3)
    early, middle, late = np.diff(np.log([pausing.rms_um(day) for day in (0, 66, 133, 200)]))
    assert min(early, late) > 3 * middle > 0


@pytest.mark.parametrize(("damage", "band"), [("spalling", "100_300"), ("head_checks", "10_30")])
def test_each_damage_grows_until_it_is_ground(tmp_path, damage, band):
    shape = ("--length-m", 200, "--healthy-m", 0, "--runs", 3, "--every-days", 300, "--grind-day", 599)
    work = simulate(tmp_path / "line", *shape, "--damage", damage, "--condition", 2, "--format", "csv")
    truth = list(csv.DictReader((work / "truth.csv").open()))
    new, worn, ground = (max(column([row for row in truth if row["run"] == run], f"rms_{band}_um")) for run in "012")
    assert worn > 2 * max(new, ground)
    work.run("analyze", "run-001.csv")
    assert work.results()[0]["time"].startswith("2026-11-01")
    assert column(work.results(), "speed_kmh") == pytest.approx([40] * 16, rel=0.04)


def test_a_live_port_serves_the_daemon(tmp_path):
    work = Workspace(tmp_path, config=None)
    sender = work.start("simulate", "--out", ".", "--live", "--length-m", 50, "--speed-kmh", 80)
    work.run("run", "--port", sender.stdout.readline().strip())
    assert sender.wait(30) == 0
    assert [row["simulated"] for row in work.results()] == ["true"] * 4
