"""The roughness of one pass: band RMS, depth, spectrum, and the signal that the CHI is computed on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce

import numpy as np
from scipy import fft

from railedge.edge.measurements import spectrum
from railedge.edge.measurements.features import rescale
from railedge.edge.measurements.measure import Measurement, Shape, describe_shape
from railedge.edge.measurements.rail_signal import rail_lines
from railedge.edge.measurements.roughness.rail_power import RailPower, rail_power
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.measurements.spectrum import BAND_BINS, BANDS_MM, BIN_CENTRES, BIN_EDGES, ISO_3095_BY_BIN_UM2
from railedge.edge.rig import PassLayout
from railedge.firmware_bridge.blocks import Array

DEPTH_WINDOWS_M = (0.15, 0.5, 1.5, 5.0)  # by band
# If the rail gives less than this share of a band's power, the scatter of the noise would be read as rail.
_LEAST_RAIL_SHARE = 0.2
_LEAST_KEPT = 0.05
_IN_BANDS = BAND_BINS.astype(float)
_THIRDS_OF_BANDS = BAND_BINS.reshape(len(BAND_BINS), -1, 4).sum(axis=2) > 2

_MAIN_BANDS = slice(1, 3)  # a doubt in another band only empties its cells
_SIGMAS = 1.2816  # to each end of an 80% interval
# Standard deviations in dB. The shortest band rests on a tabulated contact filter, and welds stay in the longest.
_CALIBRATION_DB = np.array([2.0, 0.65, 0.6, 1.2])
_ONE_BIN_DB = 1.1  # of the response in one bin, which matters where one holds most of a band
_OTHER_FORM_DB = 1.0
_WITH_WHEEL_DB = 1.5


@dataclass(frozen=True)
class TrackEffect:
    """By third of an octave."""

    applied_db: Array  # what was taken out as the track's
    per_pad_db: Array  # what pads e times as stiff would have added
    is_other_form: bool

    def packed(self) -> Array:
        return np.concatenate((self.applied_db, self.per_pad_db, [self.is_other_form]))

    @classmethod
    def unpacked(cls, values: Array) -> "TrackEffect":
        applied_db, per_pad_db = values[:-1].reshape(2, -1)
        return cls(applied_db, per_pad_db, bool(values[-1]))


@dataclass(frozen=True)
class Roughness:
    rms_um: Array  # by band; NaN where the rate, the speed or the calibration cannot support it, or it is in doubt
    depth_um: Array
    bounds_um: Array  # the low and the high ends of the RMS's 80% interval, each by band
    third_octaves_db: Array  # re 1 µm, from 1,000 mm down to 10 mm
    shape: Shape | None  # of the profile weighted by the ISO 3095 curve; None if its band is unsupported
    signature: Array | None  # weighted in the same way, and None with it
    shortest_mm: float
    doubts: tuple[str, ...] = ()  # words of `quality`
    track: TrackEffect | None = None


@dataclass(frozen=True)
class Correction:
    """A response, for one pass."""

    response: Response
    side: str
    measurement: Measurement
    layout: PassLayout
    speed_mps: float
    speed_spread: float

    @cached_property
    def power(self) -> RailPower:
        measurement = self.measurement
        assert measurement.rail_spectrum is not None
        bins = measurement.rail_spectrum.astype(np.float64)
        return rail_power(bins, measurement.isolated, self.response, self.side, self.speed_mps, self.speed_spread)

    def estimate(self, lines: tuple[Array, float] | None, bins_of_lines: Array | None = None) -> Roughness:
        """Without the pass's spectral lines, a random profile of the same spectrum is used, and there is no depth.

        Lines from a stored waveform still hold the wheel, so they come with their own bins.
        """
        measurement = self.measurement
        assert measurement.rail_spectrum is not None
        shortest_mm = self.response.shortest_mm
        power = self.power
        is_spoilt = reduce(np.logical_or, power.doubts.values(), np.zeros(len(BANDS_MM), bool))
        # What was lowered as foreign is no scatter, so it does not count against the rail's share.
        noise = power.total - np.maximum(power.most, power.rail) if measurement.isolated else power.total - power.rail
        both = np.array((power.rail, power.rail + np.maximum(noise, 0)))
        band_power = _supported(*np.where(BAND_BINS, both[:, None], 0).sum(axis=2))
        bounds_um = _bounds_um(power, band_power, has_wheel=measurement.isolated is None)
        band_power[is_spoilt] = np.nan
        thirds = both.reshape(2, -1, 4).sum(axis=2)
        third_power = np.where(is_spoilt @ _THIRDS_OF_BANDS, np.nan, _supported(*thirds))
        kept = both[1] * np.maximum(np.fmin(thirds[0] / (thirds[1] + 1e-30), 1), _LEAST_KEPT).repeat(4)
        values, share = lines or _stand_in_lines(measurement.rail_spectrum, self.layout)
        in_lines = measurement.rail_spectrum if bins_of_lines is None else bins_of_lines
        profile = values * self._by_line(kept / (in_lines + 1e-30))
        depth_um = _depths(profile, self.layout, band_power) if lines else np.full(len(BANDS_MM), np.nan)
        in_band = (BIN_CENTRES > 1000 / spectrum.LONGEST_MM) & (1000 / shortest_mm > BIN_CENTRES)
        shape = signature = None
        if np.isfinite(power.total[in_band]).all():
            signal = self._weighted_signal(profile)
            lowest, highest = (self.layout.length_m * 1000 / mm for mm in (spectrum.LONGEST_MM, shortest_mm))
            shape = describe_shape(signal / math.sqrt(share), lowest, highest, self.layout.length_m)
        if shape and measurement.spectrum is not None:
            weighted = np.where(in_band, measurement.spectrum * self._scale(with_wheel=False) / ISO_3095_BY_BIN_UM2, 0)
            signature = rescale(measurement.signature, self.layout.vertical, weighted)
        return Roughness(
            rms_um=np.sqrt(band_power).astype(np.float32),
            depth_um=depth_um.astype(np.float32),
            bounds_um=bounds_um.astype(np.float32),
            third_octaves_db=(10 * np.log10(third_power)).astype(np.float32),
            shape=shape,
            signature=signature,
            shortest_mm=shortest_mm,
            doubts=tuple(word for word, bands in power.doubts.items() if bands[_MAIN_BANDS].any()),
            track=_track_effect(power, kept) if power.per_pad_db.any() else None,
        )

    def channels(self, waveform: Array) -> Array:
        """Every channel, impacts included, weighted as the CHI's signal is, for a network that reads waveforms."""
        lines, _ = rail_lines(waveform, self.layout.length_m / self.layout.points, None)
        return self._weighted_signal(lines * self._by_line(self._scale(with_wheel=True))).astype(np.float32)

    def _scale(self, *, with_wheel: bool) -> Array:
        """By bin: µm² of this rail for each (m/s²)² that the box read."""
        bins, isolated = self.measurement.rail_spectrum, self.measurement.isolated
        if isolated is None or bins is None:
            return self.power.scale
        whole = bins + isolated.removed(bins) * with_wheel
        return np.asarray(np.maximum(self.power.rail, 0.05 * self.power.total) / (whole + 1e-30))

    def _weighted_signal(self, lines: Array) -> Array:
        points = self.layout.points
        return fft.irfft(lines * _weighting(points, self.layout.length_m, self.response.shortest_mm), points)

    def _by_line(self, power_by_bin: Array) -> Array:
        return np.asarray(
            np.sqrt(np.fmax(power_by_bin, 0))
            .astype(np.float32)
            .take(_bin_of_each_line(self.layout.points, self.layout.length_m))
        )


