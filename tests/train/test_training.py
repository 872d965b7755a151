import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from railedge.edge.measurements.features import FEATURE_NAMES
from railedge.train.datasets.load import load_dataset
from railedge.train.fitting.screening import score, screen
from support.signals import write_bearing
from support.workspace import column, without


def test_the_scores_follow_their_definitions():
    rises_59_falls_38 = np.cumsum([100.0] + [1.0] * 59 + [-1.0] * 38)
    assert score([rises_59_falls_38]).monotonicity == pytest.approx(0.2165, abs=1e-4)  # the paper's Table 2
    falling = score([np.linspace(200, 100, 98)])
    assert (falling.monotonicity, falling.spearman, falling.combined) == pytest.approx((1, -1, 1), abs=1e-3)
    assert score([np.arange(1.0, 50), np.arange(1.0, 50)[::-1]]).spearman == pytest.approx(0)


def test_screening_keeps_the_features_that_follow_the_life():
    life = np.random.default_rng(0).normal(10, 1, (100, 26))
    for name, slope in (("rms", 1), ("kurtosis", 1), ("spectral_centroid", -1)):
        life[:, FEATURE_NAMES.index(name)] = 200 + slope * np.arange(100)
    assert screen([life])[1] == {"rms": 1, "kurtosis": 1, "spectral_centroid": -1}


def test_the_networks_beat_the_naive_baselines_on_an_easy_unseen_life(trained):
    report = json.loads(trained.run("evaluate", "checkpoints", "unseen", "lives", "--json").stdout)
    assert report["held_out"]
    assert list(report["rul"]["lives"]) == ["unseen"]
    assert report["rul"]["baselines"]["constant"] == pytest.approx(0.298, abs=0.001)
    assert report["rul"]["rmse"] < 0.15
    assert report["trend_horizon"]["rmse"] < 0.8 * report["trend_horizon"]["baselines"]["last_value"]


def test_scores_on_the_training_lives_are_called_that(trained):
    assert "TRAINED on" in trained.run("evaluate", "checkpoints", "lives").stdout


def test_a_seed_repeats_its_network_and_a_refitted_chi_voids_the_trend(rig, trained):
    rig.run("train", "trend", trained / "lives", "--out", "again", "--epochs", 40)
    assert (rig / "again/trend.pt").read_bytes() == (trained / "checkpoints/trend.pt").read_bytes()
    rig.run("train", "chi", "unseen", "--out", "again")
    assert "trained before the CHI was fitted anew" in rig.refusal("export", "again", "--out", "stale")


def test_a_log_with_marks_gives_the_same_life_as_its_recording(rig):
    rig.run("analyze", "unseen", "--time", "2026-01-01T00:00:00Z")
    assert "known start" in rig.refusal("train", "chi", "railedge.db", "--out", "none")
    where = ("--from-m", 0, "--to-m", 25)
    rig.run("mark", "renewed", *where, "--time", "2026-01-01T00:00:00Z")
    assert load_dataset([rig / "railedge.db"]).lives[0].labelled() == []  # still going, so censored
    rig.run("mark", "failed", *where, "--time", "2026-01-01T00:24:10Z")
    logged, recorded = (load_dataset([rig / name]).lives[0].labelled() for name in ("railedge.db", "unseen"))
    assert [share for _, share in logged] == pytest.approx(np.linspace(1, 0, 30))
    for (one, _), (other, _) in zip(logged, recorded, strict=True):
        np.testing.assert_array_equal(one.waveform, other.waveform)
        np.testing.assert_array_equal(one.features, other.features)


def test_predictions_outlive_their_bundle_and_the_log_dates_the_whole_horizon(rig):
    rig.run("analyze", "unseen", "--models", "bundle", "--time", "2026-01-01")
    before = rig.results()
    shutil.rmtree(rig / "bundle")
    rig.run("recompute")
    rig.run("analyze", "unseen")
    assert without(rig.results(), "latency_ms") == without(before, "latency_ms")
    rig.run("mark", "failed", "--from-m", 3, "--to-m", 4, "--time", "2026-01-01T00:20:00Z")
    assert column(rig.results(), "life_left") == column(before, "life_left")[:24] + [0] * 6
    with closing(sqlite3.connect(rig / "railedge.db")) as db:
        horizon = db.execute("SELECT time_s, chi FROM forecasts WHERE pass_id = 1").fetchall()
    assert [time_s - 1_767_225_600 for time_s, _ in horizon] == list(range(50, 550, 50))
    assert horizon[0][1] == float(before[0]["chi_forecast"])


def test_a_forecast_is_never_shown_on_another_fits_scale(rig):
    rig.run("calibrate", "baseline", "unseen", "--passes", 10)
    assert "calibrate baseline --models" in rig.run("analyze", "unseen", "--models", "bundle").stderr
    assert all(row["chi"] and row["life_left"] and not row["chi_forecast"] for row in rig.results())
    rig.run("calibrate", "baseline", "--models", "bundle")
    rig.run("recompute")
    assert all(row["chi_forecast"] for row in rig.results())


def test_a_pass_with_a_hole_gets_no_prediction(rig):
    lines = [line.split(",", 4)[4] for path in sorted((rig / "unseen").iterdir())[:3] for line in path.open()]
    lines[3000] = "0.2,\n"
    rig.feed("".join(lines).encode(), "--models", "bundle")
    predicted = [[bool(row[name]) for name in ("chi", "life_left", "chi_forecast")] for row in rig.results()]
    assert predicted == [[True] * 3, [False] * 3, [True] * 3]


def test_lives_of_one_name_are_kept_apart(rig):
    write_bearing(rig / "other" / "unseen", 12, seed=3)
    assert len({life.name for life in load_dataset([rig / "unseen", rig / "other", rig / "unseen"]).lives}) == 2
