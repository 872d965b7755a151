"""Most commands here run in this process, since a merge's cases each need many."""

import time

import numpy as np
import pytest

from railedge.edge.history import marks, replay
from railedge.edge.log.merging import copy_passes
from railedge.edge.log.waveforms import waveform_path
from railedge.edge.predictions.joint_levels import CarLevels, has_dropped_across, joint_levels
from railedge.edge.predictions.levels import LevelHistory
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.datasets.logs import read_lives
from support import scoring
from support.signals import run_csv
from support.site import Site
from support.workspace import TRACK_CONFIG, wait_until, without

GROUND = ("mark", "ground", "--from-m", 0, "--to-m", 300, "--time", "2026-03-10")


def plain_car(folder, name, gain):
    car = Site(folder, TRACK_CONFIG + f'[car]\nname = "{name}"\n[limits]\nchi = {8 + gain}\n')
    car.do("calibrate", "baseline", car.write("healthy.csv", run_csv(to_m=250, noise=gain, seed=9)))
    for week in range(4):
        wave = {"amplitude": gain**2 * 2**week / 2, "wave_mm": 60, "noise": gain}
        car.write(f"{week}.csv", run_csv(to_m=51, seed=10 * gain + week, **wave))
    car.measure(0, 1, 2)
    return car


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return [plain_car(tmp_path_factory.mktemp(name), name, gain) for name, gain in (("a", 1), ("b", 4))]


@pytest.fixture
def a(plain, tmp_path):
    return plain[0].copy(tmp_path / "a")


@pytest.fixture
def b(plain, tmp_path):
    return plain[1].copy(tmp_path / "b")


@pytest.fixture
def office(tmp_path):
    return Site(tmp_path / "office", config=None)


def test_uncalibrated_cars_keep_their_own_rows_in_any_order_and_through_another_office(a, b, office, tmp_path):
    office.run("merge", a.log, "--out", "railedge.db")
    assert office.results() == a.results()
    assert office.status()["passes"] == 4
    office.merge(b, a)
    assert office.rows(car="a") == a.rows() and office.rows(car="b") == b.rows()
    assert "0 passes new, 0 updated, 0 removed" in office.merge(b, office, waveform_path(b.log))
    a.measure(3)
    assert "4 passes new, 0 updated" in office.merge(a)
    head = Site(tmp_path / "head", config=None)
    head.merge(b, office, a)
    office.do("recompute")
    assert head.rows() == office.rows() and head.rows(car="a") == a.rows()
    assert len(read_lives(head.log, with_waveforms=False).lives) == 4


def test_marks_go_both_ways_and_the_last_word_stands(a, b, office, tmp_path):
    unmarked = a.rows()
    a.do(*GROUND, "--note", "two passes")
    marked, stale = a.rows(), a.copy(tmp_path / "stale")
    office.merge(b, a)
    assert b.ask("SELECT note FROM marks") == [("two passes",)] * 2
    assert {row["life"] for row in b.rows()} == {0, 1} and office.rows(car="b") == b.rows()
    office.do(*GROUND, "--undo")
    assert office.rows(car="a") == unmarked
    office.merge(stale, "--one-way")
    assert stale.rows() == marked and not office.ask("SELECT * FROM marks")
    a.log.chmod(0o444)
    assert "read-only, so 2 of" in office.merge(a) and a.rows() == marked
    a.log.chmod(0o644)
    office.merge(a)
    assert a.rows() == unmarked and not a.ask("SELECT * FROM marks")
    b.do(*GROUND)  # again, unaware of the undoing
    office.merge(a, b)
    assert a.rows() == office.rows(car="a") == marked
    assert office.ask("SELECT note FROM marks") == [("two passes",)] * 2


def test_a_mark_from_a_clock_that_is_far_ahead_can_be_undone(a, office, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: 4 * 10**18)
        a.do(*GROUND)
    office.merge(a)
    office.do(*GROUND, "--undo")
    office.merge(a)
    assert not a.ask("SELECT * FROM marks")


