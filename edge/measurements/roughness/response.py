"""How one side of a car responds to roughness.

At wavenumber k and speed v, so at frequency f = k v, the power that the sensor reads is

    ((2πf)² |H(f)|)² · (contact(k) · rail(k) + wheel(k)) + noise
"""

from functools import cached_property

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from railedge.edge.measurements.spectrum import BAND_BINS, BIN_CENTRES, BIN_EDGES, contact_filter, iso_3095_um2
from railedge.edge.rig import Rig
from railedge.edge.stored import Record
from railedge.firmware_bridge.blocks import Array

KNOTS_PER_DECADE = 40
_COMPARING_MPS = 60 / 3.6
_LIKE_DB = 1.5
_SPEED_SHARES = np.linspace(-0.4, 0.4, 5)[:, None]


class SideResponse(Record):
    lowest_hz: PositiveFloat
    gain_db: tuple[float, ...]  # |H|, at KNOTS_PER_DECADE from the lowest frequency up
    is_flat_below: bool  # an axle box follows long waves exactly
    noise_ms2_per_root_hz: NonNegativeFloat
    wheel_um2: tuple[NonNegativeFloat, ...]  # in each bin, as the contact passes it
    wheel_diameter_m: PositiveFloat
    wheel_load_kn: PositiveFloat

    @model_validator(mode="after")
    def _check_shapes(self) -> "SideResponse":
        if len(self.wheel_um2) != len(BIN_CENTRES) or len(self.gain_db) < 2:
            raise ValueError("a response's curves have the wrong length")
        return self

    @cached_property
    def _curve(self) -> tuple[Array, Array]:
        knots = np.log10(self.lowest_hz) + np.arange(len(self.gain_db)) / KNOTS_PER_DECADE
        return knots, np.array(self.gain_db) / 10

    @cached_property
    def contact(self) -> Array:
        return contact_filter(BIN_CENTRES, self.wheel_load_kn, self.wheel_diameter_m)

    @cached_property
    def wheel(self) -> Array:
        return np.array(self.wheel_um2)

    def gain(self, speed_mps: float, speed_spread: float) -> Array:
        """(m/s²)² for each µm², by bin, over the pass's speeds. NaN outside the calibrated frequencies."""
        knots, log_power = self._curve
        frequency_hz = BIN_CENTRES * speed_mps * (1 + speed_spread * _SPEED_SHARES)
        power = 10 ** np.interp(np.log10(frequency_hz), knots, log_power)
        gain = (power * rigid_gain(frequency_hz)).mean(axis=0)
        centres = np.log10(BIN_CENTRES * speed_mps)
        reach = 2 / KNOTS_PER_DECADE
        gain[(centres > knots[-1] + reach) | ((centres < knots[0] - reach) & (not self.is_flat_below))] = np.nan
        return np.asarray(gain)

    def noise(self, speed_mps: float) -> Array:
        return noise_in_bins(self.noise_ms2_per_root_hz, speed_mps)

    def is_like(self, other: "SideResponse") -> bool:
        """Whether two calibrations differ by no more than repeats on one car do."""
        gains = [each.gain(_COMPARING_MPS, 0.0).reshape(-1, 4).sum(axis=1) for each in (self, other)]
        apart_db = 10 * np.log10(gains[0] / gains[1])
        # Against the ISO curve, so that two wheels too smooth to matter count as alike.
        smooth = BAND_BINS[1:3] @ iso_3095_um2(BIN_CENTRES) / 4
        wheels_db = [10 * np.log10(BAND_BINS[1:3] @ each.wheel + smooth) for each in (self, other)]
        gains_agree = np.sqrt(np.nanmean(apart_db**2)) <= _LIKE_DB
        return bool(gains_agree and np.abs(wheels_db[0] - wheels_db[1]).max() <= _LIKE_DB)


class Response(Record):
    """A car under one load on one form of track."""

    rig: Rig
    load: str
    form: str
    sides: dict[str, SideResponse]
    shortest_mm: PositiveFloat  # the CHI's band reaches down to this, which every calibration speed supports

    def is_like(self, other: "Response") -> bool:
        return all(side.is_like(other.sides[name]) for name, side in self.sides.items() if name in other.sides)


def rigid_gain(frequency_hz: Array) -> Array:
    """The gain of a wheel that followed the rail exactly, as plain double integration assumes."""
    return np.square(np.square(2 * np.pi * frequency_hz) * 1e-6)


def noise_in_bins(ms2_per_root_hz: float, speed_mps: float) -> Array:
    return ms2_per_root_hz**2 * np.diff(BIN_EDGES) * speed_mps
