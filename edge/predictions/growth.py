"""When a level will reach its limit, from the segment's own history alone.

Corrugation grows along an S-curve, on top of a background roughness that does not grow. A straight
line through the decibels is late while the background still shows, and early once growth slows. So a
grid of such curves is weighed against the history, each with its level and the scatter integrated out,
and the date is read from all of them together. A flat history is one more candidate. The further a
level is below its limit, the more evidence it takes to rule that out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from railedge.firmware_bridge.blocks import Array

HISTORY_STEPS = 104
_FEWEST_STEPS = 3
_FURTHEST_WEEKS = 260
_DB = 20 / np.log(10)
_SCATTER_DB, _SCATTER_STEPS = 1.0, 2.0  # the prior scatter, and how many steps of evidence it is worth
_EVIDENCE = (0.03, 0.3, 0.3)  # the log Bayes factor that growth needs, as a polynomial in dB below the limit
_MISFIT_DB = 0.2  # no rail follows the curve exactly
_LEAST_HEADROOM = 1.15
# Prior odds. They lean away from growth that slows soon, because a late date costs more than an early one.
_BACKGROUNDS = {0.003: 1, 0.015: 2, 0.04: 3, 0.08: 3, 0.15: 2, 0.3: 1, 0.55: 0.7, 0.8: 0.7}
_SATURATIONS = {0.001: 10, 0.08: 4, 0.16: 2, 0.3: 1, 0.55: 0.4}
# The middle of each ninth of a normal distribution, scaled to unit variance.
_NORMAL = np.array([-1.71, -1.04, -0.63, -0.30, 0, 0.30, 0.63, 1.04, 1.71])


@dataclass(frozen=True)
class _Curves:
    rate: Array  # per step
    background: Array  # its share of today's power
    saturation: Array  # today's corrugation as a share of its final size
    log_prior: Array
    past_db: Array  # steps ago × curve, against today's level


@cache
def _curves(week: float) -> _Curves:
    doublings = np.geomspace(1.5 * min(1, week), 200 * week, 44)
    doubling, background, saturation = (
        a.ravel() for a in np.meshgrid(doublings, list(_BACKGROUNDS), list(_SATURATIONS))
    )
    rate = np.log(2) / doubling
    grown = 1 / (saturation + (1 - saturation) * np.exp((rate * np.arange(HISTORY_STEPS)[:, None]).clip(max=100)))
    past_db = _DB / 2 * np.log(background + (1 - background) * grown**2)
    # Fourteen weeks to double is the one published figure. It is given a wide berth.
    odds = np.exp(-0.5 * np.log(doublings / (14 * week)) ** 2), list(_BACKGROUNDS.values()), list(_SATURATIONS.values())
    prior = np.prod(np.meshgrid(*odds), axis=0).ravel()
    return _Curves(rate, background, saturation, np.log(prior / prior.sum()), past_db.astype(np.float32))


@lru_cache(maxsize=256)
def _moments(week: float, ago: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """Each curve's mean over those steps, and two sums of squares. Bands and segments share their steps."""
    past_db = _curves(week).past_db[list(ago)]
    offsets_db = past_db.mean(axis=0)
    return offsets_db, np.einsum("ij,ij->j", past_db, past_db), len(ago) * offsets_db**2


def steps_to_limit(
    steps: Sequence[int], levels_db: Array, limit_db: float, bias_db: float, week: float = 1.0
) -> Array | None:
    """The 10th, 50th and 90th percentiles from the latest step, or None where no growth is shown.

    `bias_db` is the standard error that all levels share, such as the calibration's. `week` is in steps.
    """
    ago = steps[-1] - np.array(steps)
    ago = ago[ago < HISTORY_STEPS]
    count = len(ago)
    if count < _FEWEST_STEPS:
        return None
    curves = _curves(week)
    offsets_db, past_squares, offset_squares = _moments(week, tuple(ago.tolist()))
    seen_db = levels_db[-count:]
    mean_db = seen_db.sum() / count
    centred_db = (seen_db - mean_db).astype(np.float32)
    flat = float(centred_db @ centred_db) + _SCATTER_STEPS * _SCATTER_DB**2
    squares = flat - 2 * centred_db @ curves.past_db[ago] + past_squares - offset_squares
    freedom = count - 1 + _SCATTER_STEPS
    log_weights = curves.log_prior - freedom / 2 * np.log(np.maximum(squares, 1e-3) / flat)
    best = log_weights.max()
    (likely,) = (log_weights > best - 6).nonzero()
    weights = np.exp(log_weights[likely] - best)
    below_db = limit_db - (mean_db - offsets_db[likely])
    total = weights.sum()
    margin_db = max(0.0, float(below_db @ weights / total))
    needed = (_EVIDENCE[0] * margin_db + _EVIDENCE[1]) * margin_db + _EVIDENCE[2]
    if best + np.log(total) < needed:
        return None
    error_db = np.sqrt(squares[likely].clip(0) / freedom / count + bias_db**2 + _MISFIT_DB**2)
    times = _steps_to_rise(below_db[:, None] + error_db[:, None] * _NORMAL, curves, likely).ravel()
    weights = np.repeat(weights, len(_NORMAL))
    reached = np.isfinite(times)
    if weights[reached].sum() < 0.25 * weights.sum():  # it is levelling off below the limit
        return None
    order = np.argsort(times[reached])
    shares = np.cumsum(weights[reached][order])
    quantiles = np.interp(np.array([0.1, 0.5, 0.9]) * shares[-1], shares, times[reached][order])
    return quantiles if quantiles[1] <= _FURTHEST_WEEKS * week else None


def _steps_to_rise(rise_db: Array, curves: _Curves, chosen: Array) -> Array:
    rate, background, saturation = (each[chosen, None] for each in (curves.rate, curves.background, curves.saturation))
    factor = np.sqrt((np.exp(2 * rise_db.clip(0, 200) / _DB) - background) / (1 - background))
    room = 1 / factor - saturation
    reaches = room > saturation * (_LEAST_HEADROOM - 1)
    return np.where(reaches, np.log((1 - saturation) / np.where(reaches, room, 1)) / rate, np.inf)
