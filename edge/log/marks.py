"""Recording work on the rail, and rebuilding the histories that it touches."""

import math
import sqlite3
import time
from collections.abc import Sequence
from typing import NamedTuple

from railedge.edge.config import DAY_S
from railedge.edge.log.car_changes import review_car
from railedge.edge.log.database import transaction
from railedge.edge.log.derived import Deriver
from railedge.edge.log.due import make_due, make_review_due, take_due_review
from railedge.edge.log.facts import MARK_APPLIES, FactStore
from railedge.edge.log.selection import lines_in
from railedge.edge.log.versions import next_version, office_json
from railedge.edge.log.waveforms import WaveformStore
from railedge.edge.measurements.pass_facts import Mark
from railedge.edge.office.fleet.histories import catch_up_office
from railedge.edge.predictions.context import Rules
from railedge.firmware_bridge.common.messages import RailedgeError

_SAME_MARK = "marks.line = ? AND marks.rail = ? AND from_m = ? AND to_m = ? AND time_s = ? AND kind = ?"


class MarkKey(NamedTuple):
    line: str
    rail: str
    from_m: float
    to_m: float
    time_s: float
    kind: str


class MarkState(NamedTuple):
    version: int = -1
    in_force: bool = False
    note_version: int = 0
    note: str = ""

    def joined(self, other: "MarkState") -> "MarkState":
        """The later word on each. Entering a mark with no note leaves another log's note alone."""
        return MarkState(*max(self[:2], other[:2]), *max(self[2:], other[2:]))


def read_marks(db: sqlite3.Connection) -> dict[MarkKey, MarkState]:
    """The undone ones too."""
    return {
        MarkKey(*row[:6]): MarkState(row["version"], table == "marks", row["note_version"], row["note"])
        for table in ("undone_marks", "marks")
        for row in db.execute(f"SELECT * FROM {table}")
    }


def enter_mark(
    db: sqlite3.Connection,
    mark: Mark,
    line: str,
    rails: Sequence[str],
    span_m: tuple[float, float],
    waveforms: WaveformStore | None = None,
    *,
    note: str | None = None,
    undo: bool = False,
) -> int:
    """Returns how many segments it touches."""
    keys, now_ns, touched = [MarkKey(line, rail, *span_m, *mark) for rail in rails], time.time_ns(), 0
    with transaction(db):
        known = read_marks(db)
        if undo and not (keys := [key for key in keys if key in known and known[key].in_force]):
            raise RailedgeError("the log has no such mark. Give the same kind, line, chainages and time as it has.")
        for key in keys:
            was = known.get(key, MarkState())
            state = was._replace(version=next_version(was.version, now_ns), in_force=not undo)
            if note is not None:
                state = state._replace(note_version=next_version(was.note_version, now_ns), note=note)
            touched += _put(db, key, state, rebuild=True)
    catch_up(db, waveforms)
    return touched


def take_marks(db: sqlite3.Connection, marks: dict[MarkKey, MarkState]) -> int:
    """Joins another log's marks to this one's. Returns how many came into force or went out. `catch_up` is then due."""
    changed = 0
    with transaction(db):
        known = read_marks(db)
        for key, theirs in marks.items():
            was = known.get(key, MarkState())
            if (state := was.joined(theirs)) != was:
                _put(db, key, state, rebuild=state.in_force != was.in_force)
                changed += state.in_force != was.in_force
    return changed


def catch_up(db: sqlite3.Connection, waveforms: WaveformStore | None) -> None:
    """Each segment keeps the rules that it was last derived under."""
    if office_json(db):
        catch_up_office(db)
        return
    # A mark is no news of the passes, and must not make an old copy of the log seem the newer.
    facts = FactStore(db, now_ns=lambda: 0)
    with transaction(db):
        # Grinding may explain what was taken for a change of the car.
        if (since_s := take_due_review(db)) is not None:
            make_due(db, dict.fromkeys(review_car(facts, since_s)[0], -math.inf))
    derivers: dict[str, Deriver] = {}
    due = db.execute("SELECT segment_id, basis FROM due_segments JOIN histories USING (segment_id)").fetchall()
    for segment_id, basis_id in due:
        rules_id = basis_id.partition("/")[0]
        if rules_id not in derivers:
            derivers[rules_id] = Deriver(facts, facts.record(rules_id, Rules), waveforms)
        derivers[rules_id].rebuild_beside_daemon(segment_id)


def _put(db: sqlite3.Connection, key: MarkKey, state: MarkState, *, rebuild: bool) -> int:
    row = (*key, state.note, state.version, state.note_version)
    db.execute("REPLACE INTO marks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    touched = db.execute(
        f"SELECT segment_id FROM marks JOIN segments ON {MARK_APPLIES} "
        f"JOIN histories ON segment_id = segments.id WHERE {_SAME_MARK}",
        key,
    ).fetchall()
    db.execute("REPLACE INTO undone_marks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    db.execute(f"DELETE FROM {'undone_marks' if state.in_force else 'marks'} AS marks WHERE {_SAME_MARK}", key)
    if rebuild and touched:
        make_due(db, {segment_id: key.time_s for (segment_id,) in touched})
        make_review_due(db, key.time_s)
        if not office_json(db):  # so that a segment's next pass does not go on from a state that lacks the mark
            db.executemany("UPDATE histories SET basis = basis || '/marked' WHERE segment_id = ?", touched)
    return len(touched)


def doubts_about(db: sqlite3.Connection, mark: Mark, line: str, span_m: tuple[float, float]) -> list[str]:
    """What looks like a slip in typing it."""
    doubts, lines = [], lines_in(db)
    if lines and line not in lines:
        doubts.append(f"The log has no pass on that line, only on {', '.join(map(repr, lines[:20]))}.")
    if mark.time_s > time.time() + DAY_S:
        doubts.append("It is dated in the future, so the grinding list ignores it until then.")
    (same_day,) = db.execute(
        "SELECT count(*) FROM segments JOIN passes ON segments.id = segment_id "
        "WHERE line = ? AND end_m > ? AND start_m < ? AND time_s BETWEEN ? AND ?",
        (line, *span_m, mark.time_s, mark.time_s + DAY_S),
    ).fetchone()
    if same_day and mark.time_s % DAY_S == 0:
        doubts.append(f"With no time of day it counts from midnight, so that day's {same_day} passes come after it.")
    return doubts
