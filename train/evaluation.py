"""Scoring trained networks on whole lives, beside the naive baselines."""

from pathlib import Path
from typing import Any

import numpy as np

from railedge.edge.predictions.steps import StepSeries
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.errors import RailedgeError
from railedge.firmware_bridge.options import tell
from railedge.train.datasets.life import Dataset, Life
from railedge.train.fitting.checkpoints import Checkpoint, LifeNotes, TrendNotes, load_checkpoint
from railedge.train.fitting.chi import ChiCheckpoint, load_chi
from railedge.train.fitting.loop import predict

Errors = dict[str, dict[str, float]]  # RMSE by life and then by predictor


def evaluate(folder: Path, dataset: Dataset) -> dict[str, Any]:
    chi = load_chi(folder)
    life, trend = load_checkpoint(folder, LifeNotes, chi), load_checkpoint(folder, TrendNotes, chi)
    seen = {*chi.lives, *(life.notes.lives if life else ()), *(trend.notes.lives if trend else ())}
    lives = chi.select(dataset).lives
    unseen = [each for each in lives if each.key not in seen]
    if 0 < len(unseen) < len(lives):
        tell(f"Leaving out {len(lives) - len(unseen)} lives that the models were trained on.")
    lives, step_s = unseen or lives, trend.notes.step_s if trend else dataset.step_s
    errors: dict[str, Errors] = {}
    if life:
        errors["rul"] = {each.name: _life_errors(life, each, step_s) for each in lives if each.labelled()}
    if trend:
        for name, ahead in (("trend", 1), ("trend_horizon", trend.notes.settings.horizon)):
            errors[name] = {each.name: row for each in lives if (row := _trend_errors(trend, chi, each, ahead))}
    if not any(errors.values()):
        raise RailedgeError(f"nothing can be scored: {folder} has no network, or the data has no whole life.")
    return {"data": dataset.domain, "held_out": bool(unseen)} | {
        name: _summary(by_life) for name, by_life in errors.items() if by_life
    }


def _life_errors(checkpoint: Checkpoint[LifeNotes], life: Life, step_s: float) -> dict[str, float]:
    visits, truth = zip(*life.labelled(), strict=True)
    outputs = predict(checkpoint.network, np.array([visit.waveform for visit in visits]))[:, 0].tolist()
    series = StepSeries()
    smoothed = [series.add(visit.time_s, output, step_s) for visit, output in zip(visits, outputs, strict=True)]
    ages_s = np.array([visit.time_s - (life.start_s or 0.0) for visit in visits])
    shares = np.maximum(1 - ages_s[:, None] / checkpoint.notes.durations_s, 0)
    by_age = shares.sum(axis=1) / np.maximum((shares > 0).sum(axis=1), 1)
    predictions = {"network": np.array(smoothed), "constant": np.array(0.5), "age_alone": by_age}
    return {name: _rms(predicted - np.array(truth)) for name, predicted in predictions.items()}


def _trend_errors(checkpoint: Checkpoint[TrendNotes], chi: ChiCheckpoint, life: Life, ahead: int) -> dict[str, float]:
    settings = checkpoint.notes.settings
    windows, futures = life.chi_windows(chi.fit, checkpoint.notes.step_s, settings.window, settings.horizon)
    known = np.isfinite(futures[:, ahead - 1])
    if not known.any():
        return {}
    windows, truth = windows[known], futures[known, ahead - 1]
    predictions = {
        "network": predict(checkpoint.network, windows)[:, ahead - 1],
        "last_value": windows[:, -1],
        "linear": windows[:, -1] + ahead * (windows[:, -1] - windows[:, -5]) / 4,
    }
    return {name: _rms(predicted - truth) for name, predicted in predictions.items()}


def _summary(by_life: Errors) -> dict[str, Any]:
    names = next(iter(by_life.values()))
    means = {name: float(np.mean([row[name] for row in by_life.values()])) for name in names}
    rmse = means.pop("network")
    return {"rmse": rmse, "baselines": means, "loses_to": [n for n in means if means[n] < rmse], "lives": by_life}


def _rms(errors: Array) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))
