"""Training the trend model. Any life will do, whether or not its ends are known."""

import logging
from functools import partial
from itertools import product

import numpy as np
from torch import Tensor, nn

from railedge.edge.predictions.trend_model import DampedTrend, TrendModel
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.datasets.life import Dataset
from railedge.train.fitting.checkpoints import Checkpoint, TrendNotes
from railedge.train.fitting.chi import ChiCheckpoint
from railedge.train.fitting.examples import Origins, origins_of, trend_sample
from railedge.train.fitting.loop import (
    INTERVAL,
    ResumeState,
    TrainingTask,
    assign_folds,
    fit_ensemble,
    fit_folds,
    predict,
    weighted_quantiles,
)
from railedge.train.networks.trend import TrendNetwork, TrendScales
from railedge.train.settings import TrendSettings, changed

BEFORE_VALIDATION = 0.75
_FEWEST_EXAMPLES = 20
_FEWEST_FOR_INTERVALS = 2
_BATCHES_PER_LIFE, _BATCHES = 20, (300, 1500)
_SPANS, _DAMPINGS = (1, 2, 4, 7, 12, 16, 23, 31), (0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 1)
_HEADROOM = 2.0
_PRIOR_TRUST, _PRIOR_LIVES = 0.75, 6  # a few lives are a noisy judge


def fit_trend(
    dataset: Dataset, chi: ChiCheckpoint, settings: TrendSettings, seed: int, resume: ResumeState | None = None
) -> Checkpoint[TrendNotes]:
    origins = origins_of(chi.select(dataset).lives, chi.fit, dataset.step_s, settings)
    return fit_on_origins(origins, chi, dataset.step_s, settings, seed, resume)


def fit_on_origins(
    origins: list[Origins],
    chi: ChiCheckpoint,
    step_s: float,
    settings: TrendSettings,
    seed: int,
    resume: ResumeState | None = None,
) -> Checkpoint[TrendNotes]:
    resume = resume or ResumeState()
    origins = [each for each in origins if len(each.steps)]
    _require_enough(origins, step_s, settings.horizon)
    windows = np.concatenate([each.windows for each in origins])
    futures = np.concatenate([each.futures for each in origins])
    # Each life counts once, unless it is too short to say much.
    weights = np.concatenate([np.full(len(each.steps), 1 / max(len(each.steps), settings.window)) for each in origins])
    changes = futures - windows[:, -1:]
    scales = TrendScales(float(windows.mean()), max(float(windows.std()), 0.1), max(float(np.nanstd(changes)), 0.01))
    task = TrainingTask(
        build=partial(TrendNetwork, settings, scales),
        loss=_loss,
        arrays=(windows, futures, np.broadcast_to(_units(changes, settings, scales), futures.shape).copy()),
        recipe=settings,
        passes=len(windows),
        default_batches=int(np.clip(_BATCHES_PER_LIFE * len(origins), *_BATCHES)),
        weights=weights if settings.relative else None,
    )
    model = TrendModel(
        window=settings.window,
        step_s=step_s,
        highest_chi=_HEADROOM * float(windows.max()) + 1,
        damped=_fit_damped(windows, futures, weights),
        trust=(1.0,) * settings.horizon,
        least_unrest=max(float(np.median(np.abs(np.diff(windows)).mean(axis=1))), 1e-3),
    )
    resume.say(f"Training on {len(windows):,} steps of {len(origins):,} lives.")
    resume.begin(f"{settings!r} {seed}", task.arrays)
    if min(settings.folds, len(origins)) >= _FEWEST_FOR_INTERVALS:
        folds = np.repeat(assign_folds([True] * len(origins), settings.folds), [len(each.steps) for each in origins])
        held_out = np.empty_like(futures)
        for fold, network in enumerate(fit_folds(task, folds, seed, resume)):
            held_out[folds == fold] = predict(network, windows[folds == fold])
        model = _calibrate(model, held_out, windows, futures, weights, len(origins))
    else:
        if settings.folds >= _FEWEST_FOR_INTERVALS:
            model = model.model_copy(update={"trust": _trust_in_time(origins[0], chi, model, settings, seed)})
        needed = f"{_FEWEST_FOR_INTERVALS} lives and 2 folds"
        resume.say(f"chi_forecast will have no interval, which takes {needed}.", logging.WARNING)
    lives = tuple(each.life.identity for each in origins)
    notes = TrendNotes(lives=lives, serves=TrendNotes.needs(chi), settings=settings, scales=scales, model=model)
    return Checkpoint(notes, fit_ensemble(task, seed, resume), trend_sample(origins))


