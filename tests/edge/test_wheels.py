"""On the quick simulator, whose wheels can be as bad as any."""

import json
from dataclasses import replace

import numpy as np
import pytest

from railedge.edge import api
from railedge.edge.config import DAY_S, load_config
from railedge.train.simulation.campaign import write_recording
from railedge.train.simulation.car import Car
from railedge.train.simulation.ride import Ride, steady_trip
from railedge.train.simulation.track import SPACING_M, Patch, Track, point_at
from railedge.train.simulation.tread import FAULTS, Tread
from support import scoring
from support.journeys import BEGAN_S
from support.workspace import column, timeless

CAR = Car.random(310)
CIRCUMFERENCE_M = np.pi * CAR.wheel_diameter_m
PATCHES = [Patch("left", 200, 275, 170, 45, 1e6), Patch("right", 300, 375, 60, 45, 1e6)]
COLUMN_POSITION = 'source = "column"\ncolumn = "chainage_m"\nunit = "m"'
LINE = Track(500, 11, PATCHES)


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    work = scoring.simulate(tmp_path_factory.mktemp("wheels") / "yard", "--car", CAR.seed, "--healthy-m", 500)
    work.run("calibrate", "response", *scoring.CALIBRATION_RUNS)
    work.run("calibrate", "baseline", scoring.CALIBRATION_RUNS[1])
    return work


@pytest.fixture
def work(calibrated, tmp_path):
    return calibrated.copy_to(tmp_path, "railedge.toml", "calibration.json")


def drive(work, track=LINE, fault="none", day=0, speed_kmh=60, tread=None, warp=None):
    config = load_config(work / "railedge.toml")
    ride = Ride(track, replace(CAR, treads=(tread or FAULTS[fault], Tread())), config, scatter_db=0)
    blocks = ride.blocks(steady_trip(0, track.length_m, speed_kmh, 2000), day, day, BEGAN_S + day * DAY_S)
    blocks = (replace(block, position=warp(block.position)) for block in blocks) if warp else blocks
    return write_recording(work / f"{day}-{fault}.rail", blocks, config)


