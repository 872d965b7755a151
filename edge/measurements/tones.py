"""The tones of the gears, which follow the wheel's angle and the traction, and not the place.

A gear meshes 55 to 140 times in a turn of the wheel, and keeps its phase for hundreds of waves. Corrugation seldom
does. Still, a pure tone counts as the car's only if it lasts along the run.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from railedge.edge.measurements.medians import median
from railedge.edge.measurements.wheel.tracker import LOWEST_GEAR
from railedge.firmware_bridge.blocks import Array

_HIGHEST_GEAR = 140
_WIDTH = 0.04  # of its wavenumber, to each side: as far as a tone's skirts reach
_LEAST_PURITY = 0.55  # the share of the power within that width which the five middle lines hold
_LEAST_OVER_FLOOR = 40.0
_SAME_TONE = 0.015
_LASTING_SHARE = 0.5
_FEWEST_SIGHTINGS = 3
_POLYGONS_PER_M = (2.0, 12.0)
_ALL_ALONG, _SHORTEST_RUN_M = 0.75, 300.0


class Tone(NamedTuple):
    lines: slice
    is_lasting: bool


class ToneWatch:
    def __init__(self, length_m: float, memory: int) -> None:
        self._length_m = length_m
        self._tones: deque[int] = deque(maxlen=memory)  # the line of each crossing's tone, or 0

    def take(self, powers: Sequence[Array], circumference_m: float | None) -> list[Tone | None]:
        """Takes the spectral lines of each crossing, as far as they are resolved."""
        if circumference_m is None:
            return [None] * len(powers)
        first, last = (round(order * self._length_m / circumference_m) for order in (LOWEST_GEAR, _HIGHEST_GEAR))
        found = [_pure_tone(power, first, last) for power in powers]
        self._tones.extend(found)
        return [Tone(_around(line), self._is_lasting(line)) if line else None for line in found]

    def _is_lasting(self, line: int) -> bool:
        sightings = sum(abs(each - line) <= _SAME_TONE * line for each in self._tones)
        return sightings >= max(_FEWEST_SIGHTINGS, _LASTING_SHARE * len(self._tones))


class PolygonWatch:
    """For a position that is too poor to show the wheel's turns. A peak that never ends may then be a polygon."""

    def __init__(self, length_m: float, memory: int) -> None:
        self._length_m = length_m
        self._lines = slice(*(round(per_m * length_m) for per_m in _POLYGONS_PER_M))
        self._peaks: deque[int] = deque(maxlen=memory)

    def take(self, powers: Sequence[Array]) -> bool:
        """Whether one shows."""
        for power in powers:
            searched = power[self._lines]
            if not len(searched):  # the rate is too low for any polygon
                continue
            line = self._lines.start + int(searched.argmax())
            self._peaks.append(line if power[_around(line)].sum() > _LEAST_PURITY * searched.sum() else 0)
        peaks = np.array(self._peaks)
        usual = median(peaks) if len(peaks) * self._length_m >= _SHORTEST_RUN_M else 0
        return bool(usual and np.mean(np.abs(peaks - usual) <= _WIDTH * usual) > _ALL_ALONG)


def without_tone(lines: Array, tone: Tone) -> Array:
    """Its lines fall to the level of those beside it."""
    sizes = np.abs(lines[tone.lines])
    edge = len(sizes) // 6 + 1
    usual = median(np.concatenate((sizes[:edge], sizes[-edge:])))
    lines = lines.copy()
    lines[tone.lines] *= np.minimum(1, 1.5 * usual / (sizes + 1e-30))
    return lines


def _around(line: int) -> slice:
    reach = max(8, round(_WIDTH * line))
    return slice(max(0, line - reach), line + reach + 1)


def _pure_tone(power: Array, first: int, last: int) -> int:
    searched = power[first:last]
    if len(searched) < 20:
        return 0
    line = first + int(searched.argmax())
    near = power[_around(line)]
    middle = power[line - 2 : line + 3].sum()
    return line if middle > _LEAST_PURITY * near.sum() and middle > _LEAST_OVER_FLOOR * median(near) else 0
