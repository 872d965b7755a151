"""Splitting positioned samples wherever a sensor passes from one segment into another."""

from dataclasses import dataclass

import numpy as np

from railedge.edge.position.samples import Samples
from railedge.firmware_bridge.blocks import runs_of

_EDGE_SAMPLES = 8


@dataclass(frozen=True)
class Crossing:
    """The consecutive samples that lie in one segment."""

    number: int  # the segment starts at number × its length
    samples: Samples  # only both ends, when it is overlong
    overlong: bool
    before: Samples | None
    after: Samples | None

    @property
    def direction(self) -> int:
        return 1 if self.samples.position_m[-1] >= self.samples.position_m[0] else -1

    @property
    def span_m(self) -> float:
        """The distance over its ends and the samples beside them. It is near 0 for a car that stands on a boundary."""
        beside_m = [each.position_m[0] for each in (self.before, self.after) if each is not None]
        ends_m = [self.samples.position_m[0], self.samples.position_m[-1], *beside_m]
        return float(max(ends_m) - min(ends_m))

    def ends(self, low_m: float, high_m: float) -> tuple[int, int]:
        """How many of the segment's ends were reached, and how many were missed by a leap."""
        position_m = self.samples.position_m
        if len(position_m) < 2 * _EDGE_SAMPLES:
            return 0, 0
        entry_m, exit_m = (low_m, high_m) if self.direction > 0 else (high_m, low_m)
        reached = leapt = 0
        for boundary_m, edge_m, neighbour in (
            (entry_m, position_m[:_EDGE_SAMPLES], self.before),
            (exit_m, position_m[: -_EDGE_SAMPLES - 1 : -1], self.after),
        ):
            tolerance_m = 2 * abs(edge_m[-1] - edge_m[0]) / (_EDGE_SAMPLES - 1) + 0.002
            if abs(edge_m[0] - boundary_m) <= tolerance_m:
                reached += 1
            elif neighbour is not None and abs(edge_m[0] - neighbour.position_m[0]) > tolerance_m:
                leapt += 1
        return reached, leapt


class CrossingSplitter:
    def __init__(self, segment_m: float, offset_m: float, longest_samples: int) -> None:
        self._segment_m = segment_m
        self._offset_m = offset_m
        self._longest = longest_samples
        self._number: int | None = None
        self._parts: list[Samples] = []
        self._count = 0
        self._before: Samples | None = None

    def push(self, samples: Samples) -> list[Crossing]:
        if not len(samples):
            return []
        numbers = np.floor((samples.position_m + self._offset_m) / self._segment_m)
        crossings = []
        for start, stop in runs_of(numbers):
            if int(numbers[start]) != self._number:
                crossings += self.finish(after=samples[start : start + 1])
                self._number = int(numbers[start])
            self._keep(samples[start:stop])
        return crossings

    def finish(self, after: Samples | None = None) -> list[Crossing]:
        if self._number is None:
            return []
        samples = Samples.join(self._parts)
        crossing = Crossing(self._number, samples, self._count > self._longest, self._before, after)
        self._number = None
        self._parts = []
        self._count = 0
        if len(samples) > 1:  # a lone sample is a corrupted position
            self._before = samples[-1:]
        return [crossing]

    def _keep(self, samples: Samples) -> None:
        self._parts.append(samples)
        self._count += len(samples)
        if self._count > self._longest:  # a parked car must not fill the memory
            kept = Samples.join(self._parts)
            self._parts = [Samples.join([kept[:_EDGE_SAMPLES], kept[-_EDGE_SAMPLES:]])]
