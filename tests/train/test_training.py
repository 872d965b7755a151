import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch

from railedge.edge.history.catch_up import Worker
from railedge.edge.measurements.features import FEATURE_NAMES
from railedge.edge.pipeline.files import analyze_runs
from railedge.edge.pipeline.installation import load_installation
from railedge.edge.pipeline.recorded_runs import open_runs
from railedge.firmware_bridge.common import messages
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.datasets.life import unseen_lives
from railedge.train.datasets.load import load_dataset
from railedge.train.evaluation.protocols import held_out
from railedge.train.evaluation.report import figures
from railedge.train.evaluation.scores import predict_life
from railedge.train.fitting import loop
from railedge.train.fitting.checkpoints import Models, load_models
from railedge.train.fitting.chi import make_chi
from railedge.train.fitting.life import fit_life
from railedge.train.fitting.screening import score, screen
from railedge.train.fitting.trend import fit_trend
from railedge.train.settings import LifeSettings, TrendSettings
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


def test_a_killed_training_resumes_to_the_very_same_network_and_a_refitted_chi_voids_it(rig, trained):
    command = ("train", "trend", trained / "lives", "--out", "again", "--epochs", 40, "--set", "members=1")
    with rig.start(*command) as process:
        next(line for line in process.stderr if line.startswith("Fold 1"))
        process.kill()
    rig.installed = True  # forks share one hash seed, and the result must not depend on it
    assert "Resuming fold 1" in rig.run(*command).stderr
    rig.installed = False
    assert (rig / "again/trend.pt").read_bytes() == (trained / "checkpoints/trend.pt").read_bytes()
    assert sorted(path.name for path in (rig / "again").iterdir()) == ["chi.json", "trend.pt"]
    rig.run("train", "chi", "unseen", "--out", "again")
    assert "trained before the CHI was fitted anew" in rig.refusal("export", "again", "--out", "stale")


def test_a_network_stopped_between_two_batches_carries_on_exactly(trained, tmp_path, monkeypatch):
    class Interrupted(loop.ResumeState):
        def save_if_due(self, name, batch, *state):
            super().save_if_due(name, batch, *state)
            if batch == 7:
                raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_SAVE_EVERY_S", 0)
    dataset = load_dataset([trained / "lives"])
    job = (dataset, make_chi(dataset), LifeSettings(members=1, folds=0, epochs=4, reads=("both",)), 0)
    with pytest.raises(KeyboardInterrupt):
        fit_life(*job, Interrupted(tmp_path))
    resumed, straight = (fit_life(*job, kept).network.state_dict() for kept in (loop.ResumeState(tmp_path), None))
    assert all(resumed[name].equal(straight[name]) for name in straight)


def test_training_shows_its_progress(trained, monkeypatch, capsys):
    monkeypatch.setattr(messages, "_LINE_EVERY_S", 0)
    dataset = load_dataset([trained / "lives"])
    fit_trend(dataset, make_chi(dataset), TrendSettings(members=1, folds=0, epochs=1), 0)
    assert "Training network 1 of 1: 100%" in capsys.readouterr().err


def test_a_log_with_marks_gives_the_same_life_as_its_recording(rig):
    rig.run("analyze", "unseen", "--time", "2026-01-01T00:00:00Z")
    assert "known start" in rig.refusal("train", "chi", "railedge.db", "--out", "none")
    where = ("--from-m", 0, "--to-m", 25)
    rig.run("mark", "renewed", *where, "--time", "2026-01-01T00:00:00Z")
    assert not load_dataset([rig / "railedge.db"]).lives[0].is_whole  # still going, so censored
    assert "There are 0 passes from 0" in rig.refusal("train", "rul", "railedge.db", "--out", "none")
    assert not (rig / "none").exists()  # a fit of so little must not be taken up by a later training
    rig.run("mark", "failed", *where, "--time", "2026-01-01T00:24:10Z")
    logged, recorded = (load_dataset([rig / name], waveforms=True).lives[0] for name in ("railedge.db", "unseen"))
    assert logged.shares == pytest.approx(np.linspace(1, 0, 30))
    for one, other in zip(logged.visits, recorded.visits, strict=True):
        for name in ("waveform", "features", "signature"):
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name))


