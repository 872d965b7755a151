"""Measuring the passes of one run together, so that each rail can be told from its wheel, its gears and its track.

Each pass is judged with the 600 m before it. The first passes of a run have none, so they are judged with each other.
A recording's passes simply wait for that. A live pass cannot wait: it is measured at once, and again later.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby

import numpy as np

from railedge.edge.config import Config
from railedge.edge.measurements import spectrum
from railedge.edge.measurements.isolated import Isolated
from railedge.edge.measurements.measure import Measurement, fuse, measure, resolved_per_m
from railedge.edge.measurements.rail_signal import impact_mask, rail_lines
from railedge.edge.measurements.roughness.response import Response, response_for
from railedge.edge.measurements.surroundings import Surroundings, by_frequency_db
from railedge.edge.measurements.tones import Tone, ToneWatch, without_tone
from railedge.edge.measurements.wheel.condition import WheelState, judge_wheels
from railedge.edge.measurements.wheel.removal import WheelRemoval
from railedge.edge.measurements.wheel.tracker import MEMORY_M
from railedge.edge.passes.rail_pass import Pass
from railedge.firmware_bridge.blocks import Array

_OPENING_CROSSINGS = 24
_FEWEST_REMEMBERED = 3
_NEW_RUN_AFTER_S = 1800.0  # the wheels may have been turned, and the weather has changed
_UNDER_TRACTION = 0.04  # of the speed, within one pass


@dataclass
class RailSignal:
    """A pass with its measurement, and with what is too large to log."""

    rail_pass: Pass
    measurement: Measurement | None = None
    signal: Array | None = None  # of the vertical channels, without the wheel
    lines: tuple[Array, float] | None = None  # of that, without impacts and tones, and the share that was kept
    wheel: WheelState | None = None  # given once in each 600 m
    is_revision: bool = False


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
    return None if waveform is None else measure(waveform, config.layout, rail_pass.ground_speed_mps)


@dataclass
class _Work:
    """One valid pass on its way through the steps."""

    result: RailSignal
    signal: Array
    wheel_signal: Array | None = None
    has_wheel_left: bool = False


class _Isolator:
    def __init__(self, config: Config) -> None:
        layout = self._layout = config.layout
        self.memory = max(_FEWEST_REMEMBERED, round(MEMORY_M / layout.length_m))
        self._config = config
        self._spacing_m = layout.length_m / layout.points
        self._removals: dict[str, list[WheelRemoval]] = {
            side: [WheelRemoval(layout, each) for each in layout.vertical] for side in config.sides
        }
        self._tones = ToneWatch(layout.length_m, self.memory)
        self._surroundings = Surroundings(self.memory)
        self._until_report = _FEWEST_REMEMBERED

    def take(self, crossings: Sequence[Sequence[Pass]], responses: Sequence[Response]) -> list[RailSignal]:
        """A crossing has the passes that the two sides of one axle made together."""
        results = [[RailSignal(each) for each in crossing] for crossing in crossings]
        valid = [own for crossing in results if (own := [e for e in crossing if e.rail_pass.waveform is not None])]
        if valid:
            works = self._without_wheels(valid)
            lines = [self._lines(crossing) for crossing in works]
            powers = [self._resolved_power(crossing, own) for crossing, (own, _) in zip(works, lines, strict=True)]
            wheels = [wheel for removals in self._removals.values() if (wheel := removals[0].tracker.wheel)]
            tones = self._tones.take(powers, wheels[0].circumference_m if wheels else None)
            spectra = [self._spectra(*each) for each in zip(works, lines, tones, strict=True)]
            around = self._surroundings.take([each.levels_db for each in spectra])
            for steps in zip(works, spectra, around, strict=True):
                self._measure(*steps)
            self._until_report -= len(valid)
            if self._until_report <= 0 or len(crossings) > 1:
                self._report_wheels(valid, responses)
        return [each for crossing in results for each in crossing]

    def _without_wheels(self, crossings: list[list[RailSignal]]) -> list[list[_Work]]:
        works = {}
        by_side = defaultdict(list)
        for crossing in crossings:
            for each in crossing:
                by_side[each.rail_pass.side].append(each)
        for side, own in by_side.items():
            removals = self._removals[side]
            by_channel = [removal.take([each.rail_pass for each in own]) for removal in removals]
            for each, wheels in zip(own, zip(*by_channel, strict=True), strict=True):
                assert each.rail_pass.waveform is not None
                channels = each.rail_pass.waveform[self._layout.vertical]
                if wheels[0] is None:
                    is_rough = any(removal.has_rough_wheel for removal in removals)
                    works[id(each)] = _Work(each, fuse(channels), has_wheel_left=is_rough)
                else:
                    signal = fuse(channels - np.array(wheels))
                    works[id(each)] = _Work(each, signal, np.array(wheels))
        return [[works[id(each)] for each in crossing] for crossing in crossings]

    def _lines(self, crossing: list[_Work]) -> tuple[Array, float]:
        """An impact shakes both boxes, so it is cut from both."""
        masks = [mask for work in crossing if (mask := impact_mask(work.signal, self._spacing_m)) is not None]
        signals = np.array([work.signal for work in crossing])
        return rail_lines(signals, self._spacing_m, reduce(np.minimum, masks) if masks else None)

    def _highest_per_m(self, crossing: list[_Work]) -> float:
        return resolved_per_m(self._layout, _speed_mps(crossing), self._spacing_m)

    def _resolved_power(self, crossing: list[_Work], lines: Array) -> Array:
        resolved = lines[:, : int(self._highest_per_m(crossing) * self._layout.length_m)]
        return np.asarray((np.square(resolved.real) + np.square(resolved.imag)).sum(axis=0))

    def _spectra(self, crossing: list[_Work], kept: tuple[Array, float], tone: Tone | None) -> "_Spectra":
        layout = self._layout
        in_bins = partial(spectrum.bin_power, length_m=layout.length_m, highest_per_m=self._highest_per_m(crossing))
        rail_pass = crossing[0].result.rail_pass
        lines, share = kept
        own = [in_bins(power) for power in spectrum.line_power(lines, layout.points, share)]
        removed = [
            np.zeros_like(bins)
            if work.wheel_signal is None
            else in_bins(spectrum.power_spectrum(work.wheel_signal).mean(axis=0))
            for work, bins in zip(crossing, own, strict=True)
        ]
        # A tone that comes and goes at a steady speed is left to count as rail, which is the safe mistake.
        is_taken_out = tone is not None and (tone.is_lasting or rail_pass.speed_spread > _UNDER_TRACTION)
        if tone and is_taken_out:
            lines = np.array([without_tone(each, tone) for each in lines])
            before, own = own, [in_bins(power) for power in spectrum.line_power(lines, layout.points, share)]
            removed = list(removed + np.maximum(np.subtract(before, own), 0))
        cross = None
        if len(crossing) == 2:
            product = (lines[0] * lines[1].conj()).astype(np.complex128) * (2 / layout.points**2 / share)
            # Waveforms are in order of chainage, and a phase is in order of time.
            cross = in_bins(product.real) + 1j * rail_pass.direction * in_bins(product.imag)
        levels_db = by_frequency_db(np.mean(own, axis=0), _speed_mps(crossing))
        return _Spectra(
            lines, share, own, removed, cross, levels_db, bool(tone and is_taken_out and not tone.is_lasting)
        )

    def _measure(self, crossing: list[_Work], spectra: "_Spectra", surroundings: tuple[Array, int]) -> None:
        for number, work in enumerate(crossing):
            result = work.result
            assert result.rail_pass.waveform is not None
            opposite = None
            if spectra.cross is not None:
                opposite = (spectra.own[1 - number], spectra.cross.conj() if number else spectra.cross)
            measured = measure(result.rail_pass.waveform, self._layout, _speed_mps(crossing), work.signal)
            own, removed = spectra.own[number], spectra.removed[number]
            isolated = Isolated.of(
                own,
                removed,
                opposite,
                surroundings,
                wheel_gain=float(np.sqrt(1 + np.nansum(removed) / (np.nansum(own) + 1e-30))),
                has_unsure_tone=spectra.has_unsure_tone,
                has_wheel_left=work.has_wheel_left,
            )
            result.measurement = replace(measured, rail_spectrum=own, isolated=isolated)
            result.signal = work.signal
            result.lines = (spectra.lines[number], spectra.share)

    def _report_wheels(self, crossings: list[list[RailSignal]], responses: Sequence[Response]) -> None:
        latest = {each.rail_pass.side: each for crossing in crossings for each in crossing}
        wheels = {side: wheel for side in latest if (wheel := self._removals[side][0].tracker.wheel)}
        if not wheels:
            return
        self._until_report = self.memory
        rail_pass = crossings[-1][0].rail_pass
        gains = {}
        for side in wheels:
            if response := response_for(responses, self._config.rig, self._config.car.load, rail_pass.form, side):
                gains[side] = response.sides[side].steady_gain
        assert rail_pass.speed_mps and rail_pass.ground_speed_mps
        for side, state in judge_wheels(wheels, gains, rail_pass.speed_mps / rail_pass.ground_speed_mps).items():
            latest[side].wheel = state


@dataclass(frozen=True)
class _Spectra:
    """Of one crossing. The lists have the bins of each pass."""

    lines: Array
    share: float
    own: list[Array]
    removed: list[Array]
    cross: Array | None
    levels_db: Array
    has_unsure_tone: bool


def _speed_mps(crossing: list[_Work]) -> float:
    speed_mps = crossing[0].result.rail_pass.ground_speed_mps
    assert speed_mps
    return speed_mps
