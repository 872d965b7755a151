"""Everything that is measured on one pass. None of it depends on a calibration or a model."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from railedge.edge.measurements import spectrum
from railedge.edge.measurements.features import extract_features, signature_of
from railedge.edge.measurements.isolated import Isolated
from railedge.edge.measurements.rail_signal import sustained_bursts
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
    spectrum: Array | None  # (m/s²)² in each wavelength bin, without the wheel; None with no speed
    rail_spectrum: Array | None = None  # the same without the wheel, joints and welds; None at a fixed site
    isolated: Isolated | None = None  # None there too, and from release 0.1.0, which left the wheel in

    @property
    def wheel_gain(self) -> float | None:
        return self.isolated.wheel_gain if self.isolated else None


def measure_at_fixed_site(waveform: Array, layout: PassLayout, ground_speed_mps: float | None) -> Measurement:
    signal = fuse(waveform[layout.vertical])
    power = spectrum.power_spectrum(waveform)
    signature = signature_of(waveform, power, layout)
    if not ground_speed_mps:
        shape = describe_shape(signal, _FEWEST_CYCLES, layout.points / spectrum.SAMPLES_PER_WAVE, None)
        return Measurement(shape, signature, None)
    spacing_m = ground_speed_mps / layout.rate_hz
    length_m = layout.points * spacing_m
    highest_per_m = resolved_per_m(layout, ground_speed_mps, spacing_m)
    bins = spectrum.bin_power(power[layout.vertical].mean(axis=0), length_m, highest_per_m)
    return Measurement(describe_shape(signal, *_trusted_lines(length_m, highest_per_m), length_m), signature, bins)


def shape_along_line(lines: Array, layout: PassLayout, highest_per_m: float) -> Shape:
    """Without the sway of the car, and the highest frequencies, where the sensor is not trusted."""
    lowest, highest = _trusted_lines(layout.length_m, highest_per_m)
    kept = lines[: int(highest) + 1].copy()
    kept[: int(lowest)] = 0
    return describe_shape(fft.irfft(kept, layout.points), lowest, highest, layout.length_m)


def _trusted_lines(length_m: float, highest_per_m: float) -> tuple[float, float]:
    return length_m * 1000 / spectrum.LONGEST_MM, length_m * min(highest_per_m, 1000 / spectrum.SHORTEST_MM)


def resolved_per_m(layout: PassLayout, speed_mps: float, spacing_m: float) -> float:
    """The highest wavenumber that the samples and the points both hold."""
    return min(layout.rate_hz / spectrum.SAMPLES_PER_WAVE / speed_mps, 0.5 / spacing_m)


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
