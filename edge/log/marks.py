"""The records of grinding, renewal and failure."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from railedge.edge.log.database import Database, next_version
from railedge.edge.log.stale import Task, make_reviews_stale, make_stale
from railedge.edge.measurements.pass_facts import Mark
from railedge.edge.passes.rail_pass import Segment

# A failure is a spot. Grinding renews a segment only if it covers at least half of it.
MARK_APPLIES = """
    marks.line = segments.line AND marks.rail = segments.rail
    AND min(to_m, end_m) - max(from_m, start_m) >= CASE kind WHEN 'failed' THEN 1e-9 ELSE (end_m - start_m) / 2 END
"""
# This lets the index of segments find a mark's own. None is longer than 500 m.
NEAR_MARK = "start_m BETWEEN from_m - 500 AND to_m"

_SAME_MARK = "line = :line AND rail = :rail AND from_m = :from_m AND to_m = :to_m AND time_s = :time_s AND kind = :kind"
_TOUCHED = f"""
SELECT id FROM (SELECT :line AS line, :rail AS rail, :from_m AS from_m, :to_m AS to_m, :kind AS kind) AS marks
JOIN segments ON {MARK_APPLIES} AND {NEAR_MARK}
WHERE EXISTS (SELECT 1 FROM passes WHERE segment_id = segments.id)
"""
_ON_SEGMENT = f"""
SELECT DISTINCT time_s, kind FROM (SELECT ? AS line, ? AS rail, ? AS start_m, ? AS end_m) AS segments
JOIN marks ON {MARK_APPLIES} ORDER BY time_s, kind
"""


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


def marks_on(db: Database, segment: Segment) -> list[Mark]:
    return [Mark(*row) for row in db.execute(_ON_SEGMENT, segment)]


def read_marks(db: Database, only: MarkKey | None = None) -> dict[MarkKey, MarkState]:
    """The undone ones too."""
    marks = {}
    for table in ("undone_marks", "marks"):
        for row in db.execute(
            f"SELECT * FROM {table} WHERE {_SAME_MARK if only else 1}", only._asdict() if only else ()
        ):
            key = MarkKey(*(row[name] for name in MarkKey._fields))
            marks[key] = MarkState(row["version"], table == "marks", row["note_version"], row["note"])
    return marks


def _state_of(db: Database, key: MarkKey) -> MarkState:
    return read_marks(db, key).get(key, MarkState())


def those_in_force(db: Database, keys: Sequence[MarkKey]) -> list[MarkKey]:
    return [key for key in keys if _state_of(db, key).in_force]


def enter_marks(db: Database, keys: Sequence[MarkKey], *, note: str | None = None, undo: bool = False) -> int:
    """Returns how many segments they touch."""
    touched = 0
    with db.transaction():
        for key in keys:
            was = _state_of(db, key)
            state = was._replace(version=next_version(was.version), in_force=not undo)
            if note is not None:
                state = state._replace(note_version=next_version(was.note_version), note=note)
            _put(db, key, state)
            touched += _note_change(db, key)
    return touched


def take_marks(db: Database, marks: Mapping[MarkKey, MarkState]) -> int:
    """Joins another log's marks to this one's. Returns how many came into force or went out."""
    changed = []

    def take(key: MarkKey) -> None:
        was = _state_of(db, key)
        state = was.joined(marks[key])
        _put(db, key, state)
        if state.in_force != was.in_force:
            _note_change(db, key)
            changed.append(key)

    known = read_marks(db)
    db.write_in_turns((key for key in marks if key not in known or known[key].joined(marks[key]) != known[key]), take)
    return len(changed)


def _put(db: Database, key: MarkKey, state: MarkState) -> None:
    table, other_table = ("marks", "undone_marks") if state.in_force else ("undone_marks", "marks")
    db.upsert(table, key._asdict() | {"note": state.note, "version": state.version, "note_version": state.note_version})
    db.execute(f"DELETE FROM {other_table} WHERE {_SAME_MARK}", key._asdict())


def _note_change(db: Database, key: MarkKey) -> int:
    segment_ids = db.values(_TOUCHED, key._asdict())
    changes = [(segment_id, key.time_s) for segment_id in segment_ids]
    if db.format_version == 1:
        _note_change_in_format_1(db, changes)
    elif changes:
        make_stale(db, Task.HISTORY, changes)
        if key.kind != "failed":  # grinding may explain what was taken for a fault of the car
            make_reviews_stale(db, key.time_s)
    return len(segment_ids)


def _note_change_in_format_1(db: Database, changes: Sequence[tuple[int, float]]) -> None:
    """A merge sends marks to a car that has not been upgraded. That car's own release does the work."""
    keep_earliest = "ON CONFLICT (segment_id) DO UPDATE SET since_s = min(since_s, excluded.since_s)"
    is_car = db.value("SELECT office IS NULL FROM this_log")
    for segment_id, since_s in changes:
        db.execute(f"INSERT INTO due_segments VALUES (?, ?) {keep_earliest}", (segment_id, since_s))
        db.execute("INSERT OR IGNORE INTO due_reviews VALUES (?)", (since_s,))
        if is_car:
            db.execute("UPDATE histories SET basis = basis || '/marked' WHERE segment_id = ?", (segment_id,))


def count_passes_within(db: Database, key: MarkKey, period_s: float) -> int:
    """Of both rails beside the mark, in that period after it."""
    query = """
    SELECT count(*) FROM segments JOIN passes ON segments.id = segment_id
    WHERE line = :line AND end_m > :from_m AND start_m < :to_m AND time_s BETWEEN :time_s AND :time_s + :period_s
    """
    return int(db.value(query, key._asdict() | {"period_s": period_s}))
