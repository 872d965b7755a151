"""`tune` and `reproduce`, cut down to seconds."""

import numpy as np
import optuna
import pytest

from railedge.train.datasets.load import load_dataset
from railedge.train.fitting.checkpoints import load_models
from railedge.train.fitting.chi import make_chi
from railedge.train.fitting.folder import choose_settings, save_tuned
from railedge.train.papers.trend import stages
from railedge.train.search.tuning import LIFE_GRID, TREND_SPACE, life_job
from railedge.train.settings import LifeSettings, TrendSettings, changed
from support.signals import site_passes


def rows_of(text, title):
    lines = text[text.index(title) :].split("\n\n")[1].splitlines()[2:]
    return {
        cells[0]: cells[1:]
        for cells in ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "|" in line)
    }


def test_a_search_resumes_and_train_takes_up_what_it_found(work, trained):
    job = (trained / "lives", "--out", "models", "--epochs", 4, "--set", "kernel=2", "--set", "members=1")
    work.run("tune", *job, "--trials", 2)
    resumed = work.run("tune", *job, "--trials", 3)
    assert resumed.stderr.count("Trial ") == 1
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{work / 'models/tuning.db'}")
    assert (len(study.trials), study.best_params.keys()) == (3, TREND_SPACE.keys() - {"kernel"})
    untuned = float(resumed.stdout.partition("Untuned: ")[2].split()[0].rstrip("."))
    expected = TrendSettings(kernel=2, members=1, epochs=4)
    expected = changed(expected, **study.best_params, tuned=True) if study.best_value < untuned else expected
    work.run("train", "trend", trained / "lives", "--out", "models")
    assert load_models(work / "models").trend.notes.settings == expected


def test_the_life_grid_tries_other_cells_and_keeps_the_best(trained, tmp_path):
    dataset = load_dataset([trained / "lives"])
    job = life_job(dataset, make_chi(dataset), LifeSettings(epochs=2), seed=0)
    best, study = job.search(f"sqlite:///{tmp_path / 'tuning.db'}", 3, "grid", 0)
    assert len({tuple(trial.params[name] for name in LIFE_GRID) for trial in study.trials}) == 3
    save_tuned(tmp_path, best)
    assert choose_settings(LifeSettings, tmp_path, None, None, ()) == best
    assert best.tuned
    assert job.error_of(best) == pytest.approx(min(trial.value for trial in study.trials))


def test_stages_are_found_where_the_slope_changes():
    chi = np.interp(np.arange(1, 99), [1, 40, 85, 98], [0, 3.4, 4.0, 5.6])
    assert np.array(stages(chi)) == pytest.approx(np.array([[1, 40, 3.4], [41, 85, 0.6], [86, 98, 1.6]]))


def test_the_trend_papers_tables_stand_beside_its_claims(work):
    np.savez(work / "site.npz", passes=site_passes(60), interval_days=1)
    shown = work.run("reproduce", "trend", "site.npz", "--epochs", 2, "--trials", 1, "--seeds", 1).stdout
    indicators, ladder = rows_of(shown, "Table 2"), rows_of(shown, "Table 4")
    assert list(indicators) == ["RMS", "PCA", "LLE", "CHI"]
    assert float(indicators["CHI"][1].split()[0]) > 0.95
    assert ladder["with MICPO"][0] == "0.119 / 0.095 / 0.985"
    assert float(ladder["last_value"][1]) < float(ladder["TCN"][1])  # which has had two batches
    assert "0 beat repeating the last value" in shown


def test_the_life_papers_tables_stand_beside_its_claims(work):
    shown = work.run("reproduce", "life", "--condition", 3, "--epochs", 1).stdout
    rows = rows_of(shown, "Table 5")
    assert rows["head_checks: CNNBiLSTM-RSA"][0] == "0.059 / 0.079"
    assert rows["spalling: a constant 0.5"][1] == "0.253 / 0.292"
    assert "RSA reaches its claim in 0" in shown
    assert "SIMULATED" in shown and "Shortened" in shown
