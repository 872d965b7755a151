"""What held-out lives say of the life network: how much age should count, its errors, and whether it may set dates."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import stats

from railedge.edge.config import DAY_S
from railedge.edge.predictions.life_model import ZONES, Curve, LifeModel, days_left, zone_of
from railedge.firmware_bridge.blocks import Array
from railedge.train.fitting.life_examples import View
from railedge.train.fitting.life_lesson import censored_loss
from railedge.train.fitting.quantiles import INTERVAL, weighted_quantiles

FEWEST_FOR_INTERVALS = 3
PRIOR_AGE_WEIGHT = 0.25
_PRIOR_LIVES = 3
_KNOTS, _KNOT_WIDTH = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0), 0.12
_SIGNIFICANCE, _LEAST_COVERAGE = 0.05, 0.7


@dataclass(frozen=True)
class HeldOut:
    """A view, and what was made of it without its life."""

    view: View
    with_age: Array
    without_age: Array
    by_age: Array

    def blended(self, age_weight: float) -> Array:
        return np.asarray(self.with_age + age_weight * (self.by_age - self.with_age))


def calibrate(model: LifeModel, held_out: list[HeldOut], *, use_age: bool) -> LifeModel:
    whole = [each for each in held_out if each.view.life.is_whole]
    lives = len({each.view.number for each in whole})
    weight = 0.0
    if use_age:
        best = min(np.linspace(0, 1, 21), key=lambda weight: _loss(held_out, weight))
        weight = float(lives * best + _PRIOR_LIVES * PRIOR_AGE_WEIGHT) / (lives + _PRIOR_LIVES)
    if lives < FEWEST_FOR_INTERVALS:
        return LifeModel.model_validate(dict(model) | {"age_weight": weight})
    truths = [each.view.life.shares for each in whole]
    errors = _errors([each.blended(weight) for each in whole], truths)
    from_start = [each for each in held_out if not each.view.is_joined]
    zones = [zone for zone in range(ZONES) if _dates_better(zone, from_start, weight, errors, model.step_s)]
    found = {
        "age_weight": weight,
        "errors_with_age": errors,
        "errors_without_age": _errors([each.without_age for each in whole], truths),
        "dating_zones": zones if model.limits else (),
    }
    return LifeModel.model_validate(dict(model) | found)


def _loss(held_out: list[HeldOut], weight: float) -> float:
    total = 0.0
    for each in held_out:
        life = each.view.life
        total += float(censored_loss(*map(torch.tensor, (each.blended(weight), life.shares, life.is_whole))).mean())
    return total


def _errors(outputs: list[Array], truths: list[Array]) -> tuple[Curve, Curve]:
    shares, errors = np.concatenate(outputs), np.concatenate(truths) - np.concatenate(outputs)
    weights = np.concatenate([np.full(len(each), 1 / len(each)) for each in outputs])
    nearness = (np.exp(-0.5 * np.square((shares - knot) / _KNOT_WIDTH)) for knot in _KNOTS)
    low, high = np.transpose([weighted_quantiles(errors, weights * near, INTERVAL) for near in nearness])
    return Curve(at=_KNOTS, values=tuple(low.clip(max=0))), Curve(at=_KNOTS, values=tuple(high.clip(min=0)))


def _dates_better(zone: int, lives: list[HeldOut], weight: float, errors: tuple[Curve, Curve], step_s: float) -> bool:
    """It must win on more lives than chance would give, and on the mean, with an interval that holds.

    Censored lives count too, where a date fell before their last pass. Otherwise a network would win by
    assuming that every life is as short as those that have ended.
    """
    gains, covered = [], []
    for each in lives:
        life, shares = each.view.life, each.blended(weight)
        curve = np.array([visit.curve_days or np.nan for visit in life.visits])
        used = np.isfinite(curve) & (zone_of(shares) == zone) & (life.ages_s > 0)
        if not used.any() or (life.is_whole and life.limits is None):
            continue
        shares, ages_s, step = shares[used], life.ages_s[used], step_s / DAY_S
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
