"""Following one wheel along a run, and telling which part of the vibration is its own.

Corrugation whose wavelength divides the circumference looks like a wheel within one stretch. But it begins and ends,
and a wheel does not. So each stretch is held against the last 600 m.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from railedge.edge.measurements.medians import median, moving_median
from railedge.edge.measurements.wheel.circumference import (
    SMALLEST_M,
    Repeats,
    even_turns_m,
    find_circumference_m,
    find_repeats,
    turn_lengths_m,
)
from railedge.edge.measurements.wheel.turns import Turns, cut_into_turns
from railedge.firmware_bridge.blocks import Array

MEMORY_M = 600.0
STRETCH_M = 25.0
SHORTEST_STRETCH_M = 18.0
HIGHEST_POLYGON = 30  # orders. A lone tone above it is corrugation, or else a gear
LOWEST_GEAR = 55
LONE_RATIO = 10.0  # in power, over the orders around it

_UPDATES_IN_MEMORY = 6
_ORDERS = 160
_BELOW, _ABOVE = (np.rint(np.arange(_ORDERS) * factor).astype(int) for factor in (0.85, 1.18))
_OTHER_WHEEL = 0.08  # of the circumference
_EXACT = 0.0007  # the largest slip that is none
_FEWEST_PROOFS, _PROOFS, _SEARCHED_EVERY = 5, 8, 3
_FEWEST_ORDERS = 8  # that must repeat. One tone repeats after any whole number of its waves
_TONE_RATIO = 15.0  # over the floor. A weaker tone changes no band by more than a fraction of a dB
_LOUD_RATIO = 300.0  # the same, for one that only a polygon or corrugation reaches
_ABSENT_RATIO = 6.0
_SWELLING_RATIO = 30.0  # a wheel's tone may swell this much as it passes through a resonance
_ABSENT_SHARE = 0.12  # of the stretches, for a tone that stands alone in the others
_MOST_NEW_TONES = 20  # more are a change of the wheel, such as a new flat
_LONGEST_TONE_M = 1500.0
_STEADY_RATIO = 1.5  # of a polygon's mean to its trends


class Stretch(NamedTuple):
    signal: Array  # in order of time
    speed_mps: float
    highest_per_m: float


class Sighting(NamedTuple):
    """The wheel in one stretch. Its arrays are by order."""

    circumference_m: float
    speed_mps: float
    power: Array
    floor: Array
    unsteady: Array  # the power of the trends
    peakedness: float


@dataclass(frozen=True)
class Wheel:
    """What the sightings agree on."""

    circumference_m: float
    sightings: Sequence[Sighting]
    over_floor: Array  # by order: its usual power
    is_lone: Array
    is_steady: Array


class WheelTracker:
    def __init__(self, spacing_m: float, step_m: float) -> None:
        """`step_m` is how far each stretch lies beyond the one before."""
        self.wheel: Wheel | None = None
        self._spacing_m = spacing_m
        self._step_m = step_m
        self._memory = round(MEMORY_M / step_m)
        self._alike: deque[Array] = deque(maxlen=self._memory)
        self._sightings: deque[Sighting] = deque(maxlen=self._memory)
        self._were_even: deque[bool] = deque(maxlen=_PROOFS)
        self._taken = 0
        self._circumference_m: float | None = None
        self._is_rail = np.zeros(_ORDERS, bool)
        self._new_for_m = np.zeros(_ORDERS)
        self._since_update = 0

    def take(self, stretches: Sequence[Stretch]) -> list[Array | None]:
        """The wheel's part of each, or None where no wheel shows. Each is judged with all the others."""
        if not stretches:
            return []
        self._since_update += len(stretches)
        is_due = self._since_update * _UPDATES_IN_MEMORY >= len(self._sightings or self._alike)
        if is_due:
            self._since_update = 0
        lengths_m = self._find_turns(stretches, is_due)
        if (circumference_m := self._circumference_m) is None:
            return [None] * len(stretches)
        turns = [
            cut_into_turns(each.signal, self._spacing_m, own) for each, own in zip(stretches, lengths_m, strict=True)
        ]
        sightings = [_sighting(each, stretch.speed_mps) for each, stretch in zip(turns, stretches, strict=True)]
        self._sightings.extend(sightings)
        if is_due:
            self._update_wheel(circumference_m)
        if self.wheel is None:
            return [None] * len(stretches)
        spared = [self._spared(each) for each in sightings]
        for sighting, power in zip(sightings, spared, strict=True):
            self._forget(sighting, power)
        return [each.wheel_signal(power) for each, power in zip(turns, spared, strict=True)]

    def _find_turns(self, stretches: Sequence[Stretch], is_due: bool) -> list[Array]:
        """The length of each one's turns. While the chainage proves exact, only every third stretch is searched."""
        samples = [place for place in range(len(stretches)) if (self._taken + place) % _SEARCHED_EVERY == 0]
        self._taken += len(stretches)
        repeats: dict[int, Repeats] = {}
        lengths_m: dict[int, Array] = {}
        for places in (samples, [place for place in range(len(stretches)) if place not in samples]):
            for place in places:
                stretch = stretches[place]
                repeats[place] = find_repeats(stretch.signal, self._spacing_m, stretch.highest_per_m)
                self._alike.append(repeats[place].alike)
            if is_due and places:
                self._update_circumference()
            lengths_m = self._searched_lengths_m(repeats, lengths_m)
            if len(self._were_even) >= _FEWEST_PROOFS and all(self._were_even):
                break
        return [
            lengths_m.get(place, even_turns_m(len(each.signal) * self._spacing_m, self._circumference_m or SMALLEST_M))
            for place, each in enumerate(stretches)
        ]

    def _searched_lengths_m(self, repeats: dict[int, Repeats], known_m: dict[int, Array]) -> dict[int, Array]:
        if (circumference_m := self._circumference_m) is None:
            return {}
        lengths_m = {place: turn_lengths_m(each, circumference_m, is_exact=True) for place, each in repeats.items()}
        new_m = [own for place, own in lengths_m.items() if place not in known_m]
        self._were_even.extend(np.abs(own / circumference_m - 1).max() < _EXACT for own in new_m)
        if all(self._were_even):
            return lengths_m
        return {place: turn_lengths_m(each, circumference_m, is_exact=False) for place, each in repeats.items()}

    def _update_circumference(self) -> None:
        """A wheel that loud rail has drowned is still there."""
        overlap = max(1.0, STRETCH_M / self._step_m)
        chance = len(self._alike) * min(overlap, len(self._alike))
        if found_m := find_circumference_m(np.sum(self._alike, axis=0) / np.sqrt(chance)):
            if abs(found_m / (self._circumference_m or found_m) - 1) > _OTHER_WHEEL:
                self._sightings.clear()
                self.wheel = None
            self._circumference_m = found_m

    def _update_wheel(self, circumference_m: float) -> None:
        sightings = list(self._sightings)
        power = np.array([each.power for each in sightings])
        ratios = power / np.array([each.floor for each in sightings])
        independent = max(1.0, len(sightings) * min(1.0, self._step_m / STRETCH_M))
        repeating = np.minimum(ratios, 8).mean(axis=0) > 1.2 + 4 / np.sqrt(independent)
        if self.wheel is None and repeating.sum() < _FEWEST_ORDERS:
            return
        over_floor = median(ratios)
        is_lone = (over_floor > _TONE_RATIO) & (over_floor > LONE_RATIO * moving_median(over_floor, 9))
        is_steady = median(power / np.array([each.unsteady for each in sightings])) > _STEADY_RATIO
        order = np.arange(_ORDERS)
        may_be_wheel = is_steady & ((order <= HIGHEST_POLYGON) | (order >= LOWEST_GEAR))
        for polygon in np.flatnonzero((is_lone & is_steady)[1 : HIGHEST_POLYGON + 1]) + 1:
            may_be_wheel[::polygon] = True
        self._is_rail = is_lone & ~may_be_wheel
        self.wheel = Wheel(circumference_m, sightings, over_floor, is_lone, is_steady)

    def _spared(self, now: Sighting) -> Array:
        """By order: the power in its mean that is the rail's."""
        spared = np.where(self._is_rail, now.power, 0)
        tones = np.flatnonzero((now.power > _TONE_RATIO * now.floor) & (self._new_for_m < _LONGEST_TONE_M))
        if not len(tones):
            return spared
        assert self.wheel
        is_lone = self.wheel.is_lone[tones]
        share, was_tone = self._earlier_shares(now, tones, is_lone)
        is_absent = share < 1 / np.where(is_lone & was_tone, _SWELLING_RATIO, _ABSENT_RATIO)
        absences = is_absent.sum(axis=0)
        is_new = absences >= np.where(is_lone, _ABSENT_SHARE, 0.5) * len(share)
        if is_new.sum() <= _MOST_NEW_TONES:
            of_wheel = (share * is_absent).sum(axis=0)[is_new] / absences[is_new]
            spared[tones[is_new]] = now.power[tones[is_new]] * (1 - of_wheel)
        return spared

    def _earlier_shares(self, now: Sighting, tones: Array, is_lone: Array) -> tuple[Array, Array]:
        """Sighting × tone: its power then over its power now, at the most, and whether it stood out then."""
        # A poor position smears a tone into the trends.
        power = np.array([each.power[tones] + each.unsteady[tones] for each in self._sightings])
        floor = np.array([each.floor[tones] for each in self._sightings])
        was_tone = power > _TONE_RATIO * floor
        # The speed and the track move a tone and its floor alike.
        by_floor = power / floor * now.floor[tones]
        # But rough rail lifts the floor alone, and may have drowned any tone that is not very loud.
        speeds = np.array([[each.speed_mps / now.speed_mps] for each in self._sightings])
        may_be_drowned = is_lone | was_tone | (now.power[tones] < _LOUD_RATIO * now.floor[tones])
        by_power = may_be_drowned * power / np.square(np.minimum(speeds, 1))
        return np.maximum(by_floor, by_power) / now.power[tones], was_tone

    def _forget(self, sighting: Sighting, spared: Array) -> None:
        """Or long corrugation would come to look like the wheel. A tone that never ends is the wheel's after all."""
        is_new = (spared > 0) & ~self._is_rail
        is_tone = sighting.power > _TONE_RATIO * sighting.floor
        self._new_for_m = (self._new_for_m + self._step_m * is_new) * is_tone
        sighting.power[is_new] -= spared[is_new]


def _sighting(turns: Turns, speed_mps: float) -> Sighting:
    by_order = np.full((3, _ORDERS), 1e-20, np.float32)
    count = min(_ORDERS, len(turns.floor))
    by_order[:, :count] += (turns.power[0, :count], turns.floor[:count], turns.power[1:, :count].sum(axis=0))
    power, floor, unsteady = by_order
    # Short corrugation spans many orders, and so lifts their floor too.
    floor_beside = np.sqrt(floor[_BELOW]) * np.sqrt(floor[np.minimum(_ABOVE, count - 1)])
    floor[:count] = np.minimum(floor, 2 * floor_beside)[:count]
    return Sighting(turns.circumference_m, speed_mps, power, floor, unsteady, turns.peakedness())
