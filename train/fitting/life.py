"""Training the life model on whole and censored lives."""

import numpy as np
from torch import nn

from railedge.edge.config import Limits
from railedge.edge.predictions.life_model import LifeModel
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.datasets.life import Dataset, Life, labelled
from railedge.train.fitting.checkpoints import Checkpoint, LifeNotes
from railedge.train.fitting.chi import ChiCheckpoint
from railedge.train.fitting.folds import assign_folds
from railedge.train.fitting.life_calibration import FEWEST_FOR_INTERVALS, HeldOut, calibrate, even_weights
from railedge.train.fitting.life_examples import View, views_of, without_age
from railedge.train.fitting.life_lesson import fit_scaling, life_lessons
from railedge.train.fitting.life_priors import familiar_signatures, share_by_age
from railedge.train.fitting.loop import Lesson, fit_ensemble, fit_folds, predict
from railedge.train.fitting.progress import Progress
from railedge.train.fitting.samples import life_sample
from railedge.train.networks.ensemble import SideBySide
from railedge.train.settings import LifeSettings

_FEWEST_PASSES = 20
_LENGTH_BLUR = 0.2
_AGE_MARGIN = 1.5


def fit_life(
    dataset: Dataset, chi: ChiCheckpoint, settings: LifeSettings, seed: int, progress: Progress | None = None
) -> Checkpoint[LifeNotes]:
    progress, given = progress or Progress(), chi.select(dataset).lives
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
    progress.say(f"Training on {len(whole):,} whole lives and {len(lives) - len(whole):,} censored ones.")
    views = views_of(lives, settings, model, seed)
    scaling = fit_scaling(views, settings)
    lessons = life_lessons(views, scaling, settings, dataset.rig.layout, model.typical_s)
    progress.begin(f"{settings!r} {seed}", lessons[0].arrays)
    if min(settings.folds, len(whole)) > 1:
        held_out = _hold_out(lives, views, lessons, scaling, settings, seed, progress)
        model = calibrate(model, held_out, settings)
    if model.errors_with_age is None:
        progress.say(f"life_left will have no interval, which takes {FEWEST_FOR_INTERVALS} whole lives and 2 folds.")
    elif model.limits:
        verdict = (
            "beat the growth curve, and will" if model.dating_zones else "did not beat the growth curve, and will not"
        )
        progress.say(f"On held-out lives the network {verdict} set days_to_limit.")
    notes = LifeNotes(
        lives=tuple(life.identity for life in lives),
        serves=LifeNotes.needs(chi),
        settings=settings,
        shape=views[0].inputs.shape[1:],
        model=model,
        age_alone=share_by_age(lives),
    )
    network = nn.Sequential(scaling, SideBySide(fit_ensemble(lesson, seed, progress) for lesson in lessons)).eval()
    return Checkpoint(notes, network, life_sample(model, lives))


def _hold_out(
    lives: list[Life],
    views: list[View],
    lessons: list[Lesson],
    scaling: nn.Module,
    settings: LifeSettings,
    seed: int,
    progress: Progress,
) -> list[HeldOut]:
    folds, held_out = assign_folds([life.is_whole for life in lives], settings.folds), []
    by_example = np.concatenate([np.full(len(view.inputs), folds[view.number]) for view in views])
    for fold, parts in enumerate(
        zip(*(fit_folds(lesson, by_example, seed, progress) for lesson in lessons), strict=True)
    ):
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
        raise RailedgeError(
            f"the life network needs {_FEWEST_PASSES} passes from lives with a known start and end, and "
            f"{FEWEST_FOR_INTERVALS} such lives for an interval. There are {passes} passes from {len(whole)}. "
            f"{unstarted} lives have no known start: record it with `railedge mark ground` or `renewed`. "
            f"{censored} have not reached a limit or a `mark failed`."
            + " This network also needs the log's .waveforms file beside it."
            * (settings.input == "waveform")
        )


def _shared_limits(whole: list[Life]) -> Limits | None:
    first = next((life.limits for life in whole if life.limits), None)
    if other := next((life.limits for life in whole if life.limits not in (first, None)), None):
        raise RailedgeError(
            f"some lives ended at {first} and others at {other}. Run `railedge recompute` on each log, with the same "
            "limits in each config."
        )
    return first
