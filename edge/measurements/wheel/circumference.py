"""A wheel's circumference, as the distance after which the vibration repeats."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from scipy import fft, ndimage

from railedge.edge.measurements.spectrum import end_taper
from railedge.firmware_bridge.blocks import Array

SMALLEST_M = np.pi * 0.55
LARGEST_M = np.pi * 1.3

_STEP_M = 0.0016
_CANDIDATES_M = np.arange(SMALLEST_M, LARGEST_M, _STEP_M)
_TURNS = np.arange(1, 4)[:, None]
_SHORTEST_WAVE_M = 0.025
_LAG_STEP_M = 0.005
_LAGS = np.arange(int(3 * LARGEST_M / _LAG_STEP_M) + 4)
_LEAST_SCORE = 4.5  # standard deviations. The best of some 200 independent distances reaches about 3 by chance
_SHARE_AT_HALF = 0.8
_TAPER_SHARE = 0.04

# A position that is not quite even makes a turn seem longer or shorter, by one of these shares.
_SLIPS = np.arange(-100, 101) * 0.0005
_SHORTEST_ALIGNED_M = 0.045
_SLIP_LAG_STEP_M = 0.01
_LONGEST_ALIGNED_M = 0.4
_CAUTION = 3.0
_EVENED_POINTS = 60
_CHANCE = 0.05  # the standard deviation of a correlation over one stretch
_PRICE_OF_SLIP, _PRICE_OF_CHANGE = 1.0, 2.0  # in those: what a slip must gain, and one that changes along the stretch


@dataclass(frozen=True)
class Repeats:
    """What a stretch shows of its wheel. Every wavelength counts alike, so that corrugation does not pass for one."""

    alike: Array  # how like itself it is at each distance, in standard deviations of chance
    whitened: Array  # its signal, with a point every _SLIP_LAG_STEP_M


def find_repeats(signal: Array, spacing_m: float, highest_per_m: float) -> Repeats:
    length_m = len(signal) * spacing_m
    lines = fft.rfft(signal * end_taper(len(signal), _TAPER_SHARE))
    lines = lines[: int(length_m * min(highest_per_m, 1 / _SHORTEST_WAVE_M))]
    power = np.square(lines.real) + np.square(lines.imag) + np.float32(1e-20)
    width = round(3 * length_m / SMALLEST_M) | 1
    around = np.maximum(ndimage.uniform_filter1d(power, width), power / width)
    level = np.log(power + 0.3 * around)
    level -= ndimage.uniform_filter1d(level, width)
    lines /= np.sqrt(around)
    level[: int(length_m)] = lines[: int(length_m)] = 0
    count = round(length_m / _LAG_STEP_M)
    alike = fft.irfft(level, count) * (count / np.sqrt(2 * level @ level + 1e-20))
    aligned = lines[: int(length_m / _SHORTEST_ALIGNED_M)]
    # Each octave counts alike here. Short waves would outnumber the others, and they may be aliased.
    aligned /= np.sqrt(np.maximum(np.arange(len(aligned), dtype=np.float32), length_m / _LONGEST_ALIGNED_M))
    whitened = fft.irfft(aligned, round(length_m / _SLIP_LAG_STEP_M))
    # A weld must count no more than the rail beside it.
    whitened /= np.sqrt(np.abs(ndimage.uniform_filter1d(np.square(whitened), _EVENED_POINTS)) + 1e-20)
    return Repeats(alike.take(_LAGS, mode="wrap"), whitened / np.sqrt(whitened @ whitened + 1e-20))


def find_circumference_m(alike: Array) -> float | None:
    """The bogie's other wheel echoes the rail after one wheelbase. Only a wheel repeats again and again."""
    by_turns = np.interp(_TURNS * _CANDIDATES_M / _LAG_STEP_M, _LAGS, alike)
    later = by_turns[1] + by_turns[2]
    score = (np.minimum(by_turns[0], 2 * later) + later) / np.sqrt(len(_TURNS))
    if score.max() < _LEAST_SCORE:
        return None
    found_m = _CANDIDATES_M[score.argmax()]
    if np.interp(found_m / 2, _CANDIDATES_M, score, left=0) > _SHARE_AT_HALF * score.max():
        found_m /= 2
    near_m = found_m + np.linspace(-1.5, 1.5, 25) * _STEP_M
    finely = ndimage.map_coordinates(alike, [_TURNS * near_m / _LAG_STEP_M], prefilter=False)
    return float(near_m[finely.sum(axis=0).argmax()])


