"""A ride whose sensors read the time-domain model."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import signal

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.settings import RAILS
from railedge.train.simulation.dynamics import stepping
from railedge.train.simulation.dynamics.supports import SLEEPER_SPACING_M, Supports
from railedge.train.simulation.dynamics.wheelset import Wheelset
from railedge.train.simulation.ride import Ride

_SETTLING_S = 1.5  # before the first sample, while the load is put on
_SAMPLES_AT_ONCE_S = 120.0
_FILTER_SAMPLES = 24  # to each side
_COASTING_TORQUE = 0.4
_FULL_TORQUE_MPS2 = 0.8


@dataclass(frozen=True)
class Gear:
    force_n: float = 0.0  # of the mesh, at full torque
    teeth: float = 83  # for each turn of the wheel. It is no whole number for a gearbox's first stage


@dataclass(frozen=True)
class DynamicRide(Ride):
    supports: Supports = field(default_factory=lambda: Supports(0))
    gear: Gear = field(default_factory=Gear)

    def __post_init__(self) -> None:
        channels = self.config.sensor.channels
        if any((channel.axis, channel.mount) != ("vertical", "axle_box") for channel in channels):
            raise RailedgeError("the full physics has only vertical sensors on axle boxes. Use --physics quick.")
        if np.ptp(self._axles_m) > 3 or len(self._axles_m) > 2:
            raise RailedgeError("the full physics has one bogie, with two axles up to 3 m apart. Use --physics quick.")

    @property
    def _axles_m(self) -> list[float]:
        """As offsets along the car."""
        with_sensors = sorted({channel.offset_m for channel in self.config.sensor.channels})
        if len(with_sensors) > 1:
            return with_sensors
        return [*with_sensors, with_sensors[0] - Wheelset.random(self.car.seed).wheelbase_m]

    def vibration(self, chainage_m: Array, day: float, seed: int, surfaces_um: list[Array]) -> Array:
        """A long ride is worked out in parts, each with its own run-up, to bound the memory."""
        rate_hz = self.config.sensor.rate_hz
        settling = round(_SETTLING_S * rate_hz)
        padded_m = np.pad(chainage_m, settling, "reflect", reflect_type="odd")
        at_once = round(_SAMPLES_AT_ONCE_S * rate_hz)
        parts = [
            self._boxes(padded_m[start : start + at_once + 2 * settling], day, seed, surfaces_um)[settling:-settling]
            for start in range(0, len(chainage_m), at_once)
        ]
        boxes = np.concatenate(parts)
        channels = self.config.sensor.channels
        return np.column_stack([boxes[:, self._axles_m.index(c.offset_m), RAILS.index(c.rail)] for c in channels])

    def _boxes(self, chainage_m: Array, day: float, seed: int, surfaces_um: list[Array]) -> Array:
        """Sample × axle × side, filtered as a converter does."""
        rate_hz = self.config.sensor.rate_hz
        factor = math.ceil(stepping.LEAST_RATE_HZ / rate_hz)
        sample = np.arange(len(chainage_m) * factor) / factor
        path_m = np.interp(sample, np.arange(len(chainage_m)), chainage_m)
        loaded = np.square(np.sin(np.pi / 2 * np.minimum(sample / (0.5 * _SETTLING_S * rate_hz), 1)))
        roughness_m = np.empty((len(path_m), 2, 2), np.float32)
        for axle, offset_m in enumerate(self._axles_m):
            for side in range(2):
                roughness_m[:, axle, side] = 1e-6 * loaded * self.contact_um(side, offset_m, path_m, seed, surfaces_um)
        # The ring's sleepers are counted from 0, at a place behind the whole ride.
        first = math.floor(path_m.min() / SLEEPER_SPACING_M) - 2 * stepping.RING_SLEEPERS
        last = math.ceil(path_m.max() / SLEEPER_SPACING_M) + 2 * stepping.RING_SLEEPERS
        accel_ms2, _ = stepping.roll(
            stepping.make_ring(),
            stepping.rails_at_rest(),
            self._bogie(),
            self.supports.on_day(day).table(np.arange(first, last)),
            path_m - first * SLEEPER_SPACING_M,
            roughness_m,
            1000 * self.car.load_kn * loaded,
            self._gear_n(path_m, np.interp(sample, np.arange(len(chainage_m)), _torque(chainage_m, rate_hz))),
            1 / (rate_hz * factor),
        )
        anti_alias = signal.firwin(2 * _FILTER_SAMPLES * factor + 1, 0.9 / factor, window=("kaiser", 7.0))
        filtered = signal.upfirdn(anti_alias, accel_ms2, down=factor, axis=0)
        return np.asarray(filtered[_FILTER_SAMPLES : _FILTER_SAMPLES + len(chainage_m)])

    def _bogie(self) -> stepping.Bogie:
        axles_m = self.config.position.facing_sign * np.array(self._axles_m, float)
        # By Hertz's law, the stiffness under 50 kN is 1.5 × constant^⅔ × load^⅓.
        hertz = (self.car.contact_n_per_m / 1.5 / 50e3 ** (1 / 3)) ** 1.5
        return stepping.Bogie.of(Wheelset.random(self.car.seed).modes(), axles_m, hertz)

    def _gear_n(self, path_m: Array, torque: Array) -> Array:
        turns = path_m / (np.pi * self.car.wheel_diameter_m)
        return np.asarray(self.gear.force_n * torque * np.sin(2 * np.pi * self.gear.teeth * turns))


def _torque(chainage_m: Array, rate_hz: float) -> Array:
    """As a share of the most."""
    speed_mps = np.abs(np.gradient(chainage_m)) * rate_hz
    effort = np.minimum(np.abs(np.gradient(speed_mps)) * rate_hz / _FULL_TORQUE_MPS2, 1)
    return np.asarray(_COASTING_TORQUE + (1 - _COASTING_TORQUE) * effort)
