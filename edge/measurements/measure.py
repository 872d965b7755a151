"""Everything that is measured on one pass. None of it depends on a calibration or a model."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from railedge.edge.measurements import spectrum
from railedge.edge.measurements.features import extract_features, signature_of
from railedge.edge.measurements.rail_signal import rail_lines, sustained_bursts
from railedge.edge.rig import PassLayout
from railedge.firmware_bridge.blocks import Array

_FEWEST_CYCLES = 4.0

# For outliers. The usual 1.5 would cut bursts of real corrugation.
FENCE_IQRS = 3.0


@dataclass(frozen=True)
class Shape:
    """What the CHI needs of a signal, whether of acceleration or of roughness."""

    features: Array
    wavelength_mm: float | None
    prominence_db: float


@dataclass(frozen=True)
class Measurement:
    shape: Shape
    signature: Array
    spectrum: Array | None  # (m/s²)² in each wavelength bin; None with no speed
    rail_spectrum: Array | None  # the same without joints and welds; None at a fixed site


def measure(
    waveform: Array, layout: PassLayout, ground_speed_mps: float | None
) -> tuple[Measurement, tuple[Array, float] | None]:
    """Also gives the rail's spectral lines, which are too many to log, for the roughness."""
    signal = fuse(waveform[layout.vertical])
    power = spectrum.power_spectrum(waveform)
    signature = signature_of(waveform, power, layout)
    if not ground_speed_mps:
        shape = describe_shape(signal, _FEWEST_CYCLES, layout.points / spectrum.SAMPLES_PER_WAVE, None)
        return Measurement(shape, signature, None, None), None
    spacing_m = layout.spacing_mm / 1000 if layout.spacing_mm else ground_speed_mps / layout.rate_hz
    length_m = layout.points * spacing_m
    highest_per_m = min(layout.rate_hz / spectrum.SAMPLES_PER_WAVE / ground_speed_mps, 0.5 / spacing_m)
    bins = spectrum.bin_power(power[layout.vertical].mean(axis=0), length_m, highest_per_m)
    lowest, highest = length_m * 1000 / spectrum.LONGEST_MM, length_m * min(highest_per_m, 1000 / spectrum.SHORTEST_MM)
    if not layout.spacing_mm:
        return Measurement(describe_shape(signal, lowest, highest, length_m), signature, bins, None), None
    lines, share = rail_lines(signal, spacing_m)
    rail_bins = spectrum.bin_power(spectrum.line_power(lines, layout.points, share), length_m, highest_per_m)
    shape = describe_shape(_keep_lines(signal, lowest, highest), lowest, highest, length_m)
    return Measurement(shape, signature, bins, rail_bins), (lines, share)


def describe_shape(signal: Array, lowest: float, highest: float, length_m: float | None) -> Shape:
    """The peak is sought between `lowest` and `highest` cycles in the pass."""
    signal = correct_outliers(signal, sustained_bursts(signal, length_m / len(signal)) if length_m else None)
    power = spectrum.power_spectrum(signal)
    peak = spectrum.find_peak(power, max(lowest, _FEWEST_CYCLES), highest)
    return Shape(
        features=extract_features(signal, power),
        wavelength_mm=1000 * length_m / peak.cycles if peak and length_m else None,
        prominence_db=peak.prominence_db if peak else 0.0,
    )


def _keep_lines(signal: Array, lowest: float, highest: float) -> Array:
    """Removes the sway of the car, and the highest frequencies, where the sensor is not trusted."""
    lines = fft.rfft(signal)
    lines[: int(lowest)] = lines[int(highest) + 1 :] = 0
    return np.asarray(fft.irfft(lines, len(signal)))


def fuse(channels: Array) -> Array:
    """Channel × point, with no offset, to one signal. As in the corrugation paper, the weights are the kurtoses.

    Each channel is scaled to unit spread, so that none dominates by its gain. The level that this
    removes is the very thing being measured, so the channels' geometric mean level is put back.
    """
    if len(channels) == 1:
        return np.asarray(channels[0])
    spread = np.sqrt(np.square(channels).mean(axis=1))
    normalised = channels / spread[:, None]
    kurtosis = np.square(np.square(normalised)).mean(axis=1)
    return np.asarray((kurtosis / kurtosis.sum()) @ normalised * np.exp(np.log(spread).mean()))


def correct_outliers(signal: Array, spared: Array | None = None) -> Array:
    """Points beyond the box plot's fences become the mean of the others, unless they are spared."""
    ordered = np.sort(signal)
    lower, upper = ordered[len(signal) // 4], ordered[3 * len(signal) // 4]
    low, high = lower - FENCE_IQRS * (upper - lower), upper + FENCE_IQRS * (upper - lower)
    if upper == lower or (low <= ordered[0] and ordered[-1] <= high):
        return signal
    inside = (signal >= low) & (signal <= high)
    return np.where(inside if spared is None else inside | spared, signal, signal[inside].mean())
