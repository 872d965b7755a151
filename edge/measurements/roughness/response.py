"""How one side of a car responds to roughness.

At wavenumber k and speed v, so at frequency f = k v, the power that the sensor reads is

    ((2πf)² |H(f)|)² · contact(k) · rail(k) + noise

once the wheel and the other rail are out of it.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from railedge.edge.measurements.roughness.coupling import Coupling
from railedge.edge.measurements.roughness.stiffness import TrackJudge
from railedge.edge.measurements.roughness.track_model import KNOTS_HZ, rigid_gain
from railedge.edge.measurements.spectrum import BIN_CENTRES, BIN_EDGES, KNOTS_PER_DECADE, contact_filter
from railedge.edge.rig import Rig
from railedge.edge.stored import Record
from railedge.firmware_bridge.blocks import Array

_COMPARING_MPS = 60 / 3.6
_LIKE_DB = 1.5
_SPEED_SHARES = np.linspace(-0.4, 0.4, 5)[:, None]


class SideResponse(Record):
    lowest_hz: PositiveFloat
    gain_db: tuple[float, ...]  # |H|, at KNOTS_PER_DECADE from the lowest frequency up
    is_flat_below: bool  # an axle box follows long waves exactly
    noise_ms2_per_root_hz: NonNegativeFloat
    wheel_diameter_m: PositiveFloat
    wheel_load_kn: PositiveFloat
    # Only for the passes that release 0.1.0 measured, which still hold the wheel: its roughness in each bin.
    wheel_um2: tuple[NonNegativeFloat, ...] = ()

    @model_validator(mode="after")
    def _check_shapes(self) -> "SideResponse":
        if len(self.wheel_um2) not in (0, len(BIN_CENTRES)) or len(self.gain_db) < 2:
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
        return np.array(self.wheel_um2 or [0.0] * len(BIN_CENTRES))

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

    def steady_gain(self, speed_mps: float) -> Array:
        """The same at one speed, with the contact filter."""
        return np.asarray(self.gain(speed_mps, 0.0) * self.contact)

    def power_at_knots(self) -> Array:
        """|H|² at KNOTS_HZ. NaN above the calibrated frequencies."""
        knots, log_power = self._curve
        return 10 ** np.interp(np.log10(KNOTS_HZ), knots, log_power, right=np.nan)

    def noise(self, speed_mps: float) -> Array:
        return noise_in_bins(self.noise_ms2_per_root_hz, speed_mps)

    def is_like(self, other: "SideResponse") -> bool:
        """Whether two calibrations differ by no more than repeats on one car do."""
        gains = [each.gain(_COMPARING_MPS, 0.0).reshape(-1, 4).sum(axis=1) for each in (self, other)]
        apart_db = 10 * np.log10(gains[0] / gains[1])
        # An axle box's scale comes from physics, so a difference in it alone is one of method.
        if self.is_flat_below and other.is_flat_below:
            apart_db -= np.clip(np.nanmean(apart_db), -_LIKE_DB, _LIKE_DB)
        return bool(np.sqrt(np.nanmean(apart_db**2)) <= _LIKE_DB)


class Response(Record):
    """A car under one load on one form of track."""

    rig: Rig
    load: str
    form: str
    sides: dict[str, SideResponse]
    shortest_mm: PositiveFloat  # the CHI's band reaches down to this, which every calibration speed supports
    coupling: Coupling | None = None  # None with sensors on one side only, or from release 0.1.0
    rail_db: tuple[float, ...] = ()  # by bin: the calibration's stretch, over the ISO 3095 curve

    @model_validator(mode="after")
    def _check_shapes(self) -> "Response":
        if len(self.rail_db) not in (0, len(BIN_CENTRES)):
            raise ValueError("a response's curves have the wrong length")
        return self

    @cached_property
    def track_judge(self) -> TrackJudge | None:
        """None for sensors that are not on axle boxes, which the track's model does not describe."""
        if any(self.rig.layout.mounts[channel] != "axle_box" for channel in self.rig.layout.vertical):
            return None
        power = np.mean([side.power_at_knots() for side in self.sides.values()], axis=0)
        return TrackJudge(10 * np.log10(power), np.array(self.rail_db) if self.rail_db else None)

    def is_like(self, other: "Response") -> bool:
        return all(side.is_like(other.sides[name]) for name, side in self.sides.items() if name in other.sides)


def response_for(responses: Sequence[Response], rig: Rig, load: str, form: str, side: str) -> Response | None:
    suited = (each for each in responses if (each.rig.id, each.load, each.form) == (rig.id, load, form))
    return next((each for each in suited if side in each.sides), None)


def noise_in_bins(ms2_per_root_hz: float, speed_mps: float) -> Array:
    return ms2_per_root_hz**2 * np.diff(BIN_EDGES) * speed_mps
