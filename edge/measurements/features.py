"""What the CHI and the life network read of a pass: its 26 features, and its signature.

The features' frequencies are in cycles per point. The signature has a few natural logarithms for each channel,
impacts included: of the RMS in each band, the RMS of all bands, the crest factor and the kurtosis.
"""

import math
from typing import NamedTuple

import numpy as np
import pywt

from railedge.edge.measurements.spectrum import BIN_EDGES, power_in_parts
from railedge.edge.rig import PassLayout
from railedge.firmware_bridge.blocks import Array

_TINY = 1e-30
_WAVELET = pywt.Wavelet("db4")


BANDS = 16
SIGNATURE_SIZE = BANDS + 3
_BINS = slice(2, 2 + 5 * BANDS)  # from 1,000 mm down to 10 mm
_EDGES_PER_M = BIN_EDGES[_BINS.start :: 5]
_FLOOR = 1e-6  # of a channel's power, so that the logarithm of an empty band does not jump about


class Feature(NamedTuple):
    name: str
    gain_power: int  # a gain of g multiplies the feature by g to this power
    is_logged: bool = True  # the CHI takes the logarithm of its size


FEATURES = (
    Feature("maximum", 1),
    Feature("minimum", 1),
    Feature("peak_to_peak", 1),
    Feature("mean", 1, is_logged=False),
    Feature("mean_absolute", 1),
    Feature("rms", 1),
    Feature("standard_deviation", 1),
    Feature("variance", 2),
    Feature("root_amplitude", 1),
    Feature("skewness", 0, is_logged=False),
    Feature("kurtosis", 0),
    Feature("shape_factor", 0),
    Feature("crest_factor", 0),
    Feature("impulse_factor", 0),
    Feature("clearance_factor", 0),
    Feature("mean_spectral_amplitude", 1),
    Feature("spectral_centroid", 0),
    Feature("rms_frequency", 0),
    Feature("spectral_spread", 0),
    Feature("spectral_entropy", 0),
    Feature("wavelet_energy_a4", 2),
    Feature("wavelet_energy_d4", 2),
    Feature("wavelet_energy_d3", 2),
    Feature("wavelet_energy_d2", 2),
    Feature("wavelet_energy_d1", 2),
    Feature("wavelet_entropy", 0),
)
FEATURE_NAMES = tuple(feature.name for feature in FEATURES)


def extract_features(signal: Array, power: Array) -> Array:
    """`power` is the signal's power spectrum, which the caller needs too."""
    values = [*_in_time(signal.astype(np.float64)), *_in_frequency(power), *_in_wavelets(signal)]
    return np.array(values, dtype=np.float32)


def _in_time(signal: Array) -> list[float]:
    count = len(signal)
    high, low, mean = float(signal.max()), float(signal.min()), float(signal.sum()) / count
    size = np.abs(signal)
    mean_absolute = float(size.sum()) / count + _TINY
    root_amplitude = (float(np.sqrt(size).sum()) / count) ** 2 + _TINY
    centred = signal - mean
    squares = centred * centred
    variance = float(squares.sum()) / count + _TINY
    rms, peak = math.sqrt(variance + mean**2), max(high, -low)
    skewness = float(squares @ centred) / count / variance**1.5
    kurtosis = float(squares @ squares) / count / variance**2
    levels = [high, low, high - low, mean, mean_absolute, rms, math.sqrt(variance), variance, root_amplitude]
    ratios = [rms / mean_absolute, peak / rms, peak / mean_absolute, peak / root_amplitude]
    return [*levels, skewness, kurtosis, *ratios]


def _in_frequency(power: Array) -> list[float]:
    frequency = np.arange(len(power)) * (0.5 / (len(power) - 1))
    shares = power / (power.sum() + _TINY)
    centroid, mean_square = float(frequency @ shares), float((frequency * frequency) @ shares)
    spread = math.sqrt(max(mean_square - centroid**2, 0.0))
    return [float(np.sqrt(power).mean()), centroid, math.sqrt(mean_square), spread, _entropy(shares)]


def _in_wavelets(signal: Array) -> list[float]:
    rest = signal
    energies = np.empty(5)
    for level in (4, 3, 2, 1):
        rest, detail = pywt.dwt(rest, _WAVELET, "periodization")
        energies[level] = detail @ detail
    energies[0] = rest @ rest
    energies /= len(signal)
    return [*energies, _entropy(energies / (energies.sum() + _TINY))]


def _entropy(shares: Array) -> float:
    return -float(shares @ np.log(shares + _TINY))


def with_gain(features: Array, gain: float) -> Array:
    """Those of the same signal, that many times as large."""
    return np.asarray(features * gain ** np.array([feature.gain_power for feature in FEATURES], np.float32))


def signature_of(waveform: Array, power: Array, layout: PassLayout) -> Array:
    """Bands are equal in octaves along a line, and in hertz at a fixed site."""
    edges = _EDGES_PER_M * layout.length_m if layout.spacing_mm else np.linspace(0, layout.points / 2, BANDS + 1)
    bands = power_in_parts(power, edges)
    squares = np.square(waveform, dtype=np.float64)
    mean_square = squares.mean(axis=1) + _TINY
    signature = np.empty((len(waveform), SIGNATURE_SIZE), np.float32)
    total = bands.sum(axis=1, keepdims=True) + _TINY
    signature[:, : BANDS + 1] = 0.5 * np.log(np.hstack([bands + _FLOOR * total, total]))
    signature[:, -2] = 0.5 * np.log(squares.max(axis=1) / mean_square + _TINY)
    signature[:, -1] = np.log(np.einsum("ij,ij->i", squares, squares) / layout.points / mean_square**2 + _TINY)
    return signature


def rescale(signature: Array, vertical: list[int], power_by_bin: Array) -> Array:
    """The signature that the pass would have if its vertical channels had this spectrum. A missing band is 0."""
    bands = np.exp(2 * signature[:, :BANDS].astype(np.float64))
    bands *= power_by_bin[_BINS].reshape(BANDS, -1).sum(axis=1) / bands[vertical].mean(axis=0)
    bands = np.hstack([bands, bands.sum(axis=1, keepdims=True)])
    return np.hstack([0.5 * np.log(np.where(bands > 0, bands, 1)), signature[:, -2:]], dtype=np.float32)
