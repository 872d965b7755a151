"""Measuring the passes of one run together, so that each rail can be told from its wheel, its gears and its track.

Each pass is judged with the 600 m before it. The first passes of a run have none, so they are judged with each other.
A recording's passes simply wait for that. A live pass cannot wait: it is measured at once, and again later.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from railedge.edge.config import Config
from railedge.edge.measurements.crossing import Box, Crossing, RailSignal
from railedge.edge.measurements.measure import Measurement, measure_at_fixed_site
from railedge.edge.measurements.roughness.response import Response, response_for
from railedge.edge.measurements.roughness.surroundings import Surroundings
from railedge.edge.measurements.tones import PolygonWatch, ToneWatch
from railedge.edge.measurements.wheel.condition import judge_wheels
from railedge.edge.measurements.wheel.removal import WheelRemoval
from railedge.edge.measurements.wheel.tracker import MEMORY_M, Wheel
from railedge.edge.passes.rail_pass import Pass

_OPENING_CROSSINGS = 24
_FEWEST_REMEMBERED = 3
_NEW_RUN_AFTER_S = 1800.0  # the wheels may have been turned, and the weather has changed


class RunIsolation:
    """The same passes give the same final measurements, live or not, and however they arrive."""

    def __init__(self, config: Config, *, is_live: bool) -> None:
        self._config = config
        self._is_live = is_live
        self._isolator = _Isolator(config) if config.layout.spacing_mm else None
        self._opening: list[list[Pass]] | None = []  # None once the run is past it
        self._latest_index = 0

    @property
    def is_opening(self) -> bool:
        return bool(self._opening)

    def push(self, passes: Iterable[Pass], responses: Sequence[Response] = ()) -> Iterator[list[RailSignal]]:
        """The responses serve only to give the wheels in micrometres."""
        if self._isolator is None:
            yield [RailSignal(each, _at_fixed_site(each, self._config)) for each in passes]
            return
        ready: list[RailSignal] = []
        for (first_index, _), group in groupby(passes, lambda each: (each.first_index, each.segment.start_m)):
            crossing = list(group)
            if first_index - self._latest_index > _NEW_RUN_AFTER_S * self._config.sensor.rate_hz:
                yield ready
                ready = []
                yield from self.finish(responses)
                self._isolator = _Isolator(self._config)
                self._opening = []
            self._latest_index = first_index
            if self._opening is None or self._is_live:
                ready += self._isolator.take([crossing], responses)
            if self._opening is not None:
                self._opening.append(crossing)
                if len(self._opening) >= min(_OPENING_CROSSINGS, self._isolator.memory):
                    yield ready
                    ready = []
                    yield from self.finish(responses)
        yield ready

    def finish(self, responses: Sequence[Response] = ()) -> Iterator[list[RailSignal]]:
        opening, self._opening = self._opening, None
        if not opening:
            return
        self._isolator = _Isolator(self._config)
        if self._is_live:
            measured = self._isolator.take(opening, responses)
            yield [replace(each, is_revision=True) for each in measured if each.measurement]
        else:  # their latency does not count the wait for each other
            now_ns = time.monotonic_ns()
            yield self._isolator.take(
                [[replace(each, arrived_ns=now_ns) for each in own] for own in opening], responses
            )

    def discredit(self, from_sample: int, fault: str) -> None:
        """Or a revision would make those passes valid again."""
        for crossing in self._opening or ():
            crossing[:] = [each.with_fault(fault) if each.first_index >= from_sample else each for each in crossing]


def isolate_run(passes: Iterable[Pass], config: Config, responses: Sequence[Response] = ()) -> Iterator[RailSignal]:
    """A whole run, or several one after the other."""
    isolation = RunIsolation(config, is_live=False)
    for measured in isolation.push(passes, responses):
        yield from measured
    for measured in isolation.finish(responses):
        yield from measured


def _at_fixed_site(rail_pass: Pass, config: Config) -> Measurement | None:
    waveform = rail_pass.waveform
    return None if waveform is None else measure_at_fixed_site(waveform, config.layout, rail_pass.ground_speed_mps)


class _Isolator:
    """What a run has shown of its wheels, its gears and its track."""

    def __init__(self, config: Config) -> None:
        layout = self._layout = config.layout
        self.memory = max(_FEWEST_REMEMBERED, round(MEMORY_M / layout.length_m))
        self._config = config
        self._removals: dict[str, list[WheelRemoval]] = {
            side: [WheelRemoval(layout, channel) for channel in layout.vertical] for side in config.sides
        }
        self._tones = ToneWatch(layout.length_m, self.memory)
        self._polygons = None if config.position.has_tacho else PolygonWatch(layout.length_m, self.memory)
        self._surroundings = Surroundings(self.memory)
        self._until_report = _FEWEST_REMEMBERED

    def take(self, groups: Sequence[Sequence[Pass]], responses: Sequence[Response]) -> list[RailSignal]:
        """Each group has the passes that the two sides of one axle made together."""
        boxes = self._without_wheels([each for group in groups for each in group if each.waveform is not None])
        valid = ([boxes[id(each)] for each in group if id(each) in boxes] for group in groups)
        crossings = [Crossing(own, self._layout) for own in valid if own]
        wheels = {side: wheel for side, removals in self._removals.items() if (wheel := removals[0].tracker.wheel)}
        circumference_m = next((wheel.circumference_m for wheel in wheels.values()), None)
        tones = self._tones.take([crossing.resolved_power for crossing in crossings], circumference_m)
        for crossing, tone in zip(crossings, tones, strict=True):
            if tone:
                crossing.take_out(tone)
        if self._polygons and not wheels and self._polygons.take([crossing.resolved_power for crossing in crossings]):
            for crossing in crossings:
                crossing.has_wheel_left = True
        around = self._surroundings.take([crossing.levels_by_frequency_db() for crossing in crossings])
        measured = [each for crossing, own in zip(crossings, around, strict=True) for each in crossing.measure(own)]
        self._until_report -= len(crossings)
        if wheels and measured and (self._until_report <= 0 or len(groups) > 1):
            self._until_report = self.memory
            self._report(wheels, measured, responses)
        by_pass = {id(each.rail_pass): each for each in measured}
        return [by_pass.get(id(each)) or RailSignal(each) for group in groups for each in group]

    def _without_wheels(self, passes: list[Pass]) -> dict[int, Box]:
        """By the identity of each pass."""
        boxes = {}
        for side, removals in self._removals.items():
            own = [each for each in passes if each.side == side]
            by_channel = [removal.take(own) for removal in removals]
            for rail_pass, wheels in zip(own, zip(*by_channel, strict=True), strict=True):
                assert rail_pass.waveform is not None
                vertical = rail_pass.waveform[self._layout.vertical]
                if wheels[0] is not None:
                    vertical -= np.array(wheels)
                has_wheel_left = wheels[0] is None and any(removal.has_rough_wheel for removal in removals)
                boxes[id(rail_pass)] = Box(rail_pass, rail_pass.waveform, vertical, has_wheel_left)
        return boxes

    def _report(self, wheels: dict[str, Wheel], measured: list[RailSignal], responses: Sequence[Response]) -> None:
        """Each side's latest pass carries its wheel's state to the log."""
        config = self._config
        rail_pass = measured[-1].rail_pass
        gains = {}
        for side in wheels:
            if response := response_for(responses, config.rig, config.car.load, rail_pass.form, side):
                gains[side] = response.sides[side].steady_gain
        states = judge_wheels(wheels, gains, (rail_pass.speed_mps or 1.0) / (rail_pass.ground_speed_mps or 1.0))
        for side, latest in {each.rail_pass.side: each for each in measured}.items():
            latest.wheel = states.get(side)
