"""The one record of what is out of date, and the checkpoints that work on it resumes from.

Whatever changes a fact adds an entry to the queue, in the same transaction. The entry names a task, its subject and
the time from which the subject's derived values are stale. Those values stay until their new ones are stored.

A checkpoint is a task's state after all of its subject's passes up to a time. It holds only if that time is before
every entry of the subject.
"""

import math
from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

from railedge.edge.log.database import Database

Subject = Any  # a segment's id, or the id of a car's rig
ALWAYS = -math.inf

_OWN = "task = :task AND subject = :subject"
_GROUPED = """
SELECT task, subject, min(since_s), max(since_s), max(id) FROM stale WHERE {}
GROUP BY task, subject ORDER BY task, subject LIMIT 1
"""


class Task(IntEnum):
    """Each reads what those before it give. The numbers are stored."""

    ROUGHNESS = 0  # of a segment's passes, under a new response
    REVIEW = 1  # of a car, for its faults
    HISTORY = 2  # of a segment, which gives its rows


_OF_SEGMENTS = f"task IN ({Task.ROUGHNESS.value}, {Task.HISTORY.value})"


class Stale(NamedTuple):
    """All the entries of one task and subject, at the moment that they were read."""

    task: Task
    subject: Subject
    since_s: float
    latest_change_s: float
    entry_id: int | None = None  # the latest of them


class Checkpoint(NamedTuple):
    time_s: float
    passes_since_kept: int  # 0 if it is kept for good. Any other goes at its subject's next change
    state: str | bytes


def make_stale(db: Database, task: Task, changes: Iterable[tuple[Subject, float]]) -> None:
    """Takes each subject with the time from which it is stale."""
    entries = {(task.value, subject, since_s) for subject, since_s in changes}
    db.executemany("INSERT INTO stale VALUES (NULL, ?, ?, ?)", sorted(entries))


def make_segments_stale(db: Database, task: Task, line: str | None = None) -> None:
    """The whole history of each segment on that line, or on every line."""
    query = "INSERT INTO stale SELECT NULL, :task, id, :since_s FROM segments WHERE :line IS NULL OR line = :line"
    db.execute(query, {"task": task.value, "since_s": ALWAYS, "line": line})


def make_reviews_stale(db: Database, since_s: float) -> None:
    """Of every car."""
    rigs = "SELECT subject FROM checkpoints WHERE task = :task UNION SELECT subject FROM stale WHERE task = :task"
    make_stale(db, Task.REVIEW, ((rig_id, since_s) for rig_id in db.values(rigs, {"task": Task.REVIEW.value})))


def first_stale(db: Database) -> Stale | None:
    """In the order of the tasks, so that nothing is derived twice."""
    return _read(db, "1")


def first_stale_review(db: Database) -> Stale | None:
    return _read(db, f"task = {Task.REVIEW.value}")


def newest_stale_segment(db: Database) -> Stale | None:
    newest = f"SELECT subject FROM stale WHERE +{_OF_SEGMENTS} ORDER BY id DESC LIMIT 1"
    return _read(db, f"{_OF_SEGMENTS} AND subject = ({newest})")


def _read(db: Database, condition: str) -> Stale | None:
    row = db.execute(_GROUPED.format(condition)).fetchone()
    return None if row is None else Stale(Task(row[0]), *row[1:])


def is_segment_stale(db: Database, segment_id: int) -> bool:
    return bool(db.value(f"SELECT 1 FROM stale WHERE {_OF_SEGMENTS} AND subject = ?", (segment_id,)))


def count_stale(db: Database, *tasks: Task) -> int:
    """How many subjects wait for any of these tasks."""
    numbers = ", ".join(str(task.value) for task in tasks)
    return int(db.value(f"SELECT count(DISTINCT subject) FROM stale WHERE task IN ({numbers})"))


def is_undisturbed(db: Database, stale: Stale, until_s: float) -> bool:
    """Whether no one else has worked on these entries, and no fact up to that time has changed since."""
    query = f"""
    SELECT (SELECT min(since_s) FROM stale WHERE {_OWN} AND id <= :entry_id) IS :since_s
    AND NOT EXISTS (SELECT 1 FROM stale WHERE {_OWN} AND id > :entry_id AND since_s <= :until_s)
    """
    return bool(db.value(query, stale._asdict() | {"until_s": until_s}))


def settle(db: Database, stale: Stale, rest_since_s: float | None) -> None:
    """Takes the entries off the queue. If there is a rest, one stays for it."""
    values = stale._asdict() | {"rest_since_s": rest_since_s}
    db.execute(f"DELETE FROM stale WHERE {_OWN} AND id < :entry_id", values)
    if rest_since_s is None:
        db.execute("DELETE FROM stale WHERE id = :entry_id", values)
    else:
        db.execute("UPDATE stale SET since_s = :rest_since_s WHERE id = :entry_id", values)


def checkpoint_before(db: Database, stale: Stale) -> Checkpoint | None:
    """The state is read as bytes, since a damaged one need not be text."""
    query = f"""
    SELECT time_s, passes_since_kept, CAST(state AS BLOB) FROM checkpoints
    WHERE {_OWN} AND time_s < :since_s ORDER BY time_s DESC LIMIT 1
    """
    row = db.execute(query, stale._asdict()).fetchone()
    return None if row is None else Checkpoint(*row)


def replace_checkpoints(db: Database, stale: Stale, after_s: float, checkpoints: Iterable[Checkpoint]) -> None:
    own = {"task": stale.task, "subject": stale.subject, "after_s": after_s}
    db.execute(f"DELETE FROM checkpoints WHERE {_OWN} AND time_s > :after_s", own)
    db.execute(f"DELETE FROM checkpoints INDEXED BY checkpoints_not_kept WHERE {_OWN} AND passes_since_kept > 0", own)
    rows = ((stale.task, stale.subject, *checkpoint) for checkpoint in checkpoints)
    db.executemany("INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?)", rows)