def _require_enough(origins: list[Origins], step_s: float, horizon: int) -> None:
    counts = sum((np.isfinite(each.futures).sum(axis=0) for each in origins), np.zeros(horizon, int))
    if counts.min() < _FEWEST_EXAMPLES:
        raise RailedgeError(
            f"the trend network needs {_FEWEST_EXAMPLES} examples for each of the next {horizon} steps of "
            f"{step_s:g} s, and step {counts.argmin() + 1} has {counts.min()}. One life of "
            f"{_FEWEST_EXAMPLES + horizon} steps would do. Log more passes, or set "
            "track.step_days to the time between runs and `railedge recompute`."
        )


def _units(changes: Array, settings: TrendSettings, scales: TrendScales) -> Array:
    """What each step's error is measured in, so that the far steps do not drown the near ones."""
    units = np.sqrt(np.nanmean(np.square(changes), axis=0)) if settings.relative else np.array(scales.level)
    return np.asarray(units.clip(0.01), np.float32)


def _loss(network: nn.Module, windows: Tensor, futures: Tensor, units: Tensor) -> Tensor:
    """Huber's loss, because a sudden failure cannot be foreseen and should not tilt every other forecast."""
    known = futures.isfinite()
    errors = (network(windows) - futures.nan_to_num()) / units * known
    return nn.functional.huber_loss(errors, errors.new_zeros(errors.shape), reduction="sum", delta=2.0) / known.sum()


def _fit_damped(windows: Array, futures: Array, weights: Array) -> DampedTrend:
    def loss(trend: DampedTrend) -> float:
        squares = np.nan_to_num(np.square(trend(windows, futures.shape[1]) - futures))
        return float(np.log(weights @ squares + 1e-12).sum())

    spans = (span for span in _SPANS if span < windows.shape[1])
    return min((DampedTrend(span=span, damping=damping) for span, damping in product(spans, _DAMPINGS)), key=loss)


def _trust(model: TrendModel, outputs: Array, windows: Array, futures: Array, weights: Array) -> Array:
    """The weight of the network against the damped trend, by least squares, for each step ahead."""
    damped = model.damped(windows, model.horizon)
    offered, wanted = (outputs - damped) * np.isfinite(futures), np.nan_to_num(futures - damped)
    return np.asarray((weights @ (offered * wanted) / (weights @ np.square(offered) + 1e-12)).clip(0, 1))


def _trust_in_time(
    life: Origins, chi: ChiCheckpoint, model: TrendModel, settings: TrendSettings, seed: int
) -> tuple[float, ...]:
    """With only one life, the network's weight is found on the last part of that life."""
    past, future = life.split(BEFORE_VALIDATION)
    if np.isfinite(past.futures).sum(axis=0).min() < _FEWEST_EXAMPLES:
        return (0.0,) * model.horizon
    network = fit_on_origins([past], chi, model.step_s, changed(settings, members=1, folds=0), seed).network
    outputs = predict(network, future.windows)
    return tuple(_trust(model, outputs, future.windows, future.futures, np.ones(len(outputs))).tolist())


def _calibrate(
    model: TrendModel, outputs: Array, windows: Array, futures: Array, weights: Array, lives: int
) -> TrendModel:
    measured = _trust(model, outputs, windows, futures, weights)
    trust = (lives * measured + _PRIOR_LIVES * _PRIOR_TRUST) / (lives + _PRIOR_LIVES)
    damped = model.damped(windows, model.horizon)
    known = np.isfinite(futures)
    errors = (futures - damped - trust * (outputs - damped)) / model.unrest(windows)
    ends_by_step = []
    for error, rows in zip(errors.T, known.T, strict=True):
        low, high = weighted_quantiles(error[rows], weights[rows], INTERVAL)
        ends_by_step.append((min(low, 0), max(high, 0)))
    return TrendModel.model_validate(dict(model) | {"trust": trust.tolist(), "errors": ends_by_step})
