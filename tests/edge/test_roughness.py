"""All on simulated cars and tracks that were not used while tuning."""

from dataclasses import replace

import numpy as np
import pytest

from railedge.edge.config import DAY_S, load_config
from railedge.train.simulation.campaign import write_recording
from railedge.train.simulation.car import Car
from railedge.train.simulation.ride import Ride, steady_trip
from railedge.train.simulation.track import SPACING_M, Grinding, Patch, Track, point_at
from support import scoring
from support.journeys import BEGAN_S
from support.workspace import column, without

CAR = 300


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    return scoring.roughness_campaign(tmp_path_factory.mktemp("measured"), CAR)


@pytest.fixture
def work(measured, tmp_path):
    """The same calibrated car, with no log yet."""
    return measured.copy_to(tmp_path, "railedge.toml", "calibration.json")


def drive(work, track, day=0, speed_kmh=60, car=None, gain=1.0, name=None):
    config = load_config(work / "railedge.toml")
    ride = Ride(track, car or Car.random(CAR), config, scatter_db=0)
    trip = steady_trip(0, track.length_m, speed_kmh, 2000)
    blocks = ride.blocks(trip, day, day + speed_kmh, BEGAN_S + day * DAY_S + speed_kmh)
    scaled = (replace(block, accel_ms2=block.accel_ms2 * gain) for block in blocks)
    return write_recording(work / (name or f"{day}-{speed_kmh}.rail"), scaled, config)


def three_speeds(work, track, **options):
    return [drive(work, track, speed_kmh=kmh, **options) for kmh in (30, 60, 80)]


def left_at(rows, start_m):
    return [row for row in rows if row["rail"] == "left" and float(row["start_m"]) == start_m]


def true_left(track, band, day=0):
    return track.true_rms_um("left", day, 25)[band]


@pytest.mark.parametrize("band", ["30_100", "100_300"])
def test_band_rms_is_within_a_decibel_on_other_track_at_other_speeds(measured, band):
    errors = np.abs(scoring.errors_db(scoring.with_truth(measured), band))
    assert len(errors) == 240
    assert np.median(errors) <= 1
    assert np.percentile(errors, 95) <= 2


def test_a_band_that_the_rate_cannot_support_stays_empty(measured):
    rows = measured.table("--spectrum")
    assert {(row["rms_10_30_um"], row["depth_10_30_um"]) for row in rows} == {("", "")}
    assert all("low_rate" in row["unavailable"] for row in rows)
    thirds = [float(rows[0][f"level_{mm}mm_db"]) for mm in (250, 200, 160, 125)]
    assert np.sum(10 ** (np.array(thirds) / 10)) ** 0.5 == pytest.approx(float(rows[0]["rms_100_300_um"]), rel=0.25)


def test_the_chi_of_corrugation_holds_across_speeds_and_healthy_rail_is_not_flagged(tmp_path):
    spreads, healthy = scoring.chi_by_speed(tmp_path, CAR + 1)
    assert len(spreads) >= 5
    assert np.median(spreads) < 0.1
    assert healthy == ["false"] * 80


