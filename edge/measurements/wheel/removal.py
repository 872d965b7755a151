"""Taking one wheel out of one sensor's passes, whatever their length.

A wheel is judged on stretches of about 25 m. A longer pass is split, and a shorter one is joined to its neighbours.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from railedge.edge.measurements.spectrum import SAMPLES_PER_WAVE
from railedge.edge.measurements.wheel.tracker import SHORTEST_STRETCH_M, STRETCH_M, Stretch, WheelTracker
from railedge.edge.passes.rail_pass import Pass
from railedge.edge.rig import PassLayout
from railedge.firmware_bridge.blocks import Array

_ROUGH_OVER_FLOOR = 150.0  # summed over the orders to 100 mm. The rail's own sum is about 250


class _Part(NamedTuple):
    """One of a pass's stretches."""

    stretch: Stretch
    own: slice  # where the pass lies in it


class WheelRemoval:
    def __init__(self, layout: PassLayout, channel: int) -> None:
        self._layout = layout
        self._channel = channel
        self._parts = max(1, round(layout.length_m / STRETCH_M))
        self._joined = 1 if layout.length_m >= SHORTEST_STRETCH_M else round(STRETCH_M / layout.length_m + 0.25)
        self._before: deque[Pass] = deque(maxlen=self._joined - 1)
        self.tracker = WheelTracker(layout.length_m / layout.points, layout.length_m / self._parts)

    @property
    def has_rough_wheel(self) -> bool:
        wheel = self.tracker.wheel
        return wheel is not None and wheel.over_floor[3:30].sum() > _ROUGH_OVER_FLOOR

    def take(self, passes: Sequence[Pass]) -> list[Array | None]:
        """The wheel's part of each, in order of chainage. None where too little rail lies around it to tell."""
        known = [*self._before, *passes]
        parts = [
            (owner, part)
            for owner in range(len(passes))
            for part in self._parts_of(known, len(known) - len(passes) + owner)
        ]
        self._before.extend(passes)
        pieces: list[list[Array]] = [[] for _ in passes]
        wheels = self.tracker.take([part.stretch for _, part in parts])
        for (owner, part), wheel in zip(parts, wheels, strict=True):
            pieces[owner].append((np.zeros_like(part.stretch.signal) if wheel is None else wheel)[part.own])
        return [
            np.concatenate(own)[:: each.direction] if own else None for own, each in zip(pieces, passes, strict=True)
        ]

    def _parts_of(self, known: list[Pass], place: int) -> list[_Part]:
        first = last = place
        while last - first + 1 < self._joined and first > 0 and _follows(known[first], known[first - 1]):
            first -= 1
        while last - first + 1 < self._joined and last + 1 < len(known) and _follows(known[last + 1], known[last]):
            last += 1
        if (last - first + 1) * self._layout.length_m < SHORTEST_STRETCH_M:
            return []
        signal = np.concatenate([self._in_time(each) for each in known[first : last + 1]])
        speed_mps = known[place].ground_speed_mps
        assert speed_mps
        highest_per_m = min(self._layout.rate_hz / speed_mps, self._layout.points / self._layout.length_m)
        start = (place - first) * self._layout.points
        own = slice(start, start + self._layout.points)
        stretches = np.array_split(signal, self._parts) if self._parts > 1 else [signal]
        return [_Part(Stretch(each, speed_mps, highest_per_m / SAMPLES_PER_WAVE), own) for each in stretches]

    def _in_time(self, rail_pass: Pass) -> Array:
        assert rail_pass.waveform is not None
        return rail_pass.waveform[self._channel, :: rail_pass.direction]


def _follows(later: Pass, earlier: Pass) -> bool:
    low, high = (earlier.segment, later.segment)[:: later.direction]
    return later.direction == earlier.direction and low.end_m == high.start_m and low[:2] == high[:2]
