"""A user's whole loop, with only the commands of the manual."""

import shutil

import numpy as np
import pytest

from railedge.train.datasets.load import load_dataset
from support.workspace import Workspace, column

WHOLE_LINE = ("--from-m", 0, "--to-m", 300)


def log_a_line(folder, runs, *options):
    work = Workspace(folder, config=None)
    work.run(
        "simulate", "--out", ".", "--length-m", 300, "--healthy-m", 50, "--runs", runs, "--every-days", 28, *options
    )
    work.write("railedge.toml", (work / "railedge.toml").read_text().replace("[track]", "[track]\nstep_days = 28"))
    work.run("calibrate", "response", *(f"calibration-{kmh}.rail" for kmh in (30, 60, 80)))
    work.run("analyze", *(f"run-{number:03}.rail" for number in range(runs - 1)))
    work.run("mark", "renewed", *WHOLE_LINE, "--time", "2026-01-04")
    return work


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Two cars' logs train. A third car then runs on a line of its own."""
    folder = tmp_path_factory.mktemp("fleet")
    log_a_line(folder / "one", 20, "--seed", 1, "--car", 1)
    ground = log_a_line(folder / "two", 20, "--seed", 2, "--car", 2, "--grind-day", 100)
    ground.run("mark", "ground", *WHOLE_LINE, "--time", "2026-04-15")
    work = log_a_line(folder / "three", 9, "--seed", 3, "--car", 3)
    logs = ("../one/railedge.db", "../two/railedge.db", "--out", "checkpoints")
    work.run("train", "rul", *logs, "--epochs", 15, "--set", "members=1", "--set", "folds=3")
    work.run("train", "trend", *logs, "--epochs", 10, "--set", "members=1", "--set", "folds=2")
    work.run("export", "checkpoints", "--out", "bundle")
    return work


@pytest.fixture
def car(fleet, tmp_path):
    shutil.copytree(fleet.folder, tmp_path / "car")
    return Workspace(tmp_path / "car", config=None)


def todays(car):
    return car.results()[-24:]


def test_a_bundle_from_two_cars_logs_serves_a_third_from_its_first_live_run(car):
    car.replay("run-008.rail", "--models", "bundle")
    rows = [row for row in todays(car) if row["days_to_limit"] != "0"]
    for name in ("life_left", "chi_forecast"):
        low, expected, high = (np.array(column(rows, name + end)) for end in ("_low", "", "_high"))
        assert (low <= expected).all() and (expected <= high).all() and (low < high).all()
    healthy = [row for row in rows if float(row["end_m"]) <= 50]
    soon = [row for row in rows if 0 < float(row["days_to_limit"] or 0) < 100]
    assert min(column(healthy, "life_left")) > 0.7 > 0.5 > max(column(soon, "life_left"))
    assert {row["days_to_limit"] for row in healthy} == {""}


def test_lives_that_were_ground_early_or_are_still_going_are_censored(fleet):
    lives = load_dataset([fleet / "../two/railedge.db"]).lives
    first, second = ([life for life in lives if life.name.endswith(f"life {number}")] for number in (1, 2))
    assert len(first) == len(second) == 24
    assert not any(life.is_whole for life in first)
    assert 0 < sum(life.is_whole for life in second) < 24


def test_the_network_sets_the_date_only_in_the_zones_that_its_bundle_names(car):
    dates = {}
    for zones in ((), (0, 1)):
        car.edit_manifest(lambda manifest, zones=zones: manifest["life"]["model"].update(dating_zones=zones))
        car.run("analyze", "run-008.rail", "--models", "bundle")
        dates[zones] = [row for row in todays(car) if row["days_to_limit"] not in ("", "0")]
    assert {row["days_from"] for row in dates[()]} == {"growth"}
    assert "network" in {row["days_from"] for row in dates[0, 1]}
    for by_curve, row in zip(*dates.values(), strict=True):
        share = float(row["life_left"])
        expected = (8 * 28 + 1) * share / (1 - share) if share < 2 / 3 else float(by_curve["days_to_limit"])
        assert float(row["days_to_limit"]) == pytest.approx(expected, rel=1e-3)


def test_a_share_learned_under_other_limits_is_not_shown(car):
    car.write("railedge.toml", (car / "railedge.toml").read_text().replace("= 30,", "= 45,"))
    assert "life_left stays empty" in car.run("analyze", "run-008.rail", "--models", "bundle").stderr
    assert all(not row["life_left"] and "other_limits" in row["unavailable"] for row in todays(car))


def test_a_mark_that_came_too_early_makes_no_life_of_one_day(fleet, tmp_path):
    work = Workspace(shutil.copytree(fleet / "../one", tmp_path / "one"), config=None)
    work.run("mark", "ground", *WHOLE_LINE, "--time", "2027-05-23")  # the day before the last run
    lives = load_dataset([work / "railedge.db"]).lives
    assert sum(len(life.visits) == 1 and life.start_s is None for life in lives) > 3
    assert min(life.span_s for life in lives if life.is_whole) > 50 * 86_400
