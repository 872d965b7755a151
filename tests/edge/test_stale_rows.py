"""The queue of stale segments: what it costs, what a kill leaves, and that every order gives the same rows."""

import random
import signal
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest

from railedge.edge import api
from railedge.edge.history import catch_up
from railedge.edge.history.replay import Replay
from railedge.edge.history.review import Review
from railedge.edge.log.ownership import as_worker
from railedge.edge.predictions.history import History
from support import scoring
from support.service import await_event, await_passes, events
from support.signals import lines_of, run_csv, run_table
from support.site import Site
from support.workspace import TRACK_CONFIG, finish, wait_until, without

RUNS = 7
FAULTY_RUN = 3
FIRST_LIMIT = '"30-100" = 30'


def date_of(run, days_later=0):
    return str(np.datetime64("2026-01-05") + 60 * run + days_later)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Two calibrated cars with recordings of one line, and no log yet. In one run their gain is tripled."""
    cars = []
    for number in (1, 2):
        shape = ("--length-m", 200, "--healthy-m", 0, "--runs", RUNS, "--every-days", 60, "--format", "csv")
        car = Site(
            scoring.simulate(tmp_path_factory.mktemp("car") / "car", "--car", number, "--seed", 4, *shape).folder, None
        )
        car.configure('name = "simulated"', f'name = "{number}"')
        car.configure("[limits]", "[storage]\nwaveforms_mb = 0\n[limits]")
        car.do("calibrate", "response", *sorted(car.folder.glob("calibration-*.csv")))
        faulty = car / f"run-{FAULTY_RUN:03}.csv"
        table = np.genfromtxt(faulty, delimiter=",", names=True)
        for rail in ("left", "right"):
            table[rail] *= 3
        np.savetxt(faulty, table, delimiter=",", header=",".join(table.dtype.names), comments="", fmt="%.9g")
        cars.append(car)
    return cars


def analysis(run, days_later=0):
    return "analyze", f"run-{run:03}.csv", "--time", date_of(run, days_later)


@pytest.fixture(scope="module")
def logged(fleet, tmp_path_factory):
    car = fleet[0].copy(tmp_path_factory.mktemp("logged") / "car")
    for run in range(RUNS):
        car.do(*analysis(run))
    assert car.rows(quality="car_changed") and listed_m(car) >= 100
    return car


@pytest.fixture
def car(logged, tmp_path):
    return logged.copy(tmp_path / "car")


@pytest.fixture
def office(tmp_path):
    return Site(tmp_path / "office", config=None)


@pytest.fixture
def short_slices(monkeypatch):
    """So that these short histories have many slices and checkpoints."""
    monkeypatch.setattr(catch_up, "_SLICE_S", 0)
    monkeypatch.setattr(Replay, "KEEP_EVERY_PASSES", 2)
    monkeypatch.setattr(Review, "KEEP_EVERY_PASSES", 10)


def listed_m(site):
    return api.grinding_list(site.log)["length_m"].sum()


def listed_before_any_work_m(site):
    with closing(sqlite3.connect(site.log)) as db:
        db.execute("SELECT * FROM stale").fetchall()
        with as_worker(site.log):
            return listed_m(site)


def rebuilt(site, folder):
    """The rows that its facts give, with nothing derived left to go on from."""
    fresh = site.copy(folder)
    for statement in (
        "DELETE FROM checkpoints",
        "DELETE FROM car_faults",
        "UPDATE segments SET plan = NULL",
        "UPDATE derived SET quality = 'pending', chi = -1, life = -1, days_to_limit = -1",
        "INSERT INTO stale SELECT DISTINCT NULL, 1, rig_id, -9e999 FROM passes",
        "INSERT INTO stale SELECT NULL, 2, id, -9e999 FROM segments",
    ):
        fresh.ask(statement)
    api.marks(fresh.log)
    return fresh.rows()


@pytest.mark.parametrize("command", ["merge", "mark", "recompute"])
def test_a_kill_never_shortens_the_grinding_list_and_the_next_command_finishes_the_work(
    car, office, tmp_path, short_slices, command
):
    office.merge(car)
    car.configure(FIRST_LIMIT, '"30-100" = 20')
    site, arguments = car, ("recompute",)
    if command == "merge":
        car.do("recompute")
        site, arguments = office, ("merge", car.log)
    elif command == "mark":
        arguments = ("mark", "ground", "--from-m", 0, "--to-m", 200, "--time", date_of(0, 10))
    rows_before, whole = site.rows(), site.copy(tmp_path / "whole")
    statements = whole.count_statements(*arguments)
    least_m = min(listed_m(site), listed_m(whole))
    unfinished = 0
    for moment in random.Random(1).sample(range(statements), 10):
        killed = site.copy(tmp_path / f"killed-{moment}")
        assert killed.do_until_killed(moment, *arguments)
        unfinished += bool(killed.ask("SELECT * FROM stale"))
        assert listed_before_any_work_m(killed) >= least_m > 0
        assert listed_m(killed) >= least_m
        assert not killed.ask("SELECT * FROM stale")
        if command == "merge":
            killed.do(*arguments)
        assert killed.rows() in (whole.rows(), rows_before)
    assert unfinished >= 5 and whole.rows() != rows_before


def random_command(rng, site, cars):
    if rng.random() < 0.15:
        site.write("limits.toml", f'[limits]\nrms_um = {{ "30-100" = {rng.choice([10, 25, 50])} }}\n')
        if site not in cars:
            return "recompute", "--config", "limits.toml"
        text = (site / "railedge.toml").read_text()
        site.write("railedge.toml", text.partition("[limits]")[0] + (site / "limits.toml").read_text())
    if rng.random() < 0.3:
        kind, day, to_m = rng.choice(
            [("ground", 100, 200), ("ground", 170, 200), ("failed", 200, 30), ("renewed", 1, 80)]
        )
        mark = ("mark", kind, "--from-m", 0, "--to-m", to_m, "--time", date_of(0, day), "--line", "simulated")
        return (
            (*mark, "--undo")
            if site.ask(f"SELECT 1 FROM marks WHERE date(time_s, 'unixepoch') = '{date_of(0, day)}'")
            else mark
        )
    if site not in cars:
        return "merge", *(car.log for car in rng.sample(cars, rng.randint(1, 2)))
    if rng.random() < 0.1:
        return rng.choice([("recompute",), ("calibrate", "baseline", "calibration-60.csv")])
    return analysis(rng.randrange(RUNS), cars.index(site) + rng.choice([0, 0, 0, 75]))


@pytest.mark.parametrize("seed", range(4))
def test_passes_marks_limits_and_merges_in_any_order_with_kills_end_in_the_rows_of_a_fresh_rebuild(
    fleet, office, tmp_path, short_slices, seed
):
    rng = random.Random(seed)
    cars = [car.copy(tmp_path / f"car{number}") for number, car in enumerate(fleet)]
    for days_later, car in enumerate(cars):
        car.do(*analysis(rng.randrange(RUNS), days_later))
    office.merge(cars[0])
    kills = 0
    for turn in range(36):
        site = rng.choice([*cars, office])
        command = random_command(rng, site, cars)
        if rng.random() < 0.5:
            kills += site.do_until_killed(int(10 ** rng.uniform(1.5, 3.5)), *command)
        else:
            site.do(*command)
            if command[0] == "merge" or rng.random() < 0.3:  # a later command could hide a wrong row
                assert site.rows() == rebuilt(site, tmp_path / f"turn{turn}")
    assert kills
    for number, site in enumerate([*cars, office]):
        api.marks(site.log)
        assert site.rows() == rebuilt(site, tmp_path / f"rebuilt{number}")
    office.merge(*cars)
    fresh = Site(tmp_path / "fresh", config=None)
    limits = office.ask("SELECT json_extract(office, '$.limits.rms_um.\"30-100\"') FROM this_log")[0][0]
    fresh.write("railedge.toml", f'[limits]\nrms_um = {{ "30-100" = {limits} }}\n' if limits else "")
    fresh.merge(*cars)
    assert without(office.rows(), "latency_ms") == without(fresh.rows(), "latency_ms")


@pytest.fixture
def plain(tmp_path):
    """A baseline and a limit on the CHI, which its one run stays under."""
    site = Site(tmp_path / "plain", TRACK_CONFIG + "[limits]\nchi = 100\n")
    site.do("calibrate", "baseline", site.write("healthy.csv", run_csv(to_m=250, seed=9)))
    site.do("analyze", site.write("run.csv", rough_run(0)), "--time", "2026-01-01")
    assert not site.rows(days_to_limit=0)
    return site


def rough_run(seed):
    return run_csv(from_m=-1, to_m=52, amplitude=8, wave_mm=60, seed=seed).encode()


def is_over(site):
    return [row["days_to_limit"] == 0 for row in site.rows(rail="left")]


def test_a_limit_from_a_recompute_beside_the_daemon_holds_for_its_next_passes(plain):
    plain.write("tight.toml", TRACK_CONFIG + "[limits]\nchi = 5\n")
    with plain.daemon() as (process, terminal):
        wait_until(lambda: plain.status()["link"])
        assert "had chi = 100.0, and now has chi = 5.0" in plain.run("recompute", "--config", "tight.toml").stderr
        plain.run("calibrate", "baseline", "healthy.csv", "--passes", 9, "--log", "none.db")
        await_event(plain, "new_rules")
        terminal.write(rough_run(1))
        terminal.drain()
        process.terminate()
        finish(process)
    assert is_over(plain) == [True] * 4
    assert len({row["calibration"] for row in plain.rows()}) == 1


def test_the_daemon_takes_up_a_new_limit_and_a_new_baseline_and_outlives_a_broken_config(plain):
    with plain.daemon() as (process, terminal):
        plain.configure("chi = 100", "chi = ")
        await_event(plain, "rules_refused")
        wait_until(lambda: "not valid TOML" in "".join(plain.status()["problems"]))
        plain.configure("chi = ", "chi = 5")
        wait_until(lambda: is_over(plain) == [True] * 2)
        plain.run("calibrate", "baseline", plain.write("loud.csv", run_csv(to_m=250, noise=9)), "--log", "none.db")
        wait_until(lambda: is_over(plain) == [False] * 2)
        assert not plain.status()["problems"]
        (plain / "calibration.json").unlink()
        wait_until(lambda: "is gone" in "".join(plain.status()["problems"]))
        terminal.write(rough_run(1))
        await_passes(plain, 8)
        process.terminate()
        finish(process)
    assert len({row["calibration"] for row in plain.rows(quality="ok")}) == 1 and not plain.rows(chi=None)


def test_a_new_baseline_applies_itself_and_each_line_keeps_its_own_limits(plain):
    plain.write("branch.toml", TRACK_CONFIG.replace('"test"', '"branch"') + "[limits]\nchi = 5\n")
    plain.do("analyze", plain.write("branch.csv", rough_run(1)), "--time", "2026-01-02", "--config", "branch.toml")
    before = plain.rows()
    assert is_over(plain) == [False, False, True, True]
    plain.do("calibrate", "baseline", plain.write("quiet.csv", run_csv(to_m=250, noise=0.9)))
    assert is_over(plain) == [False, False, True, True]
    assert all(now["chi"] > then["chi"] for now, then in zip(plain.rows()[::2], before[::2], strict=True))


def test_a_calibration_leaves_another_cars_log_alone(plain):
    before = plain.rows()
    (plain / "other").mkdir()
    plain.write("other/railedge.toml", TRACK_CONFIG + '[car]\nname = "other"\n')
    assert "no run of this car" in plain.do("calibrate", "baseline", "healthy.csv", "--config", "other/railedge.toml")
    assert plain.rows() == before


def test_a_daemon_that_is_stopped_during_a_long_review_loses_no_pass(plain, monkeypatch):
    is_reviewing, may_go_on = threading.Event(), threading.Event()
    take = Review._take

    def take_when_told(*arguments):
        is_reviewing.set()
        may_go_on.wait()
        take(*arguments)

    monkeypatch.setattr(Review, "_take", take_when_told)
    mark = ("mark", "ground", "--from-m", 0, "--to-m", 50, "--time", "2025-12-01")
    marking = threading.Thread(target=plain.do, args=mark)
    with plain.daemon() as (process, terminal):
        wait_until(lambda: plain.status()["link"])
        process.send_signal(signal.SIGSTOP)  # or it might do the review itself
        marking.start()
        try:
            assert is_reviewing.wait(60)
            process.send_signal(signal.SIGCONT)
            terminal.write(rough_run(1))
            terminal.drain()
            process.terminate()
            finish(process)
        finally:
            may_go_on.set()
            marking.join()
    assert [row["life"] for row in plain.rows()] == [1] * 8
    assert "log_failed" not in events(plain)


def test_a_daemon_that_loses_passes_at_its_stop_fails(plain):
    with plain.daemon() as (process, terminal), closing(sqlite3.connect(plain.log)) as other:
        wait_until(lambda: plain.status()["link"])
        other.execute("BEGIN IMMEDIATE")
        terminal.write(rough_run(1))
        terminal.drain()
        process.terminate()
        assert ("4 passes are lost" in process.communicate()[1], process.returncode) == (True, 1)


@pytest.fixture
def shuttle(plain):
    """Its first segment has 300 passes of each rail."""
    there, back = run_table(-1, 26, speed_kmh=200), run_table(26, -1, speed_kmh=200)
    plain.do(
        "analyze", plain.write("day.csv", "".join(lines_of(np.vstack([there, back] * 150)))), "--time", "2026-02-01"
    )
    assert len(plain.rows(start_m=0)) > 600
    return plain


@pytest.fixture
def work_done(monkeypatch):
    """One entry for each pass that a history or a review takes."""
    done = []
    for owner, name in ((History, "advance"), (Review, "_take")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, real=real, **named: done.append(1) or real(*given, **named))
    return done


def cross_once(site, time, seed):
    site.do("analyze", site.write("once.csv", run_csv(from_m=-1, to_m=26, seed=seed)), "--time", time)


def test_a_pass_dated_in_the_future_does_not_make_each_later_one_replay_its_history(shuttle, work_done, tmp_path):
    cross_once(shuttle, "2036-01-01", seed=0)
    cross_once(shuttle, "2026-03-01", seed=1)
    for day in range(2, 6):
        work_done.clear()
        cross_once(shuttle, f"2026-03-0{day}", seed=day)
        assert len(work_done) == 2 * 2 * 2  # for each rail, the history and the review take it and the future one
    assert shuttle.rows() == rebuilt(shuttle, tmp_path / "rebuilt")


def test_a_merge_of_late_passes_replays_from_a_checkpoint_near_them(shuttle, office, work_done, tmp_path):
    late = Site(tmp_path / "late", TRACK_CONFIG + '[car]\nname = "late"\n')
    cross_once(late, "2026-01-15", seed=1)
    office.merge(shuttle, late)
    cross_once(late, "2026-02-01T00:02:20", seed=2)
    work_done.clear()
    office.merge(shuttle, late)
    assert 0 < len(work_done) < 2 * 1.5 * Replay.KEEP_EVERY_PASSES
    assert office.rows()[-1]["car"] == "car"
    assert office.rows() == rebuilt(office, tmp_path / "rebuilt")


def test_no_history_is_derived_under_the_write_lock(car, monkeypatch):
    advance, free = History.advance, []

    def advance_and_try_the_lock(*given, **named):
        with closing(sqlite3.connect(car.log, timeout=0)) as other:
            free.append(other.execute("BEGIN IMMEDIATE"))
        return advance(*given, **named)

    monkeypatch.setattr(History, "advance", advance_and_try_the_lock)
    car.do(*analysis(0, days_later=500))
    car.do("analyze", "calibration-60.csv", "--time", "2028-01-01")
    car.do("recompute")
    assert len(free) > len(car.rows())


@pytest.mark.parametrize("command", [("recompute",), ("analyze", "calibration-60.csv", "--time", "2028-01-01")])
def test_rows_that_a_mark_overtakes_before_they_are_stored_are_derived_again(car, tmp_path, monkeypatch, command):
    work = Replay.work

    def work_and_be_overtaken(*given):
        work(*given)
        monkeypatch.setattr(Replay, "work", work)
        car.do("mark", "ground", "--from-m", 0, "--to-m", 200, "--time", date_of(RUNS - 2, 10))

    monkeypatch.setattr(Replay, "work", work_and_be_overtaken)
    car.do(*command)
    assert car.ask("SELECT * FROM marks")
    assert car.rows() == rebuilt(car, tmp_path / "rebuilt")