@pytest.mark.parametrize(
    ("change", "anew"), [("date", False), ("date", True), ("cut", False), ("cut", True), ("baseline", False)]
)
def test_what_a_car_changes_is_updated_and_an_old_copy_changes_nothing(a, office, tmp_path, change, anew):
    old = a.copy(tmp_path / "old")
    office.merge(a)
    if change == "cut":
        a.configure("segment_m = 25", "segment_m = 10")
        (a / "calibration.json").unlink()
    elif change == "baseline":
        a.do("calibrate", "baseline", a.write("other.csv", run_csv(to_m=250, noise=0.7)))
    if anew:
        a.begin_anew()
    if anew or change == "cut":
        a.measure(0, 1, 2)
    if change == "date":
        a.do("analyze", "0.csv", "--time", "2026-03-20")
    a.do("recompute")
    office.do(*GROUND)
    office.merge(old, a, old.copy(tmp_path / "older"))
    assert office.rows() == a.rows() != old.rows()
    other = Site(tmp_path / "other", config=None)
    other.merge(a)
    other.merge(old)
    assert other.rows() == a.rows()
    assert all(
        v.waveform is not None for life in read_lives(office.log, with_waveforms=True).lives for v in life.visits
    )


def test_a_log_begun_anew_or_restored_takes_nothing_away(a, office, tmp_path):
    restored = a.copy(tmp_path / "restored")
    office.merge(a)
    a.begin_anew()
    a.measure(3)
    restored.do("analyze", restored.write("more.csv", run_csv(to_m=51)), "--time", "2026-03-16")
    office.merge(a, restored)
    assert office.rows() == restored.rows() + a.rows()


def test_two_cars_with_the_default_name_are_kept_apart(a, b, office):
    for car, name in ((a, "a"), (b, "b")):
        car.configure(f'name = "{name}"', "")
        car.begin_anew()
        (car / "calibration.json").unlink()
        car.do("calibrate", "baseline", "healthy.csv")
        car.measure(0, 1, 2)
    assert "named 'car'" in office.merge(a, b)
    for car in (a, b):
        name = "car-" + car.ask("SELECT id FROM this_log")[0][0][:6]
        assert without(office.rows(car=name), "car") == without(car.rows(), "car")


def test_an_undated_pass_waits_for_its_date(a, office):
    last = "acquisition_id = 3"
    a.ask(f"UPDATE passes SET faults = 'undated', time_s = time_s - 1e9 WHERE {last}")
    a.ask("UPDATE acquisitions SET dated_by = 0, start_s = start_s - 1e9 WHERE id = 3")
    office.merge(a)
    assert len(office.rows(time=None, chi=None)) == 4
    a.measure(2)
    office.merge(a)
    assert office.rows() == a.rows() and not office.rows(time=None)


@pytest.mark.parametrize("step", [(copy_passes, "put_waiting_row"), (replay, "put_row")])
def test_a_killed_merge_is_finished_by_the_next(a, b, office, monkeypatch, step):
    calls, real = iter(range(7)), getattr(*step)
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(*step, lambda *arguments: (next(calls), real(*arguments))[1])
        office.merge(a, b)
    assert office.rows(quality="pending")
    office.merge(b, a)
    assert office.rows(car="a") == a.rows() and office.rows(car="b") == b.rows()


def test_a_mark_that_was_killed_is_taken_up_by_the_next_pass(a, tmp_path, monkeypatch):
    whole = a.copy(tmp_path / "whole")
    whole.do(*GROUND)
    monkeypatch.setattr(marks, "catch_up", lambda db: None)
    a.do(*GROUND)
    for car in (a, whole):
        car.measure(3)
    assert without(a.rows(), "latency_ms") == without(whole.rows(), "latency_ms")


def test_a_bad_source_is_refused_before_anything_changes(a, b, office, tmp_path):
    office.merge(a)
    office.do(*GROUND)
    a.measure(3)
    before = office.log.read_bytes(), a.log.read_bytes()
    newer, simulated = b.copy(tmp_path / "newer"), b.copy(tmp_path / "simulated")
    newer.ask("PRAGMA user_version = 99")
    simulated.ask("UPDATE passes SET simulated = 1")
    cut_short = b.write("short.db", b.log.read_bytes()[:-20_000])
    bad = {
        newer: "format version 99",
        simulated: "simulated track",
        cut_short: "damaged",
        b / "0.csv": "not a railedge",
    }
    for source, cause in (bad | {b / "none.db": "no log", waveform_path(b.log): "as a railedge log"}).items():
        with pytest.raises(RailedgeError, match=cause):
            office.merge(a, source)
    assert (office.log.read_bytes(), a.log.read_bytes()) == before
    assert "car's own log" in a.refusal("merge", b.log)
    assert "office log" in a.refusal("analyze", "3.csv", "--log", office.log)


def test_waveforms_keep_to_the_offices_budget(a, office):
    office.write("railedge.toml", "[storage]\nwaveforms_mb = 0.2\n")
    office.merge(a)
    kept = [v.waveform is not None for life in read_lives(office.log, with_waveforms=True).lives for v in life.visits]
    assert 0 < sum(kept) < len(kept)