def test_depth_shows_a_short_patch_that_rms_dilutes_and_joints_are_not_roughness(work):
    patch = Patch("left", 35, 40, wavelength_mm=60, initial_um=40, doubling_days=100)
    plain, jointed = (Track(100, 5, [patch], joint_every_m=every) for every in (None, 12))
    work.run("calibrate", "baseline", drive(work, Track(250, 5)))
    for name, track in (("plain", plain), ("jointed", jointed)):
        work.run("analyze", drive(work, track, name=f"{name}.rail"), "--log", f"{name}.db")
    profile = plain.roughness_um("left", 0)[point_at(35) : point_at(40)]
    true_depth_um = np.ptp(profile[: len(profile) // 60 * 60].reshape(-1, 60), axis=1)
    worst_um = np.convolve(true_depth_um, np.ones(8) / 8).max()
    (row,) = left_at(work.results("plain.db"), 25)
    assert float(row["depth_30_100_um"]) == pytest.approx(worst_um, rel=0.2)
    assert float(row["depth_30_100_um"]) > 6 * float(row["rms_30_100_um"])
    assert row["corrugated"] == "true"
    assert float(row["wavelength_mm"]) == pytest.approx(60, rel=0.05)
    for name in ("rms_30_100_um", "rms_100_300_um"):
        ratios = np.divide(*(column(work.results(log), name) for log in ("jointed.db", "plain.db")))
        assert np.median(ratios) == pytest.approx(1, abs=0.12)


def test_a_rough_wheel_is_not_read_as_rail(work):
    car, track = replace(Car.random(CAR), wheel_roughness_db=5), Track(500, 7)
    shown = work.run("calibrate", "response", *three_speeds(work, track, car=car)).stdout
    assert f"{car.wheel_diameter_m * 1000:.0f} mm wheel" in shown
    work.run("analyze", drive(work, track, speed_kmh=50, car=car))
    rows = [row for row in work.results() if row["rail"] == "left"]
    assert np.median(column(rows, "rms_100_300_um") / true_left(track, "100-300")) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("reference", ["profile", "spectrum"])
def test_a_bogie_sensor_needs_a_trolley_and_then_gives_micrometres(work, reference):
    text = (
        (work / "railedge.toml")
        .read_text()
        .replace('rail = "left" }, { column = "right", rail = "right"', 'mount = "bogie"')
    )
    work.write("railedge.toml", text)
    car, track, other = replace(Car.random(CAR), noise_ms2=0.001), Track(300, 8, joint_every_m=None), Track(200, 9)
    runs = three_speeds(work, track, car=car)
    assert "--trolley" in work.refusal("calibrate", "response", *runs)
    profile = track.roughness_um("left", 0)[point_at(0) : point_at(300)]
    if reference == "profile":
        table = "chainage_m,left_um\n" + "".join(f"{n * 0.002:.3f},{um:.2f}\n" for n, um in enumerate(profile[::2]))
    else:
        power, waves = 2 * np.abs(np.fft.rfft(profile) / len(profile)) ** 2, np.fft.rfftfreq(len(profile), SPACING_M)
        thirds = {1000 / k: power[(waves >= k / 1.122) & (waves < k * 1.122)].sum() for k in 10 ** (np.arange(21) / 10)}
        table = "wavelength_mm;left_db\n" + "".join(f"{mm:.1f};{10 * np.log10(p):.2f}\n" for mm, p in thirds.items())
    work.run("calibrate", "response", *runs, "--trolley", work.write("trolley.csv", table))
    work.run("analyze", drive(work, other, speed_kmh=50, car=car))
    for band in ("30-100", "100-300"):
        ratios = column(work.results(), f"rms_{band.replace('-', '_')}_um") / true_left(other, band)
        assert np.median(ratios) == pytest.approx(1, abs=0.15)


def test_unsuitable_runs_are_refused_with_the_cause_and_the_calibration_stays(work):
    track, kept = Track(250, 7), (work / "calibration.json").read_text()
    slow, usual, fast, faster = (drive(work, track, speed_kmh=kmh) for kmh in (30, 60, 66, 100))
    assert "two or more runs" in work.refusal("calibrate", "response", slow)
    assert "times apart" in work.refusal("calibrate", "response", usual, fast)
    assert "slowest run is at" in work.refusal("calibrate", "response", usual, faster)
    loose = drive(work, track, speed_kmh=80, gain=0.2)
    assert "not loose" in work.refusal("calibrate", "response", slow, usual, loose)
    assert (work / "calibration.json").read_text() == kept


def test_each_track_form_and_load_needs_its_own_response(work):
    text = (work / "railedge.toml").read_text()
    work.write(
        "railedge.toml", text.replace("[track]", '[track]\nforms = [{ name = "slab", from_m = 250, to_m = 500 }]')
    )
    track = Track(500, 7)
    work.run("analyze", drive(work, track, day=1))
    assert [bool(row["rms_30_100_um"]) for row in work.results()] == [True] * 20 + [False] * 20
    assert "no_response" in work.results()[-1]["quality"]
    assert "'slab'" in work.run("calibrate", "response", *three_speeds(work, track)).stdout
    work.run("recompute")
    assert all(row["rms_30_100_um"] for row in work.results())
    work.write("railedge.toml", text.replace("[car]", '[car]\nload = "laden"'))
    work.run("analyze", drive(work, track, day=2), "--log", "laden.db")
    assert not any(row["rms_30_100_um"] for row in work.results("laden.db"))


@pytest.mark.parametrize("keeps_waveforms", [True, False])
def test_a_response_that_comes_later_reaches_the_history_and_refits_the_baseline(work, keeps_waveforms):
    (work / "calibration.json").unlink()
    work.write(
        "railedge.toml", (work / "railedge.toml").read_text() + "[storage]\nwaveforms_mb = 0" * (not keeps_waveforms)
    )
    track = Track(500, 7, [Patch("left", 300, 400, 70, initial_um=25, doubling_days=100)])
    runs = three_speeds(work, track)
    work.run("calibrate", "baseline", runs[1], "--to-m", 250)
    work.run("analyze", runs[0])
    assert {row["quality"] for row in work.results()} == {"uncalibrated_speed"}
    assert "Baseline on the roughness" in work.run("calibrate", "response", *runs).stdout
    work.run("recompute")
    work.run("analyze", runs[0], "--log", "fresh.db")
    late, fresh = work.results(), work.results("fresh.db")
    assert column(late, "rms_30_100_um") == column(fresh, "rms_30_100_um")
    assert column(late, "chi") == pytest.approx(column(fresh, "chi"), abs=0.1 if keeps_waveforms else 0.6)
    assert {bool(row["depth_30_100_um"]) for row in late} == {keeps_waveforms}
    flagged = {(row["rail"], float(row["start_m"])) for row in late if row["corrugated"] == "true"}
    assert flagged == {("left", start_m) for start_m in range(300, 400, 25)}


def test_an_unrecorded_grinding_begins_a_life_and_one_odd_pass_does_not(work):
    patch = Patch("left", 0, 50, 70, initial_um=12, doubling_days=60)
    worn, ground = Track(50, 3, [patch]), Track(50, 3, [patch], [Grinding(0, 0, 50)])
    work.run("analyze", *(drive(work, ground if day in (28, 105, 112) else worn, day) for day in range(0, 113, 7)))
    rows = left_at(work.results(), 25)
    assert [int(row["life"]) for row in rows] == [0] * 4 + [1] + [0] * 10 + [2] * 2
    assert float(rows[7]["days_to_limit_low"]) < float(rows[7]["days_to_limit"]) < float(rows[7]["days_to_limit_high"])
    assert [row["days_to_limit"] for row in rows[-3:]] == ["0", "", ""]


def test_a_step_along_the_whole_line_is_a_change_of_the_car(work):
    track = Track(250, 7)
    runs = [drive(work, track, day, gain=1 if day < 20 else 2.2) for day in range(0, 35, 7)]
    assert "change of the car" in work.run("analyze", *runs).stderr
    rows = work.results()
    assert ["car_changed" in row["quality"] for row in rows] == [False] * 60 + [True] * 40
    assert not any(row["rms_30_100_um"] or row["days_to_limit"] for row in rows[60:])
    for run in (runs[4], runs[0], runs[3], runs[2], runs[1]):
        work.run("analyze", run, "--log", "shuffled.db")
    assert without(work.results("shuffled.db"), "latency_ms") == without(rows, "latency_ms")


def test_a_changed_car_leaves_earlier_passes_and_the_baseline_alone(work):
    track, stiffer = Track(250, 7), replace(Car.random(CAR), unsprung_kg=400, support_n_per_m2=2e8)
    work.run("calibrate", "baseline", drive(work, track))
    work.run("analyze", "0-60.rail", drive(work, track, 7, car=stiffer))
    before = work.results()
    assert (
        "The car has changed"
        in work.run("calibrate", "response", *three_speeds(work, track, day=8, car=stiffer)).stderr
    )
    assert "40 passes keep their earlier response" in work.run("recompute").stderr
    assert without(work.results(), "calibration") == without(before, "calibration")
    work.run("recompute", "--since", "2026-01-10")
    old, new = (column(work.results()[part], "rms_100_300_um") for part in (slice(20), slice(20, 40)))
    assert old == column(before[:20], "rms_100_300_um")
    assert np.median(np.divide(new, old)) == pytest.approx(1, abs=0.1)


def test_calibrating_again_does_not_hide_a_sensor_that_has_lost_gain(work):
    track = Track(250, 7)
    work.run("analyze", drive(work, track), drive(work, track, 7), drive(work, track, 14, gain=0.4))
    work.run("calibrate", "response", *three_speeds(work, track, day=15, gain=0.4))
    work.run("recompute")
    assert not any(row["rms_30_100_um"] for row in work.results()[40:])


def test_a_pure_tone_along_the_whole_calibration_stretch_is_not_taken_for_the_wheel(work):
    class Toned(Track):
        def roughness_um(self, rail, day):
            profile, wave_m = super().roughness_um(rail, day), np.pi * Car.random(CAR).wheel_diameter_m / 40
            return profile + (30 * np.sin(2 * np.pi * np.arange(len(profile)) * SPACING_M / wave_m)).astype("f")

    track = Toned(250, 7)
    work.run("calibrate", "response", *three_speeds(work, track))
    work.run("analyze", drive(work, track, speed_kmh=50))
    assert np.median(column(work.results(), "rms_30_100_um")) == pytest.approx(30 / 2**0.5, rel=0.15)


def test_short_segments_give_the_same_micrometres(work):
    work.write("railedge.toml", (work / "railedge.toml").read_text().replace("[track]", "[track]\nsegment_m = 5"))
    track = Track(250, 7)
    work.run("calibrate", "response", *three_speeds(work, track))
    work.run("analyze", drive(work, track, speed_kmh=50))
    rows = [row for row in work.results() if row["rail"] == "left" and row["rms_30_100_um"]]
    assert np.median(column(rows, "rms_30_100_um")) == pytest.approx(np.median(true_left(track, "30-100")), rel=0.15)


def test_dates_from_weekly_runs_are_close_and_honest_and_healthy_rail_gets_none(tmp_path):
    cases, healthy = scoring.dates_campaign(tmp_path, CAR + 2, 60, 400)
    scores = scoring.date_scores(cases)
    assert scores["cases"] > 30
    assert scores["median error"] < 0.3  # one car; docs/figures.md has twelve
    assert scores["coverage"] > 0.5  # twelve cars give 69%, and one car's cases share its calibration's bias
    assert healthy.min() > 365
