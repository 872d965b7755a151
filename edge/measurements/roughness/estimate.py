"""The roughness of one pass: band RMS, depth, spectrum, and the signal that the CHI is computed on."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import fft

from railedge.edge.measurements import spectrum
from railedge.edge.measurements.features import rescale
from railedge.edge.measurements.measure import Measurement, Shape, describe_shape
from railedge.edge.measurements.rail_signal import rail_lines
from railedge.edge.measurements.roughness.response import SideResponse
from railedge.edge.measurements.spectrum import BAND_BINS, BANDS_MM, BIN_CENTRES, BIN_EDGES, iso_3095_um2
from railedge.edge.rig import PassLayout
from railedge.firmware_bridge.blocks import Array

DEPTH_WINDOWS_M = (0.15, 0.5, 1.5, 5.0)  # by band
# If the rail gives less than this share of a band's power, the scatter of wheel and noise would be read as rail.
_LEAST_RAIL_SHARE = 0.2
_LEAST_KEPT = 0.05
_ISO_3095_UM2 = iso_3095_um2(BIN_CENTRES)


@dataclass(frozen=True)
class Roughness:
    rms_um: Array  # by band; NaN where the rate, the speed or the calibration cannot support it
    depth_um: Array
    third_octaves_db: Array  # re 1 µm, from 1,000 mm down to 10 mm
    shape: Shape | None  # of the profile weighted by the ISO 3095 curve; None if its band is unsupported
    signature: Array | None  # weighted in the same way, and None with it
    shortest_mm: float


@dataclass(frozen=True)
class Correction:
    """A response, at the speed of one pass."""

    response: SideResponse
    shortest_mm: float
    layout: PassLayout
    speed_mps: float
    speed_spread: float

    @property
    def _um2_per_accel(self) -> Array:
        """By bin: the roughness's power for each unit of the acceleration's."""
        return np.asarray(1 / (self.response.gain(self.speed_mps, self.speed_spread) * self.response.contact))

    def estimate(self, measurement: Measurement, lines: tuple[Array, float] | None) -> Roughness:
        """Without the pass's spectral lines, a random profile of the same spectrum is used, and there is no depth."""
        assert measurement.rail_spectrum is not None
        bins = measurement.rail_spectrum.astype(np.float64)
        side = self.response
        scale = self._um2_per_accel
        total = bins * scale
        rail = total - side.noise(self.speed_mps) * scale - side.wheel / side.contact
        both = np.array((rail, total))
        band_power = _supported(*np.where(BAND_BINS, both[:, None], 0).sum(axis=2))
        thirds = both.reshape(2, -1, 4).sum(axis=2)
        third_power = _supported(*thirds)
        kept = np.maximum(np.fmin(thirds[0] / (thirds[1] + 1e-30), 1), _LEAST_KEPT).repeat(4)  # 1 where unknown
        values, share = lines or _stand_in_lines(bins, self.layout)
        profile = values * self._by_line(scale * kept)
        depth_um = _depths(profile, self.layout, band_power) if lines else np.full(len(BANDS_MM), np.nan)
        in_band = (BIN_CENTRES > 1000 / spectrum.LONGEST_MM) & (1000 / self.shortest_mm > BIN_CENTRES)
        shape = signature = None
        if np.isfinite(total[in_band]).all():
            signal = self._weighted_signal(profile)
            lowest, highest = (self.layout.length_m * 1000 / mm for mm in (spectrum.LONGEST_MM, self.shortest_mm))
            shape = describe_shape(signal / math.sqrt(share), lowest, highest, self.layout.length_m)
        if shape and measurement.spectrum is not None:
            weighted = np.where(in_band, measurement.spectrum * scale / _ISO_3095_UM2, 0)
            signature = rescale(measurement.signature, self.layout.vertical, weighted)
        return Roughness(
            rms_um=np.sqrt(band_power).astype(np.float32),
            depth_um=depth_um.astype(np.float32),
            third_octaves_db=(10 * np.log10(third_power)).astype(np.float32),
            shape=shape,
            signature=signature,
            shortest_mm=self.shortest_mm,
        )

    def channels(self, waveform: Array) -> Array:
        """Every channel, impacts included, weighted as the CHI's signal is, for a network that reads waveforms."""
        lines, _ = rail_lines(waveform, self.layout.length_m / self.layout.points, with_impacts=True)
        return self._weighted_signal(lines * self._by_line(self._um2_per_accel)).astype(np.float32)

    def _weighted_signal(self, lines: Array) -> Array:
        points = self.layout.points
        return fft.irfft(lines * _weighting(points, self.layout.length_m, self.shortest_mm), points)

    def _by_line(self, power_by_bin: Array) -> Array:
        wavenumbers = np.arange(self.layout.points // 2 + 1) / self.layout.length_m
        return np.asarray(np.interp(wavenumbers, BIN_CENTRES, np.sqrt(np.fmax(power_by_bin, 0))).astype(np.float32))


def carry_depth(old: Roughness | None, new: Roughness) -> Roughness:
    """A depth that cannot be measured again keeps its ratio to the RMS."""
    return new if old is None else replace(new, depth_um=old.depth_um * new.rms_um / old.rms_um)


def _supported(rail: Array, total: Array) -> Array:
    return np.where(rail > _LEAST_RAIL_SHARE * total, rail, np.nan)


@lru_cache(maxsize=4)
def _weighting(points: int, length_m: float, shortest_mm: float) -> Array:
    """Long waves are much larger on any rail. Dividing by the ISO curve makes every wavelength count the same."""
    wavenumbers = np.arange(points // 2 + 1) / length_m
    inside = (wavenumbers >= 1000 / spectrum.LONGEST_MM) & (wavenumbers <= 1000 / shortest_mm)
    return (inside / np.sqrt(iso_3095_um2(wavenumbers))).astype(np.float32)


def _depths(profile_lines: Array, layout: PassLayout, band_power: Array) -> Array:
    """The worst moving average of the peak-to-peak depth, which is twice a band's envelope."""
    depths = np.full(len(BANDS_MM), np.nan)
    length_m = layout.length_m
    for number, (short_mm, long_mm) in enumerate(BANDS_MM.values()):
        if not math.isnan(band_power[number]):
            band = profile_lines[round(length_m * 1000 / long_mm) : round(length_m * 1000 / short_mm)]
            count = fft.next_fast_len(2 * len(band) + 2)
            sums = np.abs(fft.ifft(band, count)).cumsum(dtype=np.float64)
            size = min(count, max(1, round(DEPTH_WINDOWS_M[number] / length_m * count)))
            worst = (sums[size:] - sums[:-size]).max(initial=sums[size - 1])
            depths[number] = 4 * worst / size * count / layout.points
    return depths


def _stand_in_lines(bins: Array, layout: PassLayout) -> tuple[Array, float]:
    edges = (np.arange(layout.points // 2 + 2) - 0.5) / layout.length_m
    power = np.diff(np.interp(edges, BIN_EDGES, np.concatenate(([0], np.cumsum(np.nan_to_num(bins))))))
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(len(power)))
    return np.sqrt(power / 2) * layout.points * phases, 1.0
