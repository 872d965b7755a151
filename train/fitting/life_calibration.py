"""Calibrating the life network on held-out lives: its parts' weights, its errors, and whether it may set dates."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from scipy import stats

from railedge.edge.config import DAY_S
from railedge.edge.predictions.life_model import ZONES, Curve, LifeModel, days_left, zone_of
from railedge.firmware_bridge.blocks import Array
from railedge.train.datasets.life import Life
from railedge.train.fitting.examples import View
from railedge.train.fitting.life_tasks import censored_loss
from railedge.train.fitting.loop import INTERVAL, weighted_quantiles
from railedge.train.settings import LifeSettings

FEWEST_FOR_INTERVALS = 3
_PRIOR_LIVES = 12  # equal weights count as this many lives, against the weights that the data suggests
_JOINED_COUNTS = 0.25
_KNOTS, _KNOT_WIDTH = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0), 0.12
_SIGNIFICANCE, _LEAST_COVERAGE = 0.05, 0.7


@dataclass(frozen=True)
class HeldOut:
    """A view, and the outputs for it of networks that were trained without its life."""

    view: View
    with_age: Array  # pass × part of the network, and then the share by age alone
    without_age: Array


def even_weights(settings: LifeSettings, *, with_age: bool) -> Array:
    used = np.ones(len(settings.readings), bool)
    if with_age:
        used = np.append(used, settings.age and settings.input == "history")
    return np.asarray(used / used.sum())


def calibrate(model: LifeModel, held_out: list[HeldOut], settings: LifeSettings) -> LifeModel:
    views = [each.view for each in held_out]
    whole = [each for each in held_out if each.view.life.is_whole]
    aged = _weights(views, [each.with_age for each in held_out], even_weights(settings, with_age=True))
    ageless = _weights(views, [each.without_age for each in held_out], even_weights(settings, with_age=False))
    found: dict[str, object] = {"weights_with_age": aged[:-1].tolist(), "weights_without_age": ageless.tolist()}
    if len({each.view.number for each in whole}) >= FEWEST_FOR_INTERVALS:
        truths = [each.view.life.shares for each in whole]
        errors = found["errors_with_age"] = _errors([each.with_age @ aged for each in whole], truths)
        found["errors_without_age"] = _errors([each.without_age @ ageless for each in whole], truths)
        from_start = [(each.view.life, each.with_age @ aged) for each in held_out if not each.view.is_joined]
        zones = range(ZONES) if model.limits else ()
        found["dating_zones"] = [zone for zone in zones if _dates_better(zone, from_start, errors, model.step_s)]
    return LifeModel.model_validate(dict(model) | found)


def _weights(views: list[View], outputs: list[Array], even: Array) -> Array:
    """The best of all the mixtures in tenths, by the mean over lives of each one's RMS error."""
    mixtures = np.array([tenths for tenths in product(range(11), repeat=len(even)) if sum(tenths) == 10]) / 10
    mixtures = mixtures[~mixtures[:, even == 0].any(axis=1)]
    losses = np.zeros(len(mixtures))
    for view, each in zip(views, outputs, strict=True):
        squares = censored_loss(*map(torch.tensor, (mixtures @ each.T, view.life.shares, view.life.is_whole)))
        losses += squares.mean(dim=1).sqrt().numpy() * (_JOINED_COUNTS if view.is_joined else 1)
    lives = len({view.number for view in views if view.life.is_whole})
    return np.asarray((lives * mixtures[losses.argmin()] + _PRIOR_LIVES * even) / (lives + _PRIOR_LIVES))


def _errors(outputs: list[Array], truths: list[Array]) -> tuple[Curve, Curve]:
    shares, errors = np.concatenate(outputs), np.concatenate(truths) - np.concatenate(outputs)
    weights = np.concatenate([np.full(len(each), 1 / len(each)) for each in outputs])
    nearness = (np.exp(-0.5 * np.square((shares - knot) / _KNOT_WIDTH)) for knot in _KNOTS)
    low, high = np.transpose([weighted_quantiles(errors, weights * near, INTERVAL) for near in nearness])
    return Curve(at=_KNOTS, values=tuple(low.clip(max=0))), Curve(at=_KNOTS, values=tuple(high.clip(min=0)))


def _dates_better(zone: int, lives: list[tuple[Life, Array]], errors: tuple[Curve, Curve], step_s: float) -> bool:
    """Whether the network beats the growth curve: on most lives, on the mean, and with an interval that holds.

    Censored lives count too, where a date fell before their last pass. Otherwise a network would win by
    assuming that every life is as short as those that have ended.
    """
    gains, covered = [], []
    for life, shares in lives:
        curve = np.array([visit.curve_days or np.nan for visit in life.visits])
        used = np.isfinite(curve) & (zone_of(shares) == zone) & (life.ages_s > 0)
        if not used.any() or (life.is_whole and life.limits is None):
            continue
        shares = shares[used]
        ages_s = life.ages_s[used]
        step = step_s / DAY_S
        days = np.array([curve[used], days_left(shares, ages_s)])
        late = np.log((days + step) / ((life.span_s - ages_s) / DAY_S + step))
        of_curve, of_network = np.abs(late if life.is_whole else late.clip(max=0)).mean(axis=1)
        gains.append(of_curve - of_network)
        if life.is_whole:
            error = life.shares[used] - shares
            covered.append(((errors[0](shares) <= error) & (error <= errors[1](shares))).mean())
    wins, decided = int(np.greater(gains, 0).sum()), int(np.count_nonzero(gains))
    is_clear = stats.binom.sf(wins - 1, decided, 0.5) < _SIGNIFICANCE and sum(gains) > 0
    return bool(is_clear and covered and np.mean(covered) >= _LEAST_COVERAGE)
