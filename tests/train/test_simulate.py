import csv

import numpy as np
import pytest

from railedge.train.simulation.car import Car
from railedge.train.simulation.dynamics import stepping
from railedge.train.simulation.dynamics.supports import Support
from railedge.train.simulation.dynamics.wheelset import Wheelset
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


# Of rolland 26.8 (TSBDiscr2L, its UIC60 rail, viscous damping), in nm/N by Hz: over a sleeper, and between two.
ROLLAND = {
    20: (6.95, 7.35),
    53.1: (7.52, 7.92),
    86.5: (8.44, 8.80),
    140.9: (5.89, 5.99),
    229.5: (2.58, 2.92),
    373.9: (3.91, 4.79),
    609.1: (1.75, 2.15),
}


@pytest.mark.parametrize("place", [0, 1])
def test_the_rail_has_the_receptance_that_rolland_gives(place):
    supports = np.tile(Support(200e6, 3e4, 0, 150, 100e6, 1e5, 0), (200, 1))
    frequency_hz, receptance = stepping.receptance(supports, 60 + 0.3 * place)
    ours_nm = 1e9 * np.interp(list(ROLLAND), frequency_hz, np.abs(receptance))
    assert ours_nm == pytest.approx([pair[place] for pair in ROLLAND.values()], rel=0.07)


def test_on_soft_pads_it_is_a_beam_on_an_elastic_foundation():
    pad_n_per_m, pad_ns_per_m = 10e6, 8e3
    supports = np.tile(Support(pad_n_per_m, pad_ns_per_m, 0, 2000, 3e10, 3e6, 0), (200, 1))
    frequency_hz, receptance = (each[5:150] for each in stepping.receptance(supports, 60.15))
    omega = 2 * np.pi * frequency_hz
    support = (pad_n_per_m + 1j * omega * pad_ns_per_m) / 0.6 - stepping.RAIL_KG_PER_M * omega**2
    euler = 1 / (8 * stepping.RAIL_BENDING_NM2 * (support / (4 * stepping.RAIL_BENDING_NM2)) ** 0.75)
    assert np.abs(receptance) == pytest.approx(np.abs(euler), rel=0.08)  # shear adds a few percent


def test_a_wheelset_has_its_mass_and_bends_where_real_ones_do():
    for seed in range(20):
        wheelset = Wheelset.random(seed)
        modes = wheelset.modes()
        assert 60 < modes.angular_frequency[2] / (2 * np.pi) < 150
        carried_kg = 2 * (wheelset.wheel_kg + wheelset.box_kg) + wheelset.gear_kg
        assert 200 < 1 / np.square(modes.at_wheels[:, :2].mean(axis=0)).sum() - carried_kg < 500  # the axle


def test_the_full_physics_runs_from_the_command(tmp_path):
    options = (
        "--length-m",
        75,
        "--healthy-m",
        75,
        "--runs",
        1,
        "--other-form",
        "resilient",
        "--wheel",
        "flat",
        "--squats",
        1,
    )
    work = simulate(tmp_path / "line", *options, "--winter-pads", 2, "--gear-kn", 3)
    work.run("analyze", "run-000.rail")
    assert len(work.results()) == 6
    assert work.status()["wheels"]["left"]["condition"] == "flat"
    assert "need --physics full" in work.refusal("simulate", "--physics", "quick", "--form", "slab")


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
