"""A mount that comes loose, on the real kilometres driven again and again, and on a simulated car."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from railedge.edge.config import DAY_S, load_config
from railedge.edge.log.formats import LOG
from railedge.edge.log.results import read_batches
from railedge.edge.measurements.departures import DepartureWatch, Jump
from railedge.edge.table import rows_of
from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.train.simulation.campaign import write_config, write_recording
from railedge.train.simulation.car import Car
from railedge.train.simulation.ride import Ride, steady_trip
from railedge.train.simulation.track import Patch, Track
from support.journeys import BEGAN_S
from support.mounts import MOUNTS, loosened, through
from support.workspace import TRACK_CONFIG, Workspace, column

MARKS = {"loose_mount", "car_changed"}


def record(work, week, chainage_m, accel):
    config = load_config(work / "railedge.toml")
    block = SampleBlock(Stream(True, BEGAN_S + 7 * week * DAY_S), 0, accel.astype(np.float32), chainage_m.round(4))
    speed_mps = np.full(len(accel), 18.6, np.float32) if config.position.speed_column else None
    return write_recording(work / f"{week}.rail", [replace(block, speed_mps=speed_mps)], config)


def results(work):
    with closing(LOG.open_to_read(work / "railedge.db")) as db:
        return list(rows_of(read_batches(db)))


def by_run(rows, runs):
    """Each as an array of rows, in the order driven."""
    return {
        rail: np.array([row for row in rows if row["rail"] == rail]).reshape(runs, -1) for rail in ("left", "right")
    }


def cells(rows, name):
    return {row[name] for row in np.ravel(rows)}


def test_with_only_a_baseline_each_way_of_coming_loose_is_marked_and_the_history_carries_on(work, data):
    work.write("railedge.toml", TRACK_CONFIG.replace('"csv"', '"railedge"'))
    table = np.loadtxt(data / "corrugation" / "km1_normal.csv", delimiter=",", skiprows=1)[53_000:77_000]
    chainage_m, accel = table[:, 0] * 1000, table[:, 2:] + 9
    runs = [accel]
    for mount in MOUNTS.values():
        runs += [loosened(accel, mount), accel]
    paths = [record(work, week, chainage_m, run) for week, run in enumerate(runs)]
    work.run("calibrate", "baseline", paths[0])
    work.run("analyze", *paths)
    left, right = by_run(results(work), len(runs)).values()
    assert [name for name, run in zip(MOUNTS, left[1::2], strict=True) if not cells(run, "quality") <= MARKS] == []
    assert cells(left[1::2], "chi") == {None}
    assert cells(left[::2], "quality") == cells(right, "quality") == {"ok"}
    assert column(left[-1], "chi") == column(left[0], "chi")
    assert cells(left, "life") == {0}


def test_real_corrugation_that_starts_on_a_long_stretch_and_its_grinding_are_the_rails(work, data):
    work.write("railedge.toml", TRACK_CONFIG.replace('"csv"', '"railedge"'))
    normal, worn = (np.loadtxt(path, delimiter=",", skiprows=1) for path in sorted((data / "corrugation").glob("km*")))
    chainage_m, healthy = np.arange(80_000) * 0.0093, np.vstack([normal[53_000:, 2:]] * 2)[:80_000]
    corrugated = np.where((chainage_m < 600)[:, None], worn[:80_000, 2:], healthy)
    paths = [record(work, week, chainage_m, run) for week, run in enumerate([healthy, *[corrugated] * 3, healthy])]
    work.run("calibrate", "baseline", paths[0])
    work.run("analyze", *paths)
    for runs in by_run(results(work), 5).values():
        assert cells(runs, "quality") == {"ok"}
        assert np.mean([row["corrugated"] for row in runs[3, :24]]) > 0.5
        assert np.mean([row["life"] == 1 for row in runs[4, :24]]) > 0.4


def test_with_a_response_a_mount_that_lets_go_mid_run_is_no_grinding_and_a_grinding_is(tmp_path):
    work, car = Workspace(tmp_path, None), Car.random(500)
    track = Track(600, 500, [Patch("left", 0, 600, 60, initial_um=12, doubling_days=300)])
    ride = Ride(track, car, load_config(write_config(tmp_path, car.wheel_diameter_m)))

    def drive(week, kmh=60, spoil=lambda accel, _: accel):
        trip = steady_trip(0, 600 if week >= 0 else 300, kmh, 2000)
        return record(work, week, trip, spoil(ride.acceleration(trip, 7 * week, week + 9), trip))

    def ground(accel, trip):
        accel[trip < 450, 0] = through(accel[:, 0], lambda hz: np.interp(hz, [35, 70], [1, 0.3]))[trip < 450]
        return accel

    work.run("calibrate", "response", drive(-3, 30), drive(-2), drive(-1, 80))
    deaf = MOUNTS["deaf above 200 Hz"]
    loose = [drive(2, 60, lambda x, _: loosened(x, deaf, 0.5)), drive(3, 70, lambda x, _: loosened(x, deaf))]
    work.run("analyze", drive(0), drive(1, 45), *loose, drive(4), drive(5, 60, ground))
    left, right = by_run(results(work), 6).values()
    is_marked = [row["quality"] == "loose_mount" for row in left.ravel()]
    assert is_marked == [False] * 60 + [True] * 36 + [False] * 48
    assert cells(left[3], "rms_30_100_um") == cells(left[3], "days_to_limit") == {None}
    assert cells(right, "quality") == {"no_baseline"}
    assert cells(left[:5], "life") == cells(left[5, 18:], "life") == {0}
    assert cells(left[5, :18], "life") == {1}


def test_a_step_is_followed_from_its_start_though_the_passes_before_it_scatter_the_other_way():
    watch = DepartureWatch()
    for number, jump_db in enumerate([2] * 20 + [-6] * 30 + [0] * 10):
        watch.add(Jump(number, number + 9000 * (number >= 50), np.append(np.full(15, jump_db), 0.0)))
    assert watch.faults == [(20, 49, "car_changed")]


def test_a_lasting_change_stays_marked_until_recompute_is_told_of_it(work):
    work.write("railedge.toml", TRACK_CONFIG.replace('"csv"', '"railedge"'))
    accel = np.random.default_rng(0).normal(size=(22_000, 2))
    work.run("analyze", *(record(work, week, np.arange(22_000) * 0.0093, accel / (1 + week)) for week in range(2)))
    assert cells(results(work)[16:], "quality") == {"car_changed"}
    work.run("recompute", "--since", "2026-01-08")
    assert cells(results(work), "quality") == {"no_baseline"}
