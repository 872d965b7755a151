"""Training the life model on whole and censored lives."""

import logging
import math

import numpy as np
from scipy.spatial.distance import cdist
from torch import nn

from railedge.edge.config import Limits
from railedge.edge.predictions.life_model import Curve, Familiar, LifeModel
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.datasets.life import Dataset, Life, labelled
from railedge.train.fitting.checkpoints import Checkpoint, LifeNotes
from railedge.train.fitting.chi import ChiCheckpoint
from railedge.train.fitting.examples import View, life_sample, views_of, without_age
from railedge.train.fitting.life_calibration import FEWEST_FOR_INTERVALS, HeldOut, calibrate, even_weights
from railedge.train.fitting.life_tasks import fit_scaling, life_tasks
from railedge.train.fitting.loop import ResumeState, TrainingTask, assign_folds, fit_ensemble, fit_folds, predict
from railedge.train.networks.layers import SideBySide
from railedge.train.settings import LifeSettings

_FEWEST_PASSES = 20
_LENGTH_BLUR = 0.2
_AGE_MARGIN = 1.5

_AGES = 200
_SPANNING_SIGNATURES, _MOST_SIGNATURES = 64, 20_000
_LEAST_REACH = 0.9  # as the RMS over a signature's logarithms: 8 dB
_REACH_MARGIN = 1.5


def fit_life(
    dataset: Dataset, chi: ChiCheckpoint, settings: LifeSettings, seed: int, resume: ResumeState | None = None
) -> Checkpoint[LifeNotes]:
    resume = resume or ResumeState()
    given = chi.select(dataset).lives
    lives = labelled(given, need_waveforms=settings.input == "waveform")
    whole = [life for life in lives if life.is_whole]
    _require_enough(given, whole, settings)
    model = LifeModel(
        input=settings.input,
        step_s=dataset.step_s,
        typical_s=float(np.median([life.span_s for life in whole])),
        oldest_s=_AGE_MARGIN * max(life.span_s for life in lives),
        limits=_shared_limits(whole),
        familiar=familiar_signatures(lives),
        by_age=share_by_age(lives, _LENGTH_BLUR),
        weights_with_age=tuple(even_weights(settings, with_age=True)[: len(settings.readings)]),
        weights_without_age=tuple(even_weights(settings, with_age=False)),
    )
    resume.say(f"Training on {len(whole):,} whole lives and {len(lives) - len(whole):,} censored ones.")
    views = views_of(lives, settings, model, seed)
    scaling = fit_scaling(views, settings)
    tasks = life_tasks(views, scaling, settings, dataset.rig.layout, model.typical_s)
    resume.begin(f"{settings!r} {seed}", tasks[0].arrays)
    if min(settings.folds, len(whole)) > 1:
        held_out = _hold_out(lives, views, tasks, scaling, settings, seed, resume)
        model = calibrate(model, held_out, settings)
    if model.errors_with_age is None:
        needed = f"{FEWEST_FOR_INTERVALS} whole lives and 2 folds"
        resume.say(f"life_left will have no interval, which takes {needed}.", logging.WARNING)
    elif model.limits:
        if model.dating_zones:
            resume.say("On held-out lives the network beat the growth curve, and will set days_to_limit.")
        else:
            resume.say("On held-out lives the network did not beat the growth curve, and will not set days_to_limit.")
    notes = LifeNotes(
        lives=tuple(life.identity for life in lives),
        serves=LifeNotes.needs(chi),
        settings=settings,
        shape=views[0].inputs.shape[1:],
        model=model,
        age_alone=share_by_age(lives),
    )
    network = nn.Sequential(scaling, SideBySide(fit_ensemble(task, seed, resume) for task in tasks)).eval()
    return Checkpoint(notes, network, life_sample(model, lives))


def _hold_out(
    lives: list[Life],
    views: list[View],
    tasks: list[TrainingTask],
    scaling: nn.Module,
    settings: LifeSettings,
    seed: int,
    resume: ResumeState,
) -> list[HeldOut]:
    folds = assign_folds([life.is_whole for life in lives], settings.folds)
    held_out = []
    by_example = np.concatenate([np.full(len(view.inputs), folds[view.number]) for view in views])
    by_task = [fit_folds(task, by_example, seed, resume) for task in tasks]
    for fold, parts in enumerate(zip(*by_task, strict=True)):
        network = nn.Sequential(scaling, SideBySide(parts))
        by_age = share_by_age([life for life, own in zip(lives, folds, strict=True) if own != fold], _LENGTH_BLUR)
        for view in views:
            if folds[view.number] == fold and not view.is_stretched:
                aged = predict(network, view.inputs)
                ageless = predict(network, without_age(view.inputs)) if settings.input == "history" else aged
                held_out.append(HeldOut(view, np.column_stack([aged, by_age(view.life.ages_s)]), ageless))
    return held_out


