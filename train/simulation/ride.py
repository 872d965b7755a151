"""Driving a simulated car over a simulated line, and what its sensors then read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import fft

from railedge.edge.config import Config
from railedge.firmware_bridge.blocks import Array, SampleBlock, Stream
from railedge.firmware_bridge.settings import RAILS, STANDARD_GRAVITY, Rail
from railedge.train.simulation.car import Car
from railedge.train.simulation.track import MARGIN_M, SHORTEST_WAVE_M, SPACING_M, Track, random_roughness

_WANDER_M = 60.0
_BLOCK_SAMPLES = 8192

RUN_UP_M = 10.0
_SWAY, _SWAY_PERIOD_S = 0.03, 17.0
_ACCELERATION_MPS2 = 0.8


@dataclass(frozen=True)
class Ride:
    track: Track
    car: Car
    config: Config
    scatter_db: float = 1.0  # wheels never take quite the same line twice

    def blocks(self, chainage_m: Array, day: float, seed: int, start_s: float | None = None) -> Iterator[SampleBlock]:
        speed_mps = np.abs(np.gradient(chainage_m)) * self.config.sensor.rate_hz
        whole = SampleBlock(
            Stream(counted=True, start_s=start_s, simulated=True),
            0,
            self.acceleration(chainage_m, day, seed),
            self.position_column(chainage_m),
            speed_mps.astype(np.float32) if self.config.position.speed_column else None,
        )
        for start in range(0, len(whole), _BLOCK_SAMPLES):
            yield whole.part(start, start + _BLOCK_SAMPLES)

    def position_column(self, chainage_m: Array) -> Array | None:
        position = self.config.position
        if not position.counts_per_turn or not position.has_tacho:
            return chainage_m.round(4) if position.source == "column" else None
        turns = position.facing_sign * (chainage_m - chainage_m[0]) / (np.pi * self.car.wheel_diameter_m)
        return np.asarray(np.floor(turns * position.counts_per_turn) % 2**position.counter_bits)

    def acceleration(self, chainage_m: Array, day: float, seed: int) -> Array:
        """Sample × channel."""
        rng = np.random.default_rng([seed, 4])
        surfaces_um = [self._surface_um(rail, day, rng) for rail in RAILS]
        vibration = self.vibration(chainage_m, day, seed, surfaces_um)
        gravity = [STANDARD_GRAVITY if channel.axis == "vertical" else 0.0 for channel in self.config.sensor.channels]
        noise = rng.normal(0, self.car.noise_ms2, vibration.T.shape).T
        return np.ascontiguousarray(vibration + gravity + noise, np.float32)

    def vibration(self, chainage_m: Array, day: float, seed: int, surfaces_um: list[Array]) -> Array:
        """By the car's linear response. It is worked out at a higher rate and then filtered, as a converter does."""
        rate_hz = self.config.sensor.rate_hz
        factor = math.ceil(2 * np.abs(np.diff(chainage_m)).max() / SHORTEST_WAVE_M + 0.01)
        count, length = len(chainage_m), fft.next_fast_len(len(chainage_m), real=True)
        path_m = np.interp(np.arange(count * factor) / factor, np.arange(count), chainage_m)
        from_start = np.arange(len(path_m))
        ramp = np.clip(np.minimum(from_start, from_start[::-1]) / (0.1 * rate_hz * factor), 0, 1)
        fade = np.sin(np.pi / 2 * ramp) ** 4
        frequency_hz = fft.rfftfreq(length, 1 / rate_hz)
        anti_alias = np.sin(np.pi / 2 * np.clip((0.5 - frequency_hz / rate_hz) / 0.09, 0, 1)) ** 2
        to_accel = -((2 * np.pi * frequency_hz) ** 2) * anti_alias * 1e-6 / factor
        channels = []
        for channel in self.config.sensor.channels:
            contact_um = self.contact_um(RAILS.index(channel.rail), channel.offset_m, path_m, seed, surfaces_um)
            lines = fft.rfft(contact_um * fade, length * factor)[: len(frequency_hz)]
            accel = fft.irfft(lines * to_accel * self.car.response(frequency_hz, channel.axis, channel.mount), length)
            channels.append(accel[:count])
        return np.column_stack(channels)

    def contact_um(self, side: int, offset_m: float, path_m: Array, seed: int, surfaces_um: list[Array]) -> Array:
        """The roughness of a wheel and of the rail under it, together."""
        facing = self.config.position.facing_sign
        at_m = path_m + facing * offset_m
        rail_um = _sample(surfaces_um[side if facing > 0 else 1 - side], (at_m + MARGIN_M) / SPACING_M)
        return np.asarray(rail_um + self._wheel_um(side, offset_m, at_m + seed % 97))

    def _surface_um(self, rail: Rail, day: float, rng: np.random.Generator) -> Array:
        surface = self.track.surface_um(rail, day)
        knots = np.arange(0, len(surface) + _WANDER_M / SPACING_M, _WANDER_M / SPACING_M)
        # Between knots the interpolation loses a third of the variance, which 1.22 puts back.
        gain_db = np.interp(np.arange(len(surface)), knots, rng.normal(0, 1.22 * self.scatter_db, len(knots)))
        return self._through_contact(surface * (10 ** (gain_db / 20)).astype(np.float32), SPACING_M)

    def _wheel_um(self, side: int, offset_m: float, rolled_m: Array) -> Array:
        rng = np.random.default_rng([self.car.seed, side, round(abs(offset_m) * 1000), offset_m < 0])
        points = 4096
        spacing_m = np.pi * self.car.wheel_diameter_m / points
        tread = self.car.treads[side]
        profile = random_roughness(points, spacing_m, self.car.wheel_roughness_db + tread.wear_db, rng)
        if offset_m == self.config.sensor.channels[0].offset_m:
            profile = profile + tread.defects_um(points, points * spacing_m).astype(np.float32)
        return _sample(self._through_contact(profile, spacing_m), rolled_m / spacing_m)

    def _through_contact(self, profile: Array, spacing_m: float) -> Array:
        wavenumbers = fft.rfftfreq(len(profile), spacing_m)
        gain = self.car.contact_filter(wavenumbers) * (wavenumbers < 1 / SHORTEST_WAVE_M)
        return fft.irfft(fft.rfft(profile) * gain.astype(np.float32), len(profile))