def test_two_cars_logs_of_one_rail_are_one_life(rig):
    write_bearing(rig / "later", 30, seed=4)
    for log, recording, time in (("a.db", "unseen", "2026-01-01T00:00Z"), ("b.db", "later", "2026-01-01T00:10Z")):
        rig.run("analyze", recording, "--time", time, "--log", log)
    rig.run("mark", "renewed", "--from-m", 0, "--to-m", 25, "--time", "2026-01-01", "--log", "a.db")
    (life,) = load_dataset([rig / "a.db", rig / "b.db"]).lives
    assert (len(life.visits), life.start_s) == (60, 1_767_225_600)
    assert load_dataset([rig / "b.db"]).lives[0].identity.is_of(load_dataset([rig / "a.db"]).lives[0].identity)


def test_passes_far_from_the_training_data_get_no_prediction(rig):
    write_bearing(rig / "loud", 12, seed=5, gain=300)
    rig.run("analyze", "loud", "--models", "bundle")
    cells = {(row["life_left"], row["chi_forecast"], "unfamiliar" in row["unavailable"]) for row in rig.results()}
    assert cells == {("", "", True)}


def test_the_papers_network_runs_on_the_board_as_it_does_in_evaluation(rig, trained):
    rig.run(
        "train", "rul", trained / "lives", "--out", "paper", "--preset", "paper", "--epochs", 1, "--set", "pooling=[64]"
    )
    rig.run("export", "paper", "--out", "paper-bundle")
    rig.run("analyze", "unseen", "--models", "paper-bundle")
    expected = predict_life(load_models(rig / "paper").life, load_dataset([rig / "unseen"]).lives[0].visits, None)
    assert column(rig.results(), "life_left") == pytest.approx(expected[1], abs=1e-5)
    assert {row["life_left_low"] for row in rig.results()} == {""}  # no life was held out to find its errors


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


def test_a_life_is_recognised_in_any_large_part_of_it(trained):
    (life,) = load_dataset([trained / "unseen"]).lives
    parts = [replace(life, visits=life.visits[part]) for part in (slice(1, None), slice(1, None, 2), slice(20, 30))]
    others = load_dataset([trained / "lives"]).lives
    assert [each.name for each in unseen_lives(parts + others, [life.identity])] == [each.name for each in others]


def test_rail_that_was_old_when_first_seen_is_not_the_healthy_baseline(trained):
    dataset = load_dataset([trained / "lives"])
    young, *others = dataset.lives
    old = [replace(life, visits=life.visits[25:]) for life in others]
    worn = young.features[-1]
    alone, mixed = (make_chi(dataset.of(lives)).fit.distance(worn, "left") for lives in ([young], [young, *old]))
    assert mixed == pytest.approx(alone, rel=0.2)
    with pytest.raises(RailedgeError, match="measures from healthy rail"):
        make_chi(dataset.of(old))


def test_an_age_far_beyond_the_training_lives_counts_as_unknown(rig):
    rig.run("analyze", "unseen", "--models", "bundle", "--time", "2026-01-01")
    ageless = column(rig.results(), "life_left")
    for time, is_used in (("2025-12-01", False), ("2026-01-01", True)):
        rig.run("mark", "renewed", "--from-m", 0, "--to-m", 25, "--time", time)
        assert (column(rig.results(), "life_left") != ageless) == is_used


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no CUDA device")
def test_both_networks_train_on_the_gpu_and_then_serve_on_the_cpu(trained):
    dataset = load_dataset([trained / "lives"])
    chi = make_chi(dataset)
    torch.cuda.reset_peak_memory_stats()
    life, trend = fit_life(dataset, chi, LifeSettings(folds=2), 0), fit_trend(dataset, chi, TrendSettings(folds=2), 0)
    report = figures(held_out(Models(chi, life, trend), load_dataset([trained / "unseen"])))
    assert torch.cuda.max_memory_allocated() > 0
    assert report["rul"]["rmse"] < 0.15
    assert "last_value" not in report["trend_horizon"]["loses_to"]


def test_an_analysis_that_is_stopped_shows_no_old_number_under_a_new_bundle(rig, monkeypatch):
    rig.run("analyze", "unseen", "--time", "2026-01-01")
    installation = load_installation(rig / "railedge.toml", rig / "bundle")
    monkeypatch.setattr(Worker, "finish", lambda *_: None)  # as if it were killed at its end
    analyze_runs(installation, open_runs([rig / "unseen"], installation.site.config), rig / "railedge.db")
    assert rig.status()["stale_segments"] == 1
    assert all(row["quality"] == "ok" and row["life_left"] and row["bundle"] for row in rig.results())
