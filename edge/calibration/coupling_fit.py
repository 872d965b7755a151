"""Finding how the axle couples its two boxes, from the calibration runs.

The two rails are rough independently, so the sum and the difference of the boxes are shaken equally hard. The ratio of
their powers is then the size of the coupling. Its phase follows from that size, for most wheelsets. It also shows
wherever one rail is much louder than the other, as at a weld, and there the measured phase outweighs the theory.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from railedge.edge.measurements.roughness.coupling import Coupling
from railedge.edge.measurements.spectrum import KNOTS_PER_DECADE, SAMPLES_PER_WAVE, SHORTEST_MM
from railedge.firmware_bridge.blocks import Array

_LONG_WINDOW_M = 12.0
_SHORT_WINDOW_M = 2.0
_AROUND = 37  # short windows, which is 25 m
_LOUDEST = 30.0
_LOWEST_HZ = 20.0
_LONGEST_M = 0.5  # longer waves are the track's geometry, which both rails share
_ROUNDS = 3
_NEAR_KNOTS, _RESONANCE_DB = 21, 6.0
_TRUST_IN_THEORY = 1.5
_FOR_BLUR = 1.15  # the knots round off the sharpest peaks


class Crossing(NamedTuple):
    """Both boxes over one segment, without their wheels, in order of time."""

    left: Array
    right: Array
    speed_mps: float


def fit_coupling(crossings: Sequence[Crossing], spacing_m: float, rate_hz: float) -> Coupling:
    fastest_mps = max(each.speed_mps for each in crossings)
    highest_hz = min(rate_hz / SAMPLES_PER_WAVE, fastest_mps / max(SHORTEST_MM / 1000, 3 * spacing_m))
    knots = int(KNOTS_PER_DECADE * np.log10(highest_hz / _LOWEST_HZ)) + 1
    knots_hz = _LOWEST_HZ * 10 ** (np.arange(knots) / KNOTS_PER_DECADE)
    long, short = (
        np.concatenate([_by_window(each, spacing_m, window_m, knots_hz) for each in crossings], axis=1)
        for window_m in (_LONG_WINDOW_M, _SHORT_WINDOW_M)
    )
    ratio_db = _ratio_db(long[0].real, long[1].real)
    expected = np.exp(1j * _least_phase(ratio_db))
    shown = _shown_by_welds(np.sqrt(short[0].real * short[1].real), short[2], expected)
    # Chance must not turn a phase round, since that swaps the rails. So neighbours must agree, near a resonance.
    beyond_theory = np.convolve(shown * expected.conj(), np.ones(3) / 3, "same")
    swing_db = ndimage.maximum_filter1d(ratio_db, _NEAR_KNOTS) - ndimage.minimum_filter1d(ratio_db, _NEAR_KNOTS)
    weight = np.maximum(np.abs(beyond_theory) - 1, 0) * (swing_db > _RESONANCE_DB)
    phase_rad = np.angle(expected * (_TRUST_IN_THEORY + weight * beyond_theory))
    return Coupling(lowest_hz=_LOWEST_HZ, ratio_db=tuple(ratio_db.round(2)), phase_rad=tuple(phase_rad.round(3)))


def _ratio_db(of_sum: Array, of_difference: Array) -> Array:
    is_known = of_sum * of_difference > 0
    ratios_db = 10 * np.log10(np.where(is_known, of_sum, 1) / np.where(is_known, of_difference, 1))
    has_any = is_known.any(axis=0)
    means_db = ratios_db.sum(axis=0)[has_any] / is_known.sum(axis=0)[has_any]
    return np.asarray(np.interp(np.arange(of_sum.shape[1]), np.flatnonzero(has_any), means_db))


def _least_phase(ratio_db: Array) -> Array:
    """By Bode's relation: the slope of the size, weighted toward the nearest frequencies."""
    step = np.log(10) / KNOTS_PER_DECADE
    apart = np.abs(np.arange(len(ratio_db))[:, None] - np.arange(len(ratio_db) - 1) - 0.5) * step
    return np.asarray(-np.log(np.tanh(apart / 2)) @ np.diff(ratio_db * np.log(10) / 20) / np.pi * _FOR_BLUR)


def _shown_by_welds(level: Array, cross: Array, expected: Array) -> Array:
    """Takes window × knot. Gives each knot's phase, with a size of about 1 where it is only chance.

    One rail may be the rougher at some wavelengths and the other at others, all along. So only what is local counts.
    """
    usual = ndimage.uniform_filter1d(ndimage.median_filter(level, (_AROUND, 1)), _AROUND, axis=0)
    events = cross / np.where(level > 0, usual + np.abs(cross) / _LOUDEST, np.inf)
    events = (events - ndimage.uniform_filter1d(events, _AROUND, axis=0)) * (level > 0)
    phasors = expected
    for _ in range(_ROUNDS):
        agreement = (events * np.exp(-1j * np.angle(phasors))).real
        # A knot is left out of its own weights, or noise would agree with itself.
        others = agreement.sum(axis=1, keepdims=True) - 5 * ndimage.uniform_filter1d(agreement, 5, mode="constant")
        weighted = others * np.abs(others) * events
        phasors = weighted.sum(axis=0) / np.sqrt(np.square(np.abs(weighted)).sum(axis=0) + 1e-30)
    return phasors


def _by_window(crossing: Crossing, spacing_m: float, window_m: float, knots_hz: Array) -> Array:
    """The power of the sum, that of the difference, and their cross power: each window × knot, and 0 if unknown."""
    points = round(window_m / spacing_m)
    count = fft.next_fast_len(round(_LONG_WINDOW_M / spacing_m), real=True)
    signals = np.array([crossing.left + crossing.right, crossing.left - crossing.right])
    windows = sliding_window_view(signals, points, axis=1)[:, :: points // 3]
    of_sum, of_difference = fft.rfft(windows * np.hanning(points), count)
    wavenumbers = fft.rfftfreq(count, spacing_m)
    knot = KNOTS_PER_DECADE * np.log10(np.maximum(wavenumbers, 1e-9) * crossing.speed_mps / knots_hz[0])
    is_usable = (wavenumbers > 1 / _LONGEST_M) & (wavenumbers < 1 / (3 * spacing_m))
    members = np.rint(knot)[:, None] == np.arange(len(knots_hz))
    products = np.array([np.abs(of_sum) ** 2, np.abs(of_difference) ** 2, of_sum * of_difference.conj()])
    return np.asarray(products[..., is_usable] @ members[is_usable].astype(complex))
