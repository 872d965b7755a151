"""Putting a calibration and limits in force on a car's log, and giving its passes the roughness that follows."""

import math
from collections.abc import Iterator, Mapping

from railedge.edge.history.job import Job
from railedge.edge.log.car_faults import add_refit, first_changes_s
from railedge.edge.log.database import Database
from railedge.edge.log.passes import (
    LoggedPass,
    latest_pass_of_segment_s,
    note_changes,
    put_roughness,
    raise_version,
    read_passes,
)
from railedge.edge.log.rules import (
    LineRules,
    end_responses,
    logged_record,
    put_line_rules,
    response_ends,
    rules_by_line,
    used_responses,
)
from railedge.edge.log.stale import Stale, Task, make_segments_stale
from railedge.edge.log.waveforms import ExpendableWaveforms
from railedge.edge.measurements.pass_facts import PassFacts, reassess
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.predictions.context import Rules
from railedge.firmware_bridge.common.messages import logger


def apply_rules(db: Database, by_line: Mapping[str, Rules], same_car_since_s: float | None = None) -> None:
    """Queues the work that they cause. `same_car_since_s` is since when the car has been as these rules describe it."""
    for line, (before, _) in rules_by_line(db).items():
        now = by_line.get(line, before)
        if now.limits != before.limits:
            logger.warning(f"Line {line!r} had {before.limits}, and now has {now.limits}.")
        if before.calibration_id and not now.calibration_id:
            logger.warning(f"Line {line!r} had a calibration, and now has none: this config has no calibration.json.")
    ends_s = list(first_changes_s(db).items())
    if same_car_since_s is not None:
        ends_s += [(response_id, same_car_since_s) for response_id in used_responses(db)]
    with db.transaction():
        end_responses(db, ends_s)
        if same_car_since_s is not None:
            add_refit(db, same_car_since_s)
        for line, rules in by_line.items():
            put_line_rules(db, line, rules)
            make_segments_stale(db, Task.HISTORY, line)
            if rules.responses:
                make_segments_stale(db, Task.ROUGHNESS, line)


def apply_new_rules(db: Database, by_line: Mapping[str, Rules]) -> None:
    """Only on the lines that have others."""
    in_force = {line: each.rules.id for line, each in rules_by_line(db).items()}
    if changed := {line: rules for line, rules in by_line.items() if rules.id != in_force.get(line)}:
        apply_rules(db, changed)


def apply_calibration(db: Database, rules: Rules) -> None:
    """On every line, under the limits and the steps that the line has."""
    by_line = {}
    for line, (before, _) in rules_by_line(db).items():
        by_line[line] = rules.changed(limits=before.limits, step_s=before.step_s)
    apply_new_rules(db, by_line)


class Reassessment(Job[LoggedPass]):
    """A response that describes another car holds only from when the car is known to have changed."""

    def __init__(self, db: Database, stale: Stale, line: LineRules, waveforms: ExpendableWaveforms) -> None:
        super().__init__(db, stale, latest_pass_of_segment_s(db, stale.subject))
        self.passes_left_alone = 0
        self._line = line
        self._waveforms = waveforms
        self._ends_s = response_ends(db)
        self._reached_s = math.nextafter(stale.since_s, -math.inf)
        self._reassessed: list[tuple[LoggedPass, PassFacts]] = []
        self._is_like: dict[tuple[str, str, str], bool] = {}

    def _passes_after(self, time_s: float) -> Iterator[tuple[float, LoggedPass]]:
        present = [response.id for response in self._line.rules.responses]
        passes = read_passes(self._db, self.stale.subject, time_s, self.end_s, but_for_responses=present)
        return ((each.time_s, each) for each in passes)

    def _take(self, item: LoggedPass) -> None:
        facts = item.facts
        response = facts.response_among(self._line.rules.responses)
        if response is None:
            return
        if facts.response_id and not self._replaces(response, facts.response_id, facts):
            self.passes_left_alone += 1
            return
        self._reassessed.append((item, reassess(facts, response, self._waveforms.get(item.id, facts.time_s))))

    def _replaces(self, response: Response, earlier_id: str, facts: PassFacts) -> bool:
        key = (response.id, earlier_id, facts.side)
        if key not in self._is_like:
            earlier = logged_record(self._db, earlier_id, Response)
            self._is_like[key] = response.sides[facts.side].is_like(earlier.sides[facts.side])
        return self._is_like[key] or facts.time_s >= self._ends_s.get(earlier_id, math.inf)

    def _store_slice(self) -> None:
        for logged, facts in self._reassessed:
            put_roughness(self._db, logged.id, facts)
            raise_version(self._db, logged.id, self._line.applied_ns)
        place = {"segment_id": self.stale.subject}
        note_changes(
            self._db, (place | {"rig_id": each.source.rig_id, "time_s": each.time_s} for each, _ in self._reassessed)
        )
        self._reassessed = []
