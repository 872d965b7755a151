"""A short line that wears from visit to visit, in the shape of this car's feed. It is only for timing."""

from dataclasses import dataclass

import numpy as np

from railedge.edge.config import Config
from railedge.edge.measurements.spectrum import BANDS_MM, SAMPLES_PER_WAVE
from railedge.firmware_bridge.blocks import SampleBlock, Stream

SEGMENTS = 4
_GROWTH = 8.0  # of the wave, over all the visits
_JOINT_SAMPLES = 12


@dataclass(frozen=True)
class MadeUpLine:
    config: Config
    speed_mps: float
    visits: int

    @property
    def is_fixed(self) -> bool:
        return self.config.position.source == "fixed"

    @property
    def passes_a_visit(self) -> int:
        return len(self.config.sides) * (1 if self.is_fixed else SEGMENTS)

    @property
    def start_m(self) -> float:
        return -1.0 - max(abs(channel.offset_m) for channel in self.config.sensor.channels)

    @property
    def band(self) -> str:
        """The shortest band that the sampling resolves. The line's corrugation is put in it."""
        spacing_mm = self.config.track.spacing_mm
        shortest_mm = max(1000 * self.speed_mps * SAMPLES_PER_WAVE / self.config.sensor.rate_hz, 2 * spacing_mm, 30)
        return next((band for band, (short_mm, _) in BANDS_MM.items() if short_mm >= shortest_mm), "300-1000")

    def visit(self, number: int) -> SampleBlock:
        config = self.config
        rng = np.random.default_rng(number)
        step_m, length_m = self.speed_mps / config.sensor.rate_hz, SEGMENTS * config.track.segment_m
        count = config.layout.points if self.is_fixed else round((length_m - 2 * self.start_m) / step_m)
        along_m = self.start_m + np.arange(count) * step_m
        wave = np.sin(2 * np.pi * along_m / (2 * BANDS_MM[self.band][0] / 1000)) * _GROWTH ** (number / self.visits)
        noise = rng.normal(0, 1, (count + 2, len(config.sensor.channels)))
        accel = noise[2:] + noise[1:-1] + noise[:-2] + 2 * wave[:, None]
        accel[count // 3 :][:_JOINT_SAMPLES] *= 10  # one pass in four has a joint, which takes longer
        accel *= min(1.0, 0.5 * 9.8 * (config.sensor.range_g or 16) / np.abs(accel).max())
        position = None
        if config.position.has_tacho:
            counts = np.floor((along_m - self.start_m) / config.position.m_per_count())
            position = counts % 2**config.position.counter_bits
        elif not self.is_fixed:
            position = along_m.round(4)
        speed = np.full(count, self.speed_mps, np.float32) if config.position.speed_column else None
        return SampleBlock(Stream(counted=True), 0, accel.round(3).astype(np.float32), position, speed)
