"""Everything that is measured on one pass. None of it depends on a baseline or a model."""

from dataclasses import dataclass

from scipy import fft

from railedge.edge.measurements import spectrum
from railedge.edge.measurements.features import extract_features
from railedge.edge.measurements.fusion import correct_outliers, fuse
from railedge.edge.passes.layout import PassLayout
from railedge.firmware_bridge.blocks import Array

_FEWEST_CYCLES = 4.0


@dataclass(frozen=True)
class Measurement:
    features: Array
    spectrum: Array | None  # (m/s²)² in each wavelength bin, impacts included; None with no speed
    wavelength_mm: float | None
    prominence_db: float


def measure(waveform: Array, layout: PassLayout, ground_speed_mps: float | None) -> Measurement:
    vertical = waveform[layout.vertical]
    signal = fuse(vertical)
    lowest, highest = _FEWEST_CYCLES, layout.points / spectrum.SAMPLES_PER_WAVE
    length_m = bins = None
    if ground_speed_mps:
        spacing_m = layout.spacing_mm / 1000 if layout.spacing_mm else ground_speed_mps / layout.rate_hz
        length_m = layout.points * spacing_m
        highest_per_m = min(layout.rate_hz / spectrum.SAMPLES_PER_WAVE / ground_speed_mps, 0.5 / spacing_m)
        bins = spectrum.bin_power(spectrum.power_spectrum(vertical).mean(axis=0), length_m, highest_per_m)
        lowest = max(lowest, length_m * 1000 / spectrum.LONGEST_MM)
        highest = length_m * min(highest_per_m, 1000 / spectrum.SHORTEST_MM)
        if layout.spacing_mm:
            signal = _keep_lines(signal, lowest, highest)
    signal = correct_outliers(signal)
    power = spectrum.power_spectrum(signal)
    peak = spectrum.find_peak(power, lowest, highest)
    return Measurement(
        features=extract_features(signal, power),
        spectrum=bins,
        wavelength_mm=1000 * length_m / peak.cycles if peak and length_m else None,
        prominence_db=peak.prominence_db if peak else 0.0,
    )


def _keep_lines(signal: Array, lowest: float, highest: float) -> Array:
    """Drops the sway of the car, and the sensor's untrusted top end."""
    lines = fft.rfft(signal)
    lines[: int(lowest)] = lines[int(highest) + 1 :] = 0
    return fft.irfft(lines, len(signal))
