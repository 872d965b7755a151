"""Passes of a fixed site: each window of a set number of samples."""

import numpy as np

from railedge.edge import quality
from railedge.edge.config import Config
from railedge.edge.passes.rail_pass import Pass, Segment
from railedge.edge.passes.sensor_check import SensorCheck
from railedge.edge.position.samples import Samples
from railedge.firmware_bridge.blocks import Array


def centre_window(accel_ms2: Array) -> Array:
    """Sample × channel to channel × point, without the steady offset."""
    channels = np.ascontiguousarray(accel_ms2.T, dtype=np.float64)
    return np.asarray((channels - channels.mean(axis=1, keepdims=True)).astype(np.float32))


class FixedCutter:
    inferred_lost = 0

    def __init__(self, config: Config) -> None:
        self._config = config
        self._window = config.layout.points
        self._check = SensorCheck(config.sensor.channels, config.sensor.rate_hz, config.sensor.range_g)
        self._parts: list[Samples] = []

    def push(self, samples: Samples) -> list[Pass]:
        passes = []
        while len(samples):
            number = int(samples.index[0]) // self._window
            if self._parts and int(self._parts[0].index[0]) // self._window != number:
                passes += self._close()
            room = (number + 1) * self._window - int(samples.index[0])
            self._parts.append(samples[:room])
            if len(samples) >= room:
                passes += self._close()
            samples = samples[room:]
        return passes

    def finish(self) -> list[Pass]:
        """A window that the feed's end cut short is no pass."""
        return []

    def _close(self) -> list[Pass]:
        samples = Samples.join(self._parts)
        self._parts = []
        config = self._config
        is_whole = len(samples) == self._window and not samples.after_noise[1:].any()
        speed_mps = config.position.speed_kmh / 3.6 if config.position.speed_kmh else samples.reported_speed_mps
        channels = centre_window(samples.accel_ms2)
        passes = []
        found = self._check.faults(np.ascontiguousarray(samples.accel_ms2.T)) if is_whole else None
        for side in config.sides:
            own = [number for number, channel in enumerate(config.sensor.channels) if channel.rail == side]
            faults = tuple(dict.fromkeys(filter(None, (found[at] for at in own)))) if found else (quality.GAP,)
            rail_pass = Pass(
                segment=Segment(config.track.line, side, 0.0, config.track.segment_m),
                side=side,
                first_index=int(samples.index[0]) // self._window * self._window,
                direction=0,
                speed_mps=speed_mps,
                ground_speed_mps=speed_mps or None,
                arrived_ns=samples.last_arrived_ns,
                faults=faults,
                waveform=None if faults else channels[own],
            )
            passes.append(rail_pass)
        return passes
