"""A batch of measured passes into the log, each with its row, in one transaction.

The rows are derived first, with no lock held. Where that would take long, a row is `pending` and its segment joins
the queue.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, replace

from railedge.edge import quality
from railedge.edge.config import Config
from railedge.edge.history.plans import Planner
from railedge.edge.history.replay import Replay
from railedge.edge.log.car_faults import fault_at
from railedge.edge.log.database import Database, Row
from railedge.edge.log.derived import put_waiting_row
from railedge.edge.log.passes import (
    Acquisition,
    LoggedPass,
    Source,
    enter_segment,
    find_pass,
    find_segment,
    note_changes,
    put_pass,
)
from railedge.edge.log.rules import rules_by_line
from railedge.edge.log.runs import RunLog, Timing
from railedge.edge.log.stale import Stale, Task, is_segment_stale, make_stale
from railedge.edge.measurements.wheel.condition import WheelState
from railedge.edge.passes.rail_pass import Pass, Segment
from railedge.edge.pipeline.entries import MeasuredPass, PassBatch, Stopwatch
from railedge.edge.predictions.context import Rules

_SAME_CROSSING_S = 2.0
_SPOILT = {quality.GAP, quality.DOUBTFUL_POSITION, quality.OVERLOAD}
_REPLAY_S_A_PASS = 0.02


@dataclass
class Arrival:
    rail_pass: Pass
    logged: LoggedPass
    timing: Timing
    segment_id: int  # 0 until a new segment is stored
    known: Row | None  # what an earlier analysis stored of it
    rules: Rules
    is_skipped: bool  # since it comes from a damaged capture, and would spoil the known pass
    wheel: WheelState | None
    is_revision: bool

    @property
    def is_dated(self) -> bool:
        return quality.UNDATED not in self.logged.facts.faults

    @property
    def needs_other_response(self) -> bool:
        """The line has had a new calibration since this pass was measured."""
        facts = self.logged.facts
        response = facts.response_among(self.rules.responses)
        return response is not None and response.id != facts.response_id


class PassWriter:
    def __init__(self, db: Database, config: Config, planner: Planner, run: RunLog) -> None:
        self.commit_began_ns = 0
        self._db = db
        self._config = config
        self._planner = planner
        self._run = run

    def write(self, batch: PassBatch, acquisition: Acquisition) -> list[Arrival]:
        db = self._db
        with db.snapshot() as others_commits:
            arrivals = self._look_up(batch, acquisition)
            replays = self._derive_rows(arrivals)
        # A recording outlasts a power cut, so its passes need only one flush, at the end.
        with self._run.counting(), db.transaction(flush=self._run.is_live):
            if db.others_commits() != others_commits:  # a mark or new rules may have come meanwhile
                arrivals = self._look_up(batch, acquisition)
                replays = {}
            for segment, own in _by_segment(arrivals).items():
                self._store(segment, own, acquisition, replays.get(segment))
            self._run.save()
            self.commit_began_ns = time.monotonic_ns()
        return arrivals

    def _look_up(self, batch: PassBatch, acquisition: Acquisition) -> list[Arrival]:
        by_line = rules_by_line(self._db)
        return [
            self._arrival(each, acquisition, by_line[each.rail_pass.segment.line].rules, batch.origin.is_excerpt)
            for each in batch.passes
        ]

    def _arrival(self, measured: MeasuredPass, acquisition: Acquisition, rules: Rules, is_excerpt: bool) -> Arrival:
        watch = Stopwatch()
        rail_pass = measured.rail_pass
        segment_id = find_segment(self._db, rail_pass.segment) or 0
        within = round(_SAME_CROSSING_S * self._config.sensor.rate_hz) if is_excerpt and rail_pass.direction else 0
        known = find_pass(self._db, acquisition.id, rail_pass, segment_id, within)
        facts = replace(measured.facts, time_s=acquisition.start_s + measured.facts.time_s)
        if not acquisition.is_dated:
            facts = replace(facts, faults=(*facts.faults, quality.UNDATED))
        elif facts.is_comparable and (fault := fault_at(self._db, facts.rig.id, facts.side, facts.time_s)):
            facts = replace(facts, car_fault=fault)
        if known and not facts.bundle_id and known["rig_id"] == facts.rig.id:  # analysed before, with models
            facts = replace(facts, bundle_id=known["bundle_id"], network_life=known["network_life"])
        order = (facts.time_s, self._config.car.name, acquisition.key, rail_pass.first_index)
        logged = LoggedPass(known["id"] if known else 0, facts, Source(facts.rig.id, facts.bundle_id), order)
        is_skipped = bool(known and is_excerpt and not known["faults"] and _SPOILT.intersection(facts.faults))
        timing = replace(measured.timing, history_ms=watch.lap_ms())
        return Arrival(
            rail_pass, logged, timing, segment_id, known, rules, is_skipped, measured.wheel, measured.is_revision
        )

    def _derive_rows(self, arrivals: list[Arrival]) -> dict[Segment, Replay]:
        replays = {}
        for segment, own in _by_segment(arrivals).items():
            watch = Stopwatch()
            segment_id = own[0].segment_id
            are_plain = all(each.is_dated and not each.known and not each.needs_other_response for each in own)
            if not are_plain or is_segment_stale(self._db, segment_id):
                continue
            passes = sorted((each.logged for each in own), key=lambda each: each.order)
            stale = Stale(Task.HISTORY, segment_id, passes[0].time_s, passes[-1].time_s)
            replay = Replay(self._db, stale, self._planner, segment, passes)
            replay.work(_REPLAY_S_A_PASS * len(own))
            if replay.is_finished:
                replays[segment] = replay
            _share_time(own, watch)
        return replays

    def _store(self, segment: Segment, own: list[Arrival], acquisition: Acquisition, replay: Replay | None) -> None:
        db = self._db
        watch = Stopwatch()
        segment_id = own[0].segment_id or enter_segment(db, segment)
        for each in own:
            each.segment_id = segment_id
            each.logged.id = put_pass(
                db, each.logged.id or None, acquisition, segment_id, each.rail_pass, each.logged.facts, each.wheel
            )
            if replay is None:
                self._queue(each)
        if replay:
            replay.stale = replay.stale._replace(subject=segment_id)
            replay.store()
            compared = (each.logged.facts for each in own if each.logged.facts.is_comparable)
            make_stale(db, Task.REVIEW, ((facts.rig.id, facts.time_s) for facts in compared))
        _share_time(own, watch)
        for each in own:
            if each.is_revision and each.known:
                continue
            each.timing.end_after((watch.now_ns - each.rail_pass.arrived_ns) / 1e6)
            self._run.add_timing(each.logged.id, segment, each.timing)

    def _queue(self, arrival: Arrival) -> None:
        facts = arrival.logged.facts
        known = arrival.known
        faults = quality.join_reasons(facts.faults)
        if not known or (known["faults"], known["segment_id"]) != (faults, arrival.segment_id):
            put_waiting_row(self._db, arrival.logged.id, faults, arrival.rules)
        if known:
            note_changes(self._db, [known])
        if arrival.is_dated:
            note_changes(self._db, [{"segment_id": arrival.segment_id, "rig_id": facts.rig.id, "time_s": facts.time_s}])
        if arrival.needs_other_response:
            make_stale(self._db, Task.ROUGHNESS, [(arrival.segment_id, facts.time_s)])


def _by_segment(arrivals: list[Arrival]) -> dict[Segment, list[Arrival]]:
    by_segment = defaultdict(list)
    for each in arrivals:
        if not each.is_skipped:
            by_segment[each.rail_pass.segment].append(each)
    return by_segment


def _share_time(arrivals: list[Arrival], watch: Stopwatch) -> None:
    share_ms = watch.lap_ms() / len(arrivals)
    for each in arrivals:
        each.timing.history_ms += share_ms
