"""What every decoder and recording delivers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

# No accelerometer reads 10,000 g. A larger number is corruption, and its powers would overflow.
MAX_ACCEL_MS2 = 1e5
MAX_POSITION = 1e12


@dataclass(frozen=True, eq=False)
class Stream:
    """One unbroken numbering of samples. A sender that restarts begins another."""

    counted: bool = False  # the sender numbers its samples, so every loss is known
    start_s: float | None = None  # UTC of sample 0, where the source knows it
    simulated: bool = False
    acquisition: str | None = None  # the name that these samples were first logged under


@dataclass(frozen=True)
class SampleBlock:
    """Consecutive samples. A gap in the numbering between two blocks means that samples were lost."""

    stream: Stream
    first_index: int
    accel_ms2: Array  # float32, sample × channel, in the config's order
    position: Array | None = None  # float64: chainage in metres, or the tachometer's count
    speed_mps: Array | None = None  # float32
    after_noise: bool = False  # unreadable input came just before, so samples may be lost there
    notes: tuple[bytes, ...] = ()  # the bodies of the note frames that came since the block before

    def __len__(self) -> int:
        return len(self.accel_ms2)

    @property
    def end_index(self) -> int:
        return self.first_index + len(self)

    def part(self, start: int, stop: int) -> "SampleBlock":
        return SampleBlock(
            self.stream,
            self.first_index + start,
            self.accel_ms2[start:stop],
            None if self.position is None else self.position[start:stop],
            None if self.speed_mps is None else self.speed_mps[start:stop],
            self.after_noise and start == 0,
            self.notes if start == 0 else (),
        )


def wrapped(steps: Array, counter_bits: int) -> Array:
    """The true steps of a counter that wraps around. Each is taken to be under half of its range."""
    half = 2.0 ** (counter_bits - 1)
    return np.asarray((steps + half) % (2 * half) - half)


def runs_of(values: Array) -> Iterator[tuple[int, int]]:
    """The start and the stop of each run of equal values."""
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    return pairwise([0, *changes.tolist(), len(values)])
