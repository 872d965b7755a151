import shutil
import subprocess

import numpy as np
import pytest
import torch

from railedge.edge.predictions.manifest import PRECISIONS
from railedge.edge.runtimes.bundle import load_bundle
from railedge.edge.runtimes.onnx_runner import OnnxRunner
from railedge.train.datasets.load import read_bearing
from railedge.train.evaluation.scores import predict_life
from railedge.train.fitting.checkpoints import load_models
from railedge.train.fitting.examples import network_inputs, origins_of
from support.workspace import BEARING_CONFIG, Workspace, column, timeless


@pytest.fixture(scope="module")
def rig(tmp_path_factory, data):
    work = Workspace(tmp_path_factory.mktemp("bearings"), BEARING_CONFIG)
    for name in ("2_2", "2_4", "2_6"):
        subprocess.run(["tar", "xf", data / "phm2012" / f"Bearing{name}.tar.xz"], cwd=work.folder, check=True)
    for network in ("rul", "trend"):
        work.run(
            "train", network, "Bearing2_2", "Bearing2_4", "--out", "checkpoints", "--epochs", 15, "--set", "members=1"
        )
    work.exported = work.run("export", "checkpoints", "--out", "bundle", "--held-out", "Bearing2_6").stdout
    work.replay("Bearing2_6", "--models", "bundle")
    return work


def smoothed(values):
    levels = [values[0]]
    for value in values[1:]:
        levels.append(0.3 * value + 0.7 * levels[-1])
    return np.array(levels)


def test_the_daemon_gives_pytorchs_answers_for_the_whole_of_an_unseen_life(rig):
    rows, life = rig.results(), read_bearing(rig / "Bearing2_6").lives[0]
    models = load_models(rig / "checkpoints")
    indicator = smoothed(models.chi.fit.distance(life.features, "left"))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(indicator, (23, 0), "edge"), 24)
    with torch.no_grad():
        outputs = models.trend.network(torch.tensor(windows, dtype=torch.float32)).numpy()
    low, forecast, _ = models.trend.notes.model.estimate(outputs, windows)[..., 0]
    life_left = predict_life(models.life, life.visits, None)[1]
    assert len(rows) == 141
    assert {row["quality"] for row in rows} == {"ok"}
    assert min(column(rows, "latency_ms")) > 0
    assert np.ptp(life_left) > 0.1
    assert np.abs(forecast - indicator).max() > 1e-2
    for name, expected in {
        "chi": indicator,
        "life_left": life_left,
        "chi_forecast": forecast,
        "chi_forecast_low": low,
    }.items():
        print(name, "differs by at most", np.abs(column(rows, name) - expected).max())
        np.testing.assert_allclose(column(rows, name), expected, atol=1e-4, rtol=0)


def test_cutting_the_recording_short_changes_no_earlier_row(rig):
    (rig / "short").mkdir()
    for path in sorted((rig / "Bearing2_6").iterdir())[:60]:
        shutil.copy(path, rig / "short")
    rig.replay("short", "--models", "bundle", "--log", "short.db")
    assert timeless(rig.results("short.db")) == timeless(rig.results())[:60]


def test_lower_precisions_cost_little_on_the_unseen_bearing(rig):
    """Scored apart from the gate's own code."""
    models, bundle = load_models(rig / "checkpoints"), load_bundle(rig / "bundle")
    life, model = read_bearing(rig / "Bearing2_6").lives[0], models.life.notes.model
    inputs, errors = network_inputs(model, life.visits, 0.0), {}
    for precision in PRECISIONS:
        runner = OnnxRunner(bundle.graph("life", precision), as_written=True)
        shares = model.estimate(np.array([runner.run(example) for example in inputs]), life.ages_s)[1]
        errors[precision] = np.sqrt(np.mean(np.square(shares - life.shares)))
    assert "held-out lives" in rig.exported
    assert len(set(errors.values())) == 3
    assert errors["fp16"] - errors["fp32"] <= 0.002
    assert errors["int8"] - errors["fp32"] <= 0.005
    (origins,) = origins_of([life], models.chi.fit, 50, models.trend.notes.settings)
    for precision in PRECISIONS:
        runner = OnnxRunner(bundle.graph("trend", precision), as_written=True)
        outputs = np.array([runner.run(window) for window in origins.windows])
        forecasts = models.trend.notes.model.estimate(outputs, origins.windows)[1]
        errors[precision] = np.sqrt(np.nanmean(np.square(forecasts - origins.futures), axis=0))
    assert all((errors[precision] <= 1.02 * errors["fp32"]).all() for precision in PRECISIONS)
