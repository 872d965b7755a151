"""Finding the wheel's own roughness, which repeats once a turn and so stands in a comb of lines."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from railedge.edge.measurements.spectrum import BIN_EDGES, SHORTEST_MM, bin_power
from railedge.firmware_bridge.blocks import Array

_DIAMETERS_M = (0.55, 1.3)
_NOMINAL_TOLERANCE = 0.08
_LEAST_PROMINENCE = 5.5  # standard deviations; the best of some 400 lags of pure noise reaches about 3.5
_OVERSAMPLING = 8


@dataclass(frozen=True)
class Comb:
    circumference_m: float
    power: Array  # in each bin


def find_comb(line_power: Array, length_m: float, nominal_diameter_m: float | None) -> Comb | None:
    """Takes pass × line for one run, with zeros beyond what a pass supports. None for a smooth wheel."""
    low_m, high_m = (np.pi * diameter for diameter in _DIAMETERS_M)
    if nominal_diameter_m:
        low_m, high_m = (np.pi * nominal_diameter_m * (1 + sign * _NOMINAL_TOLERANCE) for sign in (-1, 1))
    if length_m < 4 * high_m:
        return None
    mean = _quiet_mean(line_power)
    usual = ndimage.uniform_filter1d(mean, round(2 * length_m / low_m) | 1)
    whitened = np.where((usual > 0) & (mean > 0), mean / np.maximum(usual, 1e-300) - 1, 0)
    whitened[: round(length_m)] = 0
    count = 2 * (len(mean) - 1) * _OVERSAMPLING
    lags_m, repeats = np.arange(count) * length_m / count, fft.irfft(whitened, count)
    searched = np.flatnonzero((lags_m >= low_m) & (lags_m <= high_m))
    score = repeats[searched] + repeats[2 * searched]
    if score.max() <= _LEAST_PROMINENCE * 1.4826 * np.median(np.abs(score)):
        return None
    circumference_m = float(lags_m[searched[score.argmax()]])
    turns = np.arange(len(mean)) / length_m * circumference_m
    between = np.abs(turns - np.rint(turns)) > 0.25
    # Under each tooth lies as much rail as between the teeth.
    width = round(length_m / circumference_m) | 1
    floor = ndimage.uniform_filter1d(mean * between, width) / ndimage.uniform_filter1d(between * 1.0, width).clip(0.1)
    teeth = bin_power(np.where(between, 0, mean - floor), length_m, min(BIN_EDGES[-1], 1000 / SHORTEST_MM))
    return Comb(circumference_m, teeth.astype(np.float64))


def _quiet_mean(line_power: Array) -> Array:
    """The mean over passes, leaving out of each stretch of lines those that are corrugated there."""
    local = ndimage.uniform_filter1d(line_power, 51, axis=1)
    quiet = local <= 2 * np.median(local, axis=0) + 1e-300
    return np.asarray((line_power * quiet).sum(axis=0) / quiet.sum(axis=0).clip(1))