@lru_cache(maxsize=4)
def _bin_of_each_line(points: int, length_m: float) -> Array:
    return np.searchsorted(BIN_EDGES[1:-1], np.arange(points // 2 + 1) / length_m)


def _bounds_um(power: RailPower, band_power: Array, *, has_wheel: bool) -> Array:
    least, rail, most = np.fmax((power.least, power.rail, power.most), 0)
    shares = _IN_BANDS * rail / (_IN_BANDS @ rail + 1e-30)[:, None]
    variance = np.square(_CALIBRATION_DB) + np.square(shares @ np.sqrt(power.variance_db2))
    variance += _ONE_BIN_DB**2 * np.square(shares).sum(axis=1)
    variance += _OTHER_FORM_DB**2 * power.is_other_form + _WITH_WHEEL_DB**2 * has_wheel
    foreign_db = 10 * np.log10((np.array([least, most]) @ _IN_BANDS.T + 1e-12) / (_IN_BANDS @ rail + 1e-12))
    reach_db = np.sqrt(_SIGMAS**2 * variance + np.square(foreign_db))
    return np.asarray(np.sqrt(band_power) * 10 ** (reach_db * [[-1], [1]] / 20)).round(3)


def _track_effect(power: RailPower, by_bin: Array) -> TrackEffect:
    weights = np.fmax(by_bin, 0).reshape(-1, 4) + 1e-30
    curves = np.array([power.track_db, power.per_pad_db]).reshape(2, -1, 4)
    applied_db, per_pad_db = ((curves * weights).sum(axis=2) / weights.sum(axis=1)).astype(np.float32)
    return TrackEffect(applied_db, per_pad_db, power.is_other_form)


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
    return (inside / np.sqrt(spectrum.iso_3095_um2(wavenumbers))).astype(np.float32)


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