def errors_db(rows, track=LINE, segment_m=25):
    truth = {rail: track.true_rms_um(rail, 0, segment_m) for rail in ("left", "right")}
    return np.array(
        [
            20 * np.log10(float(row[f"rms_{band.replace('-', '_')}_um"]) / truth[row["rail"]][band][number])
            for row in rows
            if (number := int(row["start_m"]) // segment_m) < track.length_m // segment_m
            for band in ("30-100", "100-300")
        ]
    )


def listed(work):
    return {(row["rail"], int(row["start_m"]), int(row["end_m"])) for row in work.table("--grinding-list")}


@pytest.mark.parametrize(("fault", "condition"), [("polygon", "polygon"), ("flat", "flat"), ("worn", "rough")])
def test_a_wheel_that_goes_bad_is_named_and_is_not_read_as_rail(work, fault, condition):
    work.run("analyze", drive(work))
    assert "Wheels    good" in work.run("status").stdout
    assert "The left wheel" in work.run("analyze", drive(work, fault=fault, day=7, speed_kmh=45)).stderr
    rows = work.results()
    assert {row["quality"] for row in rows} == {"ok"}
    assert np.percentile(np.abs(errors_db(rows[40:])), 95) < 3
    assert np.median(np.abs(errors_db(rows[40:]))) < 1
    assert listed(work) == {("left", 200, 275), ("right", 300, 375)}
    wheels = work.table("--table", "wheels")
    assert [row["condition"] for row in wheels] == ["ok", "ok", condition, "ok"]
    assert column(wheels, "circumference_m") == pytest.approx([CIRCUMFERENCE_M] * 4, abs=0.002)
    assert work.status()["wheels"]["left"]["condition"] == condition
    assert "The left wheel" in work.run("status").stdout
    if fault == "polygon":
        assert (wheels[2]["dominant_order"], float(wheels[2]["roughness_um"])) == ("12", pytest.approx(71, rel=0.2))


@pytest.mark.parametrize("multiple", [2, 4])
def test_corrugation_at_a_harmonic_of_a_polygon_is_never_taken_for_one(work, multiple):
    track = Track(400, 11, [Patch("left", 200, 300, 1000 * CIRCUMFERENCE_M / 12 / multiple * 1.03, 90, 1e6)])
    work.run("analyze", drive(work, track, "polygon"))
    rows = [row for row in work.results() if row["quality"] == "ok"]
    assert np.abs(errors_db(rows, track)).max() < 3.5
    assert ("left", 200, 300) in listed(work)


def test_the_first_days_chi_does_not_see_a_new_polygon(work):
    (work / "calibration.json").unlink()
    work.run("calibrate", "baseline", drive(work, Track(300, 12)))
    work.run("analyze", drive(work, fault="polygon", day=7))
    assert {place for place in listed(work) if place[0] == "left"} == {("left", 200, 275)}
    assert api.wheels(work / "railedge.db")["condition"].tolist() == ["polygon", "ok"]


class Toned(Track):
    """Pure corrugation, a whole number of whose waves fit around the wheel."""

    def __init__(self, length_m, order, from_m, to_m):
        super().__init__(length_m, 13)
        self.wave_m, self.span = CIRCUMFERENCE_M / order, slice(point_at(from_m), point_at(to_m))

    def roughness_um(self, rail, day):
        profile = super().roughness_um(rail, day)
        profile[self.span] += 60 * np.sin(2 * np.pi * np.arange(len(profile))[self.span] * SPACING_M / self.wave_m)
        return profile


@pytest.mark.parametrize(
    ("length_m", "order", "span_m"),
    [(500, 12, (0, 150)), (500, 20, (100, 450)), (500, 70, (200, 300)), (1600, 14, (700, 1500))],
)
def test_corrugation_whose_wavelength_divides_the_circumference_survives(work, length_m, order, span_m):
    track = Toned(length_m, order, *span_m)
    work.run("analyze", drive(work, track, "worn"))
    corrugated = [row for row in work.results() if span_m[0] <= int(row["start_m"]) < span_m[1]]
    assert np.abs(errors_db(corrugated, track)).max() < 3
    assert "polygon" not in {row["condition"] for row in work.table("--table", "wheels")}


@pytest.mark.parametrize("segment_m", [5, 100])
def test_the_wheel_is_taken_out_of_segments_of_any_length(work, segment_m):
    text = (work / "railedge.toml").read_text()
    work.write("railedge.toml", text.replace("[track]", f"[track]\nsegment_m = {segment_m}"))
    (work / "calibration.json").unlink()
    work.run("calibrate", "response", *(drive(work, Track(300, 12), day=kmh, speed_kmh=kmh) for kmh in (30, 60, 80)))
    work.run("analyze", drive(work, fault="polygon"))
    rows = [row for row in work.results() if int(row["start_m"]) >= 0]
    assert np.percentile(np.abs(errors_db(rows, segment_m=segment_m)), 95) < 3


def test_a_chainage_that_wanders_still_finds_the_turns(work):
    def warp(chainage_m):
        return chainage_m + 0.05 * np.sin(chainage_m / 13) + 0.1 * np.sin(chainage_m / 37)

    work.run("analyze", drive(work, fault="polygon", warp=warp))
    assert listed(work) == {("left", 200, 275), ("right", 300, 375)}
    assert np.median(np.abs(errors_db(work.results()))) < 1


def test_one_that_wanders_too_far_lists_nothing_but_unchecked_rail(work):
    def warp(chainage_m):
        return chainage_m + 0.15 * np.sin(chainage_m / 13) + 0.3 * np.sin(chainage_m / 37)

    work.run("analyze", drive(work, Track(500, 11), "polygon", warp=warp))
    assert {row["urgency"] for row in work.table("--grinding-list")} == {"unchecked"}


def test_gnss_alone_never_lists_a_polygon_for_grinding(work):
    position = 'source = "gnss"\nroute = "route.geojson"'
    config = work.write("gnss.toml", (work / "railedge.toml").read_text().replace(COLUMN_POSITION, position))
    options = ("--wheel", "polygon", "--length-m", 500, "--healthy-m", 500, "--runs", 1, "--car", CAR.seed)
    line = scoring.simulate(work / "line", "--config", config, *options)
    for name, source in (("railedge.toml", config), ("calibration.json", work / "calibration.json")):
        line.write(name, source.read_text())
    line.run("analyze", "run-000.rail", "--gnss", "run-000.nmea")
    assert len(line.results()) > 30
    assert {row["urgency"] for row in line.table("--grinding-list")} <= {"unchecked"}
    assert not (np.abs(scoring.errors_db(scoring.with_truth(line), "100_300")) > 4).any()


def test_a_tachometer_between_stops_finds_them_too(tmp_path):
    options = ("--position", "tacho", "--wheel", "polygon", "--healthy-m", 1000, "--runs", 1, "--car", CAR.seed)
    work = scoring.simulate(tmp_path / "line", *options)
    work.run("calibrate", "response", *scoring.CALIBRATION_RUNS, "--start-m", 0)
    work.run("analyze", "run-000.rail", "--start-m", 0)
    assert np.nanmax(np.abs(scoring.errors_db(scoring.with_truth(work), "100_300"))) < 3.5
    assert listed(work) == set()


@pytest.mark.parametrize("length_m", [250, 800])
def test_a_port_ends_with_the_rows_and_the_wheels_of_the_file(work, length_m):
    recording = drive(work, Track(length_m, 11, PATCHES[:1]), "polygon")
    work.run("analyze", recording, "--log", "file.db")
    work.replay(recording)
    assert timeless(work.results()) == timeless(work.results("file.db"))
    assert timeless(work.table("--table", "wheels")) == timeless(work.table("--table", "wheels", "--log", "file.db"))
    assert work.status()["passes"] == len(work.results()) == length_m // 25 * 2


def test_the_table_of_wheels_has_every_format_and_reaches_an_office(work):
    work.run("analyze", drive(work, fault="flat"), drive(work, fault="flat", day=7))
    wheels = work.table("--table", "wheels")
    assert work.table("--table", "wheels", "--since", wheels[2]["time"][:10]) == wheels[2:]
    work.run("merge", "railedge.db", "--into", "office.db")
    assert work.table("--table", "wheels", "--log", "office.db") == wheels
    features = json.loads(work.run("results", "--table", "wheels", "--format", "geojson").stdout)["features"]
    assert [each["properties"]["condition"] for each in features] == ["flat", "ok"] * 2
    work.run("results", "--table", "wheels", "--out", "wheels.parquet")
    assert "do not go with" in work.refusal("results", "--table", "wheels", "--latest")


def test_a_wheel_too_rough_to_measure_with_is_told_at_the_calibration(work):
    def runs(wear_db):
        return [drive(work, Track(300, 12), day=kmh, speed_kmh=kmh, tread=Tread(wear_db)) for kmh in (30, 60, 80)]

    assert "nearly too rough" in work.run("calibrate", "response", *runs(25)).stderr
    assert "too rough to measure with" in work.refusal("calibrate", "response", *runs(34))