def _sample(periodic: Array, at: Array) -> Array:
    below = np.floor(at).astype(int)
    share = at - below
    below %= len(periodic)  # `take` wraps by subtracting, once for each turn of a wheel
    return np.asarray(periodic[below] * (1 - share) + periodic.take(below + 1, mode="wrap") * share)


def steady_trip(from_m: float, to_m: float, speed_kmh: float, rate_hz: float) -> Array:
    """With a run-up at each end. The speed drifts, as a driver's does."""
    speed_mps, distance_m = speed_kmh / 3.6, abs(to_m - from_m) + 2 * RUN_UP_M
    time_s = np.arange(int(distance_m / speed_mps / (1 - _SWAY) * rate_hz)) / rate_hz
    travelled_m = np.cumsum(speed_mps * (1 + _SWAY * np.sin(2 * np.pi * time_s / _SWAY_PERIOD_S))) / rate_hz
    return from_m + math.copysign(1, to_m - from_m) * (travelled_m[travelled_m < distance_m] - RUN_UP_M)


def stopping_trip(stops_m: Sequence[float], speed_kmh: float, rate_hz: float, dwell_s: float = 10.0) -> Array:
    """From rest to rest between each stop and the next, in either direction."""
    parts = [np.full(round(dwell_s * rate_hz), float(stops_m[0]))]
    for from_m, to_m in pairwise(stops_m):
        top_mps = min(speed_kmh / 3.6, math.sqrt(_ACCELERATION_MPS2 * abs(to_m - from_m)))
        time_s = np.arange(0, abs(to_m - from_m) / top_mps + top_mps / _ACCELERATION_MPS2, 1 / rate_hz)
        travelled = np.cumsum(np.minimum(top_mps, _ACCELERATION_MPS2 * np.minimum(time_s, time_s[::-1])))
        parts += [from_m + (to_m - from_m) * travelled / travelled[-1], np.full(len(parts[0]), float(to_m))]
    return np.concatenate(parts)
