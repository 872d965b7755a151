"""Finding the wheel's own roughness, which repeats once a turn and so makes a comb of spectral lines."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from railedge.edge.measurements.spectrum import BIN_CENTRES, BIN_EDGES, SHORTEST_MM, bin_power, iso_3095_um2
from railedge.firmware_bridge.blocks import Array

_DIAMETERS_M = (0.55, 1.3)
_NOMINAL_TOLERANCE = 0.08
_LEAST_PROMINENCE = 7.0  # standard deviations; the best of some 400 lags of pure noise reaches about 4
_OVERSAMPLING = 8
_CAUGHT = 0.94  # of a tooth: a 25 m pass spreads 3% of it between the teeth, where it also counts as rail
_LARGEST_LONE, _LARGEST_OVER_USUAL = 4.0, 10.0  # in power: over the ISO 3095 curve, and over its neighbours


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
    usual = ndimage.median_filter(mean, round(2 * length_m / low_m) | 1)
    is_known = (usual > 0) & (mean > 0) & (np.arange(len(mean)) >= length_m)
    if not is_known.any():
        return None
    whitened = np.where(is_known, np.log(np.maximum(mean, 1e-300) / np.maximum(usual, 1e-300)), 0)
    scatter = 1.4826 * np.median(np.abs(whitened[is_known]))
    # Only lines that stand out count, so that a few flats show as well as a wheel that is rough all over.
    whitened = np.maximum(whitened - scatter, 0)
    whitened[is_known] -= whitened[is_known].mean()
    count = 2 * (len(mean) - 1) * _OVERSAMPLING
    lags_m = np.arange(count) * length_m / count
    repeats = fft.irfft(whitened, count)
    searched = np.flatnonzero((lags_m >= low_m) & (lags_m <= high_m))
    score = repeats[searched] + repeats[2 * searched]
    chance = 0.3 * scatter * 2 * np.sqrt(is_known.sum()) / count  # the score's deviation with no wheel
    if score.max() <= _LEAST_PROMINENCE * chance:
        return None
    circumference_m = float(lags_m[searched[score.argmax()]])
    turns = np.arange(len(mean)) / length_m * circumference_m
    between = np.abs(turns - np.rint(turns)) > 0.25
    # Under each tooth lies as much rail as between the teeth.
    width = round(length_m / circumference_m) | 1
    floor = ndimage.uniform_filter1d(mean * between, width) / ndimage.uniform_filter1d(between * 1.0, width).clip(0.1)
    teeth = bin_power(np.where(between, 0, mean - floor), length_m, min(BIN_EDGES[-1], 1000 / SHORTEST_MM))
    return Comb(circumference_m, teeth.astype(np.float64) / _CAUGHT)


def combine_wheel(estimates_um2: list[Array]) -> Array:
    """The mean of the runs, by bin, without what may belong to the rail.

    A single large tone may be corrugation along the whole stretch. If it were assigned to the wheel, it would be
    subtracted everywhere. So it is left to count as rail.
    """
    known = np.isfinite(estimates_um2)
    mean = (np.nan_to_num(estimates_um2).sum(axis=0) / known.sum(axis=0).clip(1)).reshape(-1, 4)
    smooth = iso_3095_um2(BIN_CENTRES).reshape(-1, 4).mean(axis=1)
    # What scatter made negative is taken from the same third of an octave.
    levels = mean.sum(axis=1).clip(0) / smooth
    usual = ndimage.median_filter(levels, 5, mode="nearest")
    levels = np.where(levels > np.maximum(_LARGEST_LONE, _LARGEST_OVER_USUAL * usual), usual, levels)
    positive = mean.clip(0)
    return np.asarray(positive * (levels * smooth / (positive.sum(axis=1) + 1e-30))[:, None]).ravel()


def _quiet_mean(line_power: Array) -> Array:
    """The mean over passes. At each wavelength, the passes that are corrugated there are left out."""
    local = ndimage.uniform_filter1d(line_power, 51, axis=1)
    quiet = local <= 3 * np.percentile(local, 15, axis=0) + 1e-300
    return np.asarray((line_power * quiet).sum(axis=0) / quiet.sum(axis=0).clip(1))