def even_turns_m(length_m: float, circumference_m: float) -> Array:
    return np.full(int(length_m / circumference_m) + 3, circumference_m)


def turn_lengths_m(repeats: Repeats, circumference_m: float, *, is_exact: bool) -> Array:
    """By the chainage, which may be out by a percent or two within one stretch. They reach beyond its end.

    `is_exact` says that it has been right so far, so that it takes more to doubt it.
    """
    signal = repeats.whitened
    turn = circumference_m / _SLIP_LAG_STEP_M
    lengths_m = even_turns_m(len(signal) * _SLIP_LAG_STEP_M, circumference_m)
    caution = _CAUTION if is_exact else 1.0
    steady = _steady_slip(signal, turn, caution * _PRICE_OF_SLIP)
    by_turn = _alike_by_turn(signal, turn)
    bar = by_turn[:, steady].sum() + caution * _PRICE_OF_CHANGE
    if by_turn.max(axis=1).sum() > bar:
        paths = np.clip(steady + _paths(len(by_turn)), 0, len(_SLIPS) - 1)
        scores = by_turn[np.arange(len(by_turn)), paths].sum(axis=1)
        if scores.max() > bar:
            slips = _SLIPS[paths[scores.argmax()]]
            return np.asarray(lengths_m * (1 + np.pad(slips, (0, len(lengths_m) - len(slips)), "edge")))
    return np.asarray(lengths_m * (1 + _SLIPS[steady]))


def _steady_slip(signal: Array, turn: float, price: float) -> int:
    """Its place in `_SLIPS`. Turns that lie far apart show it the most finely."""
    lines = fft.rfft(signal)
    alike = fft.irfft(lines * lines.conj(), 2 * len(signal)) * 2
    lags = np.rint(np.arange(1, 5)[:, None] * (2 * turn * (1 + _SLIPS))).astype(int)
    scores = alike.take(lags, mode="wrap").sum(axis=0) / (2 * _CHANCE)
    scores[len(_SLIPS) // 2] += price
    return int(scores.argmax())


def _alike_by_turn(signal: Array, turn: float) -> Array:
    """Turn × slip: how like the next turn it is, in standard deviations of chance over the stretch."""
    size = round(turn)
    reach = int(_SLIPS[-1] * turn) + 4
    starts = range(0, len(signal) - size - reach - size // 2, size)
    by_lag = np.empty((len(starts), 2 * reach + 1), np.float32)
    for step, start in enumerate(starts):
        later = signal[start + size - reach : start + 2 * size + reach]
        by_lag[step] = np.correlate(later, signal[start : start + len(later) - 2 * reach])
    return np.asarray(by_lag @ _between_lags(turn, reach) / _CHANCE)


@lru_cache(maxsize=16)
def _between_lags(turn: float, reach: int) -> Array:
    """Lag × slip: the weights that interpolate between whole lags."""
    apart = (round(turn) + np.arange(-reach, reach + 1))[:, None] - turn * (1 + _SLIPS)
    return np.asarray((np.sinc(apart) * np.sinc(np.clip(apart / 4, -1, 1))).astype(np.float32))


@lru_cache(maxsize=16)
def _paths(steps: int) -> Array:
    """Parabolas, as path × step of moves along `_SLIPS`."""
    along = np.linspace(-1, 1, steps)
    terms = np.array(list(product(range(-12, 13, 2), range(-36, 37, 3), range(-24, 25, 4))))
    return np.asarray(np.rint(terms @ np.array([np.ones(steps), along, along**2 - 1 / 3])).astype(int))
