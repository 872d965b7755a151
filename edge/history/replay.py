"""A segment's passes to their rows, from the nearest checkpoint. It serves a car's log and an office's alike."""

import heapq
import json
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from railedge.edge import quality
from railedge.edge.history.job import Job
from railedge.edge.history.plans import Kind, Planner
from railedge.edge.log.database import Database
from railedge.edge.log.derived import DerivedRow, derived_row, put_plan, put_row, read_plan
from railedge.edge.log.marks import marks_on
from railedge.edge.log.passes import (
    LoggedPass,
    Source,
    latest_pass_of_segment_s,
    raise_version,
    read_passes,
    read_sources,
)
from railedge.edge.log.rules import keep_record, logged_record, office_settings, rules_by_line
from railedge.edge.log.stale import ALWAYS, Stale
from railedge.edge.passes.rail_pass import Segment
from railedge.edge.predictions.context import DerivationContext
from railedge.edge.predictions.history import History
from railedge.edge.predictions.life import Result
from railedge.edge.rig import Rig


class _State(BaseModel):
    kinds: list[Kind] = []  # of the passes so far, in the order of their latest
    histories: dict[str, History] = {}


class Replay(Job[LoggedPass]):
    KEEP_EVERY_PASSES = 64

    def __init__(
        self, db: Database, stale: Stale, planner: Planner, segment: Segment, arriving: Sequence[LoggedPass] = ()
    ) -> None:
        """`arriving` passes are dated, in time order, and not stored yet. They must have their ids by `store`."""
        super().__init__(
            db, stale, max([latest_pass_of_segment_s(db, stale.subject), *(each.time_s for each in arriving)])
        )
        self._planner = planner
        self._arriving = arriving
        self._marks = marks_on(db, segment)
        self._office = office_settings(db)
        self._office_limits = self._office.limits if self._office else None
        self._line = rules_by_line(db).get(segment.line)
        self._rows: list[tuple[LoggedPass, DerivedRow, DerivationContext]] = []
        self._begin(self._resume(_State) or _State())

    def _begin(self, state: _State) -> None:
        """Goes on from that state if it has every history that is needed, and from the first pass if not."""
        sources = read_sources(self._db, self.stale.subject, self._reached_s)
        sources += [(each.source, each.time_s) for each in self._arriving]
        later = [(time_s, self._kind_of(source)) for source, time_s in sources]
        kinds = _by_latest([*state.kinds, *(kind for _, kind in sorted(later))])
        self._plan = self._planner.plan(kinds, self._office_limits)
        needed = self._plan.current | {self._plan.giver[kind] for time_s, kind in later if time_s >= self._since_s}
        if self._office and self._has_plan_changed():
            self._since_s = ALWAYS
            needed = set(self._plan.takes)
        if self._reached_s > ALWAYS and (self._since_s == ALWAYS or not needed <= state.histories.keys()):
            self._start_again()
            self._begin(_State())
            return
        self._kinds = state.kinds
        self._histories = {name: state.histories.get(name) or History() for name in needed}

    def _has_plan_changed(self) -> bool:
        """As when a second calibrated car arrives, and the first one's passes join a history with its own."""
        before, now = read_plan(self._db, self.stale.subject), self._stored_plan()
        return before is None or any(before[kind] != now[kind] for kind in before.keys() & now.keys())

    def _stored_plan(self) -> dict[str, str]:
        return {json.dumps(kind): name for kind, name in sorted(self._plan.giver.items())}

    def _kind_of(self, source: Source) -> Kind:
        if self._line:
            return Kind(self._line.rules.id, source.bundle_id or "")
        car = f"{source.origin} {logged_record(self._db, source.rig_id, Rig).car}"
        return Kind(source.own_rules_id or "", source.bundle_id or "", car, source.signal)

    def _passes_after(self, time_s: float) -> Iterator[tuple[float, LoggedPass]]:
        stored = read_passes(self._db, self.stale.subject, time_s, self.end_s)
        for each in heapq.merge(stored, self._arriving, key=lambda each: each.order):
            yield each.time_s, each

    def _take(self, item: LoggedPass) -> None:
        kind = self._kind_of(item.source)
        is_stale = item.time_s >= self._since_s
        if quality.UNDATED in item.facts.faults:  # it has no place in any history yet
            if is_stale:
                alone = self._planner.plan([kind], self._office_limits)
                self._add_row(item, Result(list(item.facts.faults)), alone.takes[alone.giver[kind]][kind])
            return
        self._kinds = _by_latest([*self._kinds, kind])
        for name, history in self._histories.items():
            if context := self._plan.takes[name].get(kind):
                gives_row = is_stale and self._plan.giver[kind] == name
                result = history.advance(item.facts, self._marks, context, predict=gives_row)
                if gives_row:
                    self._add_row(item, result, context)

    def _add_row(self, logged: LoggedPass, result: Result, context: DerivationContext) -> None:
        self._rows.append((logged, derived_row(result, context), context))

    def _state(self) -> _State:
        return _State(kinds=self._kinds, histories=self._histories)

    def _store_slice(self) -> None:
        if self._office:
            put_plan(self._db, self.stale.subject, self._stored_plan())
            for rules in {context.rules.id: context.rules for _, _, context in self._rows}.values():
                keep_record(self._db, rules)
        for logged, row, context in self._rows:
            if self._line and logged.rules_id not in (None, context.rules.id):  # an office must hear of new rules
                raise_version(self._db, logged.id, self._line.applied_ns)
            put_row(self._db, logged.id, row)
        self._rows = []


def _by_latest(kinds: list[Kind]) -> list[Kind]:
    """Each once, at the place where it stands last."""
    return list(dict.fromkeys(reversed(kinds)))[::-1]
