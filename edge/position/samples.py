"""Samples on their way to a pass, with all that is known of each."""

from dataclasses import dataclass

import numpy as np

from railedge.firmware_bridge.blocks import Array, SampleBlock

# The rows of `Samples.details`. One array keeps slicing and joining cheap for small blocks.
_INDEX, _REPORTED, _ODOMETER, _POSITION, _SPEED, _NOISE, _DOUBT, _ARRIVED = _ROWS = range(8)


@dataclass(frozen=True)
class Samples:
    accel_ms2: Array
    details: Array

    @classmethod
    def of(cls, block: SampleBlock, arrived_ns: int) -> "Samples":
        details = np.zeros((len(_ROWS), len(block)))
        details[_INDEX] = np.arange(block.first_index, block.end_index)
        details[_REPORTED] = 0.0 if block.position is None else block.position
        details[_SPEED] = np.nan if block.speed_mps is None else np.abs(block.speed_mps)
        details[_NOISE, 0] = block.after_noise
        details[_ARRIVED] = arrived_ns
        return cls(block.accel_ms2, details)

    @classmethod
    def join(cls, parts: list["Samples"]) -> "Samples":
        if len(parts) == 1:
            return parts[0]
        accel_ms2 = np.concatenate([part.accel_ms2 for part in parts])
        return cls(accel_ms2, np.concatenate([part.details for part in parts], axis=1))

    def __len__(self) -> int:
        return len(self.accel_ms2)

    def __getitem__(self, part: slice) -> "Samples":
        return Samples(self.accel_ms2[part], self.details[:, part])

    @property
    def index(self) -> Array:
        return self.details[_INDEX, :]

    @property
    def reported(self) -> Array:
        """The chainage or the count as it was sent, which may move in steps."""
        return self.details[_REPORTED, :]

    @property
    def odometer_m(self) -> Array:
        """Smooth distance, without the corrections of position, which would stretch a waveform."""
        return self.details[_ODOMETER, :]

    @property
    def position_m(self) -> Array:
        return self.details[_POSITION, :]

    @property
    def after_noise(self) -> Array:
        return self.details[_NOISE, :] > 0

    @property
    def is_doubtful(self) -> bool:
        return bool(self.details[_DOUBT].any())

    def mark_doubtful(self, is_doubtful: bool) -> None:
        self.details[_DOUBT] = is_doubtful

    @property
    def arrived_ns(self) -> Array:
        return self.details[_ARRIVED, :]

    @property
    def last_arrived_ns(self) -> int:
        return int(self.arrived_ns[-1])

    @property
    def reported_speed_mps(self) -> float | None:
        speed_mps = float(self.details[_SPEED].mean())
        return None if np.isnan(speed_mps) else speed_mps

    @property
    def is_unbroken(self) -> bool:
        return bool(self.index[-1] - self.index[0] == len(self) - 1)