def _require_enough(given: list[Life], whole: list[Life], settings: LifeSettings) -> None:
    passes = sum(len(life.visits) for life in whole)
    if passes < _FEWEST_PASSES:
        unstarted = sum(life.start_s is None for life in given)
        censored = sum(life.start_s is not None and life.end_s is None for life in given)
        hint = " This network also needs the log's .waveforms file beside it." if settings.input == "waveform" else ""
        raise RailedgeError(
            f"the life network needs {_FEWEST_PASSES} passes from lives with a known start and end, and "
            f"{FEWEST_FOR_INTERVALS} such lives for an interval. There are {passes} passes from {len(whole)}. "
            f"{unstarted} lives have no known start: record it with `railedge mark ground` or `renewed`. "
            f"{censored} have not reached a limit or a `mark failed`.{hint}"
        )


def _shared_limits(whole: list[Life]) -> Limits | None:
    first = next((life.limits for life in whole if life.limits), None)
    if other := next((life.limits for life in whole if life.limits not in (first, None)), None):
        raise RailedgeError(
            f"some lives ended at {first} and others at {other}. Run `railedge recompute` on each log, with the same "
            "limits in each config."
        )
    return first


def share_by_age(lives: list[Life], blur: float = 0.0) -> Curve:
    """The mean share left among lives that reach each age, by Kaplan and Meier's estimate of their lengths.

    `blur` spreads each length by up to that logarithm, for lives that are not quite like these.
    """
    ordered = sorted(lives, key=lambda life: (life.span_s, not life.is_whole))
    hazards = np.array([life.is_whole for life in ordered]) / np.arange(len(ordered), 0, -1)
    surviving = np.cumprod(np.append(1, 1 - hazards))
    # Those that outlast the record are given three times its length.
    lengths_s = np.array([*(life.span_s for life in ordered), 3 * ordered[-1].span_s])
    masses = np.repeat(np.append(-np.diff(surviving), surviving[-1]), 9)
    lengths_s = np.outer(lengths_s, np.exp(np.linspace(-blur, blur, 9))).ravel()[masses > 0]
    ages_s = np.linspace(0, lengths_s.max(), _AGES)
    shares = np.maximum(1 - ages_s[:, None] / lengths_s, 0)
    means = shares @ masses[masses > 0] / np.maximum((shares > 0) @ masses[masses > 0], 1e-12)
    return Curve(at=tuple(ages_s.round(3)), values=tuple(means.round(5)))


def familiar_signatures(lives: list[Life]) -> Familiar:
    """The reach is set by how far each half of the lives lies from the other."""
    signatures = np.array([visit.signature.ravel() for life in lives for visit in life.visits], np.float64)
    signatures = signatures[:: math.ceil(len(signatures) / _MOST_SIGNATURES)]
    one, other = np.array_split(signatures, 2)
    apart = np.concatenate([cdist(a, _spanning(b)).min(axis=1) for a, b in ((one, other), (other, one))])
    spanning = _spanning(signatures)
    varying = int(np.ptp(signatures, axis=0).astype(bool).sum())
    own = cdist(signatures, spanning).min(axis=1).max()
    reach = max(_LEAST_REACH * max(varying, 1) ** 0.5, _REACH_MARGIN * max(np.percentile(apart, 90), own))
    return Familiar(signatures=tuple(map(tuple, spanning.round(3))), reach=float(reach))


def _spanning(signatures: Array) -> Array:
    """Picks a few signatures, each the farthest from those before it, so that rare states are covered too."""
    chosen = [0]
    distances = np.full(len(signatures), np.inf)
    while len(chosen) < min(_SPANNING_SIGNATURES, len(signatures)):
        distances = np.minimum(distances, cdist(signatures, signatures[chosen[-1:]])[:, 0])
        chosen.append(int(distances.argmax()))
    return np.asarray(signatures[chosen])
