"""Blocks of samples to passes on their way to the log. `run` and `analyze` differ only in where blocks come from."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from railedge.edge import quality
from railedge.edge.log.acquisitions import Origin
from railedge.edge.log.runs import RunStatus, Timing
from railedge.edge.measurements.crossing import RailSignal
from railedge.edge.measurements.isolation import RunIsolation
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.passes.cutter import PassCutter
from railedge.edge.passes.rail_pass import Pass
from railedge.edge.pipeline.entries import Entry, Event, MeasuredPass, PassBatch, Stopwatch, WrongRate, measure_pass
from railedge.edge.pipeline.guidance import guide, resume_from_head
from railedge.edge.pipeline.installation import Installation
from railedge.edge.position.locator import Locator
from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.captures.notes import Dating, Place, notes_of
from railedge.firmware_bridge.common.messages import logger
from railedge.firmware_bridge.common.times import DatedBy

if TYPE_CHECKING:
    from railedge.edge.runtimes.networks import Networks

_LARGEST_SPEED_RATIO = 1.3  # of the reported speed to that by the chainage, or the other way
_PASSES_PER_BATCH = 32  # each is one transaction
_REVISIONS_PER_BATCH = 8  # the daemon serves its port between them
# By the kind of event. Any other is a warning.
_LEVELS = {
    **dict.fromkeys(["link_ok", "link_restored", "gnss_restored", "right_rate", "caught_up", "dated"], logging.INFO),
    **dict.fromkeys(["log_resumed", "captures_resumed", "new_rules", "position", "notice"], logging.INFO),
    **dict.fromkeys(["log_failed", "log_damaged", "overload"], logging.ERROR),
}
_VALID_PASSES_TO_BE_WELL = 2
_VALID_PASSES_TO_CLEAR = 40
_REMEDIES = {
    quality.DEAD_CHANNEL: "A channel is dead. Check its cable and its supply.",
    quality.STUCK_CHANNEL: "A channel holds one value for part of a pass. Look for a loose connector.",
    quality.CLIPPED: "A channel is clipping. Fit a sensor with a wider range, or drive more slowly.",
    quality.WRONG_RATE: "The sample rate does not fit. Check sensor.rate_hz, position.unit and position.speed_unit.",
}


class FaultAlerts:
    """Faults that someone must put right, each told once for as long as it lasts."""

    def __init__(self, report: Callable[[str, str], None]) -> None:
        self._report = report
        self._valid_since: dict[tuple[str, str], int] = {}  # by side and fault

    def problems(self) -> list[str]:
        """The faults that the latest passes still show."""
        present = (key for key, passes in self._valid_since.items() if passes < _VALID_PASSES_TO_BE_WELL)
        return [f"On the car's {side}: {_REMEDIES[fault]}" for side, fault in present]

    def add(self, passes: list[Pass]) -> None:
        for rail_pass in passes:
            side = rail_pass.side
            for fault in _REMEDIES.keys() & rail_pass.faults:
                if self._valid_since.get((side, fault), _VALID_PASSES_TO_CLEAR) >= _VALID_PASSES_TO_CLEAR:
                    self._report(
                        fault, f"From {rail_pass.segment.start_m:g} m, on the car's {side}: {_REMEDIES[fault]}"
                    )
                self._valid_since[side, fault] = 0
            for key in self._valid_since:
                if key[0] == side and not rail_pass.faults:
                    self._valid_since[key] += 1


class Pipeline:
    def __init__(
        self,
        installation: Installation,
        networks: "Networks | None",
        status: RunStatus,
        submit: Callable[[Entry], bool],
        now_s: Callable[[], float] = time.time,
        *,
        is_live: bool = True,
    ) -> None:
        """`submit` says whether the log has room for an entry."""
        self.installation = installation
        self.status = status
        self.alerts = FaultAlerts(self.report)
        self._config = installation.site.config
        self._networks = networks
        self._submit = submit
        self._now_s = now_s
        self._cutter: PassCutter | None = None
        self._origin = Origin("", 0.0, DatedBy.NOTHING)
        self._dating = Dating(start_s=0.0, dated_by=DatedBy.NOTHING)
        self._lost_before = 0
        self._is_live = is_live
        self._isolation = RunIsolation(self._config, is_live=is_live)
        self._lags_s: dict[int, float] = {}  # by first sample: of the passes that may yet be measured
        for response in installation.rules.responses:
            _ = response.track_judge  # it takes a tenth of a second to make, which a pass cannot spare

    @property
    def is_dated(self) -> bool:
        return self._origin.dated_by > DatedBy.NOTHING

    def is_reading(self, stream: Stream) -> bool:
        return self._cutter is not None and self._cutter.stream is stream

    def begin_stream(self, block: SampleBlock, origin: Origin | None = None, *, keeps_leg: bool = False) -> Locator:
        """With no origin, the stream's own name and notes serve. The line and facing may outlast a restart."""
        before = self._cutter
        self.end_stream()
        self._cutter = PassCutter(self.installation.site.survey, block.stream)
        self._isolation = RunIsolation(self._config, is_live=self._is_live)
        self._dating = Dating(start_s=block.stream.start_s or 0.0, dated_by=DatedBy.NOTHING)
        self._origin = origin or self.origin_of(block.stream, self._dating)
        if before and keeps_leg:
            self._cutter.locator.resume(before.locator.leg)
        resume_from_head(self._cutter.locator, block)
        return self._cutter.locator

    def push(self, block: SampleBlock, arrived_ns: int, decode_ms: float, *, is_overdue: bool = False) -> None:
        assert self._cutter is not None
        watch = Stopwatch()
        notes = notes_of(block)
        guide(self._cutter.locator, notes)
        for note in notes:
            if note.dating:
                self._follow(self._cutter.stream, note.dating)
        passes = self._cutter.push(block, arrived_ns)
        self.status.samples_received += len(block)
        if is_overdue:
            passes = [each.with_fault(quality.OVERLOAD) for each in passes]
        self._process(self._cutter, passes, Timing(decode_ms=decode_ms, cut_ms=watch.lap_ms()))

    def end_stream(self) -> None:
        if self._cutter is not None:
            cutter, self._cutter = self._cutter, None
            # A pass that only the feed's end could close is timed from that end.
            ended_ns = time.monotonic_ns()
            self._process(cutter, [replace(last, arrived_ns=ended_ns) for last in cutter.finish()], Timing())
            self.store_held_passes()
            self._lost_before = self.status.samples_lost

    def store_held_passes(self) -> None:
        """Those of a run's opening, which would have been judged with later ones."""
        self._store(self._isolation.finish, Timing())
        self._lags_s = {}

    def origin_of(self, stream: Stream, dating: Dating) -> Origin:
        simulated = stream.simulated or self._config.track.simulated
        return Origin(stream.acquisition or "", dating.start_s, dating.dated_by, simulated, is_excerpt=True)

    def redate(self, stream: Stream, dating: Dating) -> None:
        self._submit(self.origin_of(stream, dating))

    def whereabouts(self) -> Place:
        """The line is left out while it is the config's, which may be renamed before a replay."""
        if self._cutter is None:
            return Place()
        locator = self._cutter.locator
        line = None if locator.leg.line == self._config.track.line else locator.leg.line
        facing = None if locator.leg.facing == self._config.position.facing_sign else locator.leg.facing
        return Place.model_validate({"at_m": locator.latest_m, "line": line, "facing": facing})

    def report(self, kind: str, message: str) -> None:
        logger.log(_LEVELS.get(kind, logging.WARNING), message)
        self._submit(Event(self._now_s(), kind, message))

    def _follow(self, stream: Stream, dating: Dating) -> None:
        before = self._dating
        self._dating = dating
        if dating.dated_by > self._origin.dated_by or not self._origin.dated_by:
            self._origin = self.origin_of(stream, dating)
            if dating.dated_by:
                self.redate(stream, dating)
        if (from_sample := dating.wrong_rate_from) is not None and before.wrong_rate_from is None:
            self._isolation.discredit(from_sample, quality.WRONG_RATE)
            self._submit(WrongRate(self._origin, from_sample))

    def _process(self, cutter: PassCutter, passes: list[Pass], shared: Timing) -> None:
        self.status.samples_lost = self._lost_before + cutter.samples_lost
        while cutter.locator.notices:
            self.report("position", cutter.locator.notices.pop(0))
        if not passes:
            return
        is_wrong_rate = self._dating.wrong_rate_from is not None
        passes = [
            each.with_fault(quality.WRONG_RATE) if is_wrong_rate or _speeds_disagree(each) else each for each in passes
        ]
        self._lags_s |= {each.first_index: self._dating.lag_s for each in passes}
        self._store(lambda responses: self._isolation.push(passes, responses), shared)
        if not self._isolation.is_opening:
            self._lags_s = {}
        self.alerts.add(passes)

    def _store(self, isolate: Callable[[Sequence[Response]], Iterable[list[RailSignal]]], shared: Timing) -> None:
        watch = Stopwatch()
        for ready in isolate(self.installation.rules.responses):
            timing = replace(shared, measure_ms=watch.lap_ms() / max(1, len(ready)))
            size = _REVISIONS_PER_BATCH if ready and ready[0].is_revision else _PASSES_PER_BATCH
            for start in range(0, len(ready), size):
                batch = ready[start : start + size]
                is_kept = self._submit(PassBatch(self._origin, [self._measure(each, timing) for each in batch]))
                fresh = (each.rail_pass for each in batch if not each.is_revision)
                self.status.passes_dropped += sum(not is_kept or quality.OVERLOAD in each.faults for each in fresh)
            self._note_wheels(ready)
            watch.lap_ms()

    def _measure(self, measured: RailSignal, timing: Timing) -> MeasuredPass:
        first_index = measured.rail_pass.first_index
        elapsed_s = self._lags_s[first_index] + self._config.elapsed_s(first_index)
        return measure_pass(measured, elapsed_s, timing, self.installation, self._networks)

    def _note_wheels(self, measured: list[RailSignal]) -> None:
        for each in measured:
            if each.wheel:
                side = each.rail_pass.side
                before = self.status.wheels.get(side)
                self.status.wheels[side] = each.wheel
                if (problem := each.wheel.problem(side)) and not (before and before.problem(side) == problem):
                    self.report("wheel", problem)


def _speeds_disagree(rail_pass: Pass) -> bool:
    """The speed by the chainage rests on the sample rate, and the reported one does not."""
    if not (rail_pass.speed_mps and rail_pass.ground_speed_mps):
        return False
    return not 1 / _LARGEST_SPEED_RATIO <= rail_pass.speed_mps / rail_pass.ground_speed_mps <= _LARGEST_SPEED_RATIO
