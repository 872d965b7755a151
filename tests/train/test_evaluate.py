import json

import numpy as np
import pytest

from railedge.train.datasets.load import load_dataset
from railedge.train.evaluation import protocols
from railedge.train.evaluation.report import figures, tables
from railedge.train.evaluation.scores import Trace
from railedge.train.fitting.chi import make_chi
from railedge.train.fitting.examples import origins_of
from railedge.train.settings import LifeSettings, TrendSettings
from support.signals import site_passes


def test_the_networks_beat_the_naive_baselines_on_an_easy_unseen_life(trained, tmp_path):
    shown = trained.run("evaluate", "checkpoints", "unseen", "lives", "--json", "--plot", tmp_path / "plot.svg")
    report = json.loads(shown.stdout)
    assert report["held_out"]
    assert list(report["rul"]["lives"]) == ["unseen"]
    assert report["rul"]["baselines"]["constant"] == pytest.approx(0.298, abs=0.001)
    assert max(report[part]["rmse"] for part in ("rul", "rul_without_age")) < 0.12
    assert report["days"]["median_error"] < report["days"]["baselines"]["age_alone"]
    assert report["trend_horizon"]["rmse"] < 0.6 * report["trend_horizon"]["baselines"]["last_value"]
    assert list(report["trend_by_stage"]) == ["early", "middle", "late"]
    assert "80% interval" in (tmp_path / "plot.svg").read_text()


def test_scores_on_the_training_lives_are_called_that(trained):
    assert "TRAINED on" in trained.run("evaluate", "checkpoints", "lives").stdout


def test_each_life_counts_once_a_refusal_is_not_scored_and_a_loser_is_named():
    def trace(name, outputs):
        outputs = np.array(outputs, float)
        zeros = np.zeros(len(outputs))
        return Trace(name, zeros, zeros, np.array([outputs - 0.2, outputs, outputs + 0.2]), {"constant": zeros + 0.15})

    report = figures(protocols.Outcome({"rul": [trace("a", [0.1] * 9), trace("b", [0.3, np.nan])]}))
    assert [report["rul"][key] for key in ("rmse", "coverage", "refused")] == pytest.approx([0.2, 0.5, 0.25])
    assert "The network LOSES to: constant." in tables(report | {"data": "rail", "protocol": "held-out"})


def test_cross_validation_fits_nothing_on_the_life_that_it_scores(trained, monkeypatch):
    fitted_on, fit = [], protocols.fit_life

    def watched(training, chi, *rest):
        assert set(chi.lives) == {life.identity for life in training.lives}
        fitted_on.append([life.name[-1] for life in training.lives])
        return fit(training, chi, *rest)

    monkeypatch.setattr(protocols, "fit_life", watched)
    quick = LifeSettings(members=1, folds=0, epochs=1)
    outcome = protocols.cross_validation(load_dataset([trained / "lives"]), quick, None, [0])
    assert fitted_on == [["1", "2"], ["0", "2"], ["0", "1"]]
    assert [trace.life[-1] for trace in outcome.traces["rul"]] == ["0", "1", "2"]


def test_a_split_in_time_shares_no_target_and_looks_at_no_future(trained):
    dataset = load_dataset([trained / "unseen"])
    (whole,) = origins_of(dataset.lives, make_chi(dataset).fit, 50, TrendSettings())
    past, future = (
        {int(part.steps[row] + ahead + 1) for row, ahead in np.argwhere(np.isfinite(part.futures))}
        for part in whole.split(0.7)
    )
    assert (past, future) == (set(range(1, 21)), set(range(21, 30)))
    np.testing.assert_array_equal(whole.futures[:-1, 0], whole.windows[1:, -1])


def test_the_papers_protocol_on_one_site_says_where_it_leaks(work):
    np.savez(work / "site.npz", passes=site_passes(60), direction=["forward", "reverse"] * 30)
    quick = ("site.npz", "--out", "models", "--interval-days", 2, "--epochs", 30, "--set", "members=1")
    assert "no interval" in work.run("train", "rul", *quick).stderr
    work.run("train", "trend", *quick)
    shown = work.run("evaluate", "models", "site.npz", "--interval-days", 2, "--protocol", "paper", "--json")
    report = json.loads(shown.stdout)
    assert not report["held_out"]
    assert report["leaks"] == [protocols.SAME_LIFE_LEAK, protocols.TREND_LEAK]
    assert report["rul"]["rmse"] < report["rul"]["baselines"]["constant"]
    assert report["rul"]["coverage"] is None
