"""Power by wavelength: the spectrum that the log keeps, its bands, its peak, and the standard curves."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from railedge.firmware_bridge.blocks import Array

BANDS_MM = {"10-30": (10, 30), "30-100": (30, 100), "100-300": (100, 300), "300-1000": (300, 1000)}
LONGEST_MM = 1000.0
SHORTEST_MM = 10.0
# Anti-alias filters roll off above rate / 2.56, so no wave is trusted with fewer samples than this.
SAMPLES_PER_WAVE = 2.56
_TAPER_SHARE = 0.02
_PEAK_STEPS = 2 ** (np.arange(48 * 30) / 48)

# Twelfths of an octave from 1,122 mm down to 8.9 mm, with 300 mm and 30 mm as edges, so that the
# bins add up to whole bands and to third octaves. The edges are in cycles per metre.
KNOTS_PER_DECADE = 40  # of the bins, and of every curve over frequency
BIN_EDGES = 10.0 ** (np.arange(-2, 83) / KNOTS_PER_DECADE)
BIN_EDGES[[23, 63]] = 1000 / 300, 1000 / 30
BIN_CENTRES = np.sqrt(BIN_EDGES[:-1] * BIN_EDGES[1:])
BAND_BINS = np.array([(1000 / long < BIN_CENTRES) & (1000 / short > BIN_CENTRES) for short, long in BANDS_MM.values()])

# Curves in dB by third-octave wavelength, from the CNOSSOS-EU railway tables.
_WAVELENGTHS_MM = (10, 12.5, 16, 20, 25, 31.5, 40, 50, 63, 80, 100, 125, 160, 200, 250, 315, 400)
_ISO_3095_DB = (-8, -7.4, -6.8, -6.2, -5.6, -5, -3.2, -1.1, 0.9, 2.9, 4.9, 7, 9, 11, 13, 15, 17.1)
# The contact filter of a 920 mm wheel under 50 kN.
_CONTACT_DB = (-17.7, -16.8, -12, -8, -5.3, -3.5, -1.3, -1.1, -0.6, -0.3, -0.1, -0.1, 0, 0, 0, 0, 0)


class Peak(NamedTuple):
    cycles: float  # in one pass
    prominence_db: float


@lru_cache(maxsize=8)
def end_taper(points: int, share: float) -> Array:
    """A window that is flat except at each end, so that damage counts the same anywhere in the segment."""
    ramp = np.clip(np.minimum(np.arange(points), np.arange(points)[::-1]) / (share * points), 0, 1)
    return np.square(np.sin(np.pi / 2 * ramp)).astype(np.float32)


def top_speed_kmh(rate_hz: float, wavelength_mm: float) -> float:
    """The highest speed at which this sample rate resolves this wavelength."""
    return 3.6 * (rate_hz / SAMPLES_PER_WAVE) * wavelength_mm / 1000


def power_spectrum(signal: Array) -> Array:
    """Mean square in each line, along the last axis. Line n has n cycles in the pass."""
    points = signal.shape[-1]
    return line_power(fft.rfft(signal * end_taper(points, _TAPER_SHARE)), points, 1 - 1.25 * _TAPER_SHARE)


def line_power(lines: Array, points: int, kept: float = 1.0) -> Array:
    """`kept` is the share of the signal's power that its window left."""
    squares = np.square(lines.real) + np.square(lines.imag)
    return np.asarray(np.multiply(squares, 2 / points**2 / kept, dtype=np.float64))


def bin_power(power: Array, length_m: float, highest_per_m: float) -> Array:
    """Along the last axis: the mean square in each bin, or NaN where the sampling cannot support the bin."""
    bins = power_in_parts(power, BIN_EDGES * length_m).astype(np.float32)
    bins[..., : BIN_EDGES.searchsorted(1.5 / length_m)] = np.nan
    bins[..., max(0, BIN_EDGES.searchsorted(highest_per_m * 1.000001, "right") - 1) :] = np.nan
    return bins


def power_in_parts(power: Array, edges: Array) -> Array:
    """Along the last axis: the power between each number of cycles and the next. A line is spread over its width."""
    place = np.minimum(np.maximum(edges + 0.5, 1), power.shape[-1] - 1e-6)
    line = place.astype(np.intp)
    whole = np.add.reduceat(power[..., : line[-1] + 1], line, axis=-1)[..., :-1] * (line[1:] > line[:-1])
    before_edge = power[..., line] * (place - line)
    return np.asarray(whole + (before_edge[..., 1:] - before_edge[..., :-1]))


def band_rms(bins: Array) -> Array:
    """By band, along the last axis. NaN where any of a band's bins is."""
    return np.asarray(np.sqrt(np.where(BAND_BINS, bins[..., None, :], 0.0).sum(axis=-1, dtype=np.float64)))


def find_peak(power: Array, lowest: float, highest: float) -> Peak | None:
    """The strongest sixth of an octave between two lines, and its height over the two octaves around it."""
    if highest < 2 * lowest:
        return None
    centres = lowest * _PEAK_STEPS[: int(48 * math.log2(highest / lowest)) + 1]
    half_widths = np.maximum(0.06 * centres, 1.0)
    inside = _power_between(power, centres - half_widths, centres + half_widths)
    level = inside * centres / half_widths
    top = int(level.argmax())
    if not level[top] > 0:
        return None
    cycles = float(centres[top])
    for _ in range(2):  # the strongest window has a pure tone at its edge, so it is centred again
        reach = 0.06 * cycles + 1.5
        lines = np.arange(max(1, int(cycles - reach)), min(len(power), int(cycles + reach) + 2))
        cycles = float(lines @ power[lines] / power[lines].sum())
    around = np.sort(level[max(0, top - 48) : top + 49])
    return Peak(cycles, float(10 * np.log10(level[top] / max(around[len(around) // 2], 1e-6 * level[top]))))


def _power_between(power: Array, low: Array, high: Array) -> Array:
    """The power from each low number of cycles to its high one."""
    power = power[: int(high[-1]) + 2]
    centres, below = np.arange(0.5, len(power)), power.cumsum()
    return np.asarray(np.interp(high, centres, below) - np.interp(low, centres, below))


def _power_at(wavenumbers_per_m: Array, table_db: tuple[float, ...]) -> Array:
    log_mm = np.log(1000 / np.maximum(wavenumbers_per_m, 1e-9))
    return 10 ** (np.interp(log_mm, np.log(_WAVELENGTHS_MM), table_db) / 10)


def iso_3095_um2(wavenumbers_per_m: Array) -> Array:
    """The mean square, in a third of an octave, of ISO 3095:2013's smooth test track."""
    return _power_at(wavenumbers_per_m, _ISO_3095_DB)


def contact_filter(wavenumbers_per_m: Array, wheel_load_kn: float, wheel_diameter_m: float) -> Array:
    """The share of the roughness's power that the contact patch passes to the wheel.

    By Hertz's law, the patch grows with the cube root of load times wheel size.
    """
    patch_ratio = (wheel_load_kn / 50 * wheel_diameter_m / 0.92) ** (1 / 3)
    return _power_at(wavenumbers_per_m * patch_ratio, _CONTACT_DB)


ISO_3095_BY_BIN_UM2 = iso_3095_um2(BIN_CENTRES)