def test_a_mark_reaches_a_running_daemon(a, office):
    office.merge(a)
    office.do(*GROUND[:-1], "2026-03-20")
    with a.daemon() as (_, terminal):
        office.merge(a)
        terminal.write(run_csv(to_m=60, seed=77).encode())
        wait_until(lambda: len(a.rows(life=1)) == 4)
        office.merge(a)
        assert office.rows() == a.rows()
    assert not office.status()["problems"]


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """Two cars take turns on one line."""
    cars = []
    for car in (1, 2):
        shape = ("--length-m", 225, "--healthy-m", 0, "--runs", 10, "--every-days", 35, "--scatter-db", 0.3)
        work = scoring.simulate(tmp_path_factory.mktemp("car") / "car", "--car", car, "--seed", 4, *shape)
        site = Site(work.folder, config=None)
        site.configure('name = "simulated"', f'name = "{car}"')
        site.do("calibrate", "response", *scoring.CALIBRATION_RUNS)
        site.do("analyze", *scoring.runs_of(site)[car - 1 : 8 : 2])
        cars.append(site)
    return cars


def test_calibrated_cars_share_a_history_under_the_strictest_limits_or_the_offices(calibrated, office, tmp_path):
    one, two = (car.copy(tmp_path / str(number)) for number, car in enumerate(calibrated))
    office.merge(one)
    assert office.rows() == one.rows()
    office.merge(two)
    dated = [sum(bool(row["days_to_limit"]) for row in rows) for rows in (office.rows(), one.rows() + two.rows())]
    assert dated[0] > dated[1]
    assert {row["life"] for row in office.rows()} == {0}
    two.do("analyze", "run-009.rail")
    office.merge(two)
    continued = office.rows()
    office.do("recompute")
    assert office.rows() == continued
    lives = read_lives(office.log, with_waveforms=True).lives
    assert {len(life.visits) for life in lives} == {9}

    two.configure('"30-100" = 30', '"30-100" = 0.01')
    two.do("recompute")
    office.merge(two)
    assert {row["days_to_limit"] for row in office.rows(car="1") if row["rms_30_100_um"]} == {0}
    office.write("limits.toml", '[limits]\nrms_um = { "30-100" = 9000 }\n')
    office.merge(one, "--config", "limits.toml")
    office.merge(two)
    assert not office.rows(days_to_limit=0)


def test_a_mark_in_the_office_explains_a_change_of_the_car(office, tmp_path):
    car = Site(tmp_path / "car")
    for week, noise in enumerate((1, 1, 0.3)):
        car.write(f"{week}.csv", run_csv(to_m=251, noise=noise, seed=week))
    car.measure(0, 1, 2)
    office.merge(car)
    flagged = office.rows(quality="car_changed")
    assert len(flagged) == 20
    office.do(*GROUND)
    assert not office.rows(quality="car_changed")
    office.do(*GROUND, "--undo")
    assert office.rows() == car.rows()


@pytest.mark.parametrize("second_from", [10, 20, 27])
@pytest.mark.parametrize("gain_db", [-2, 2])
def test_a_car_with_another_gain_is_neither_growth_nor_grinding(second_from, gain_db):
    week_s, limits = 7 * 86_400, {"rms 30-100": 30.0}
    cars, naive = [CarLevels(LevelHistory(), week_s) for _ in range(2)], LevelHistory()
    for week, noise_db in enumerate(np.random.default_rng(0).normal(0, 0.3, 30)):
        is_second = week >= second_from
        for history in (cars[not is_second].history, naive):
            history.add(week * week_s, {"rms 30-100": 23 + gain_db * is_second + noise_db}, limits, week_s)
    assert joint_levels(cars).days_to_limit(29 * week_s, limits, week_s) is None
    assert bool(naive.days_to_limit(29 * week_s, limits, week_s)) == (gain_db > 0)
    assert not has_dropped_across(cars, {"rms 30-100": 16 + gain_db}, 1)
    assert has_dropped_across(cars, {"rms 30-100": 14 + gain_db}, 1)


def test_rows_keep_the_bundle_that_measured_them(rig, office):
    car = Site(rig.folder, config=None)
    car.do("analyze", "unseen", "--time", "2026-01-01", "--models", "bundle")
    office.merge(car)
    assert office.rows() == car.rows() and all(row["life_left"] is not None for row in office.rows())
