"""A connection to one of railedge's SQLite files, and the ways to read and write through it."""

import os
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from railedge.firmware_bridge.blocks import Array

Item = TypeVar("Item")
Row = sqlite3.Row
DatabaseError = sqlite3.DatabaseError
AccessError = sqlite3.OperationalError  # the disk is full, failing or read-only, or another program has the lock

_TURN_S = 0.05
_BETWEEN_TURNS_S = 0.02

# A version tells a merge which of two logs holds the later state of a pass or a mark. It is the time of the change
# in nanoseconds, but always above the version that it replaces. So a change outranks all that its log had seen,
# however wrong the clock is. Clocks decide only between logs that changed the same thing unaware of each other.
_VERSION_STEP_NS = 1_000_000
NEXT_VERSION = f"max(version + {_VERSION_STEP_NS}, :now_ns)"


def next_version(version: int) -> int:
    return max(version + _VERSION_STEP_NS, time.time_ns())


class Database(sqlite3.Connection):
    path: Path
    is_copy = False  # of the file at that path
    records: dict[str, Any]  # those that have been read, by id

    @property
    def format_version(self) -> int:
        return int(self.value("PRAGMA user_version"))

    def value(self, query: str, parameters: Sequence[Any] | Mapping[str, Any] = ()) -> Any:
        """The first cell of the first row, or None if there is no row."""
        row = self.execute(query, parameters).fetchone()
        return None if row is None else row[0]

    def values(self, query: str, parameters: Sequence[Any] | Mapping[str, Any] = ()) -> list[Any]:
        return [row[0] for row in self.execute(query, parameters)]

    def dicts(self, query: str, parameters: Sequence[Any] = ()) -> Iterator[dict[str, Any]]:
        """For wide rows, since a `Row` searches through its names for each cell."""
        cursor = self.execute(query, parameters)
        names = [name for name, *_ in cursor.description]
        return (dict(zip(names, row, strict=True)) for row in cursor)

    def upsert(self, table: str, row: Mapping[str, Any]) -> int:
        cursor = self.execute(_upsert_statement(table, tuple(row)), tuple(row.values()))
        return cursor.lastrowid or 0

    def insert_or_update(self, table: str, row: Mapping[str, Any]) -> int:
        """By its `id`, which is None for a new row. `upsert` would check the foreign key of each row that names it."""
        if row["id"] is None:
            return self.upsert(table, row)
        changes = ", ".join(f"{name} = :{name}" for name in row if name != "id")
        self.execute(f"UPDATE {table} SET {changes} WHERE id = :id", row)
        return int(row["id"])

    def wait_for_lock(self, most_s: float) -> None:
        self.execute(f"PRAGMA busy_timeout = {1000 * most_s:.0f}")

    @contextmanager
    def snapshot(self) -> Iterator[int]:
        """One view of a file that others may be writing. Yields its `others_commits`."""
        self.execute("BEGIN")
        with self:
            yield self.others_commits()

    def others_commits(self) -> int:
        """A number that changes whenever another connection has written."""
        return int(self.value("PRAGMA data_version"))

    @contextmanager
    def transaction(self, *, flush: bool = True) -> Iterator[None]:
        """Takes the write lock first, so that what is read inside cannot go stale.

        Without `flush` a power cut may undo it, but only whole, and with all that came after it.
        """
        self.execute(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
        self.execute("BEGIN IMMEDIATE")
        with self:
            yield

    def write_in_turns(self, items: Iterable[Item], write: Callable[[Item], object]) -> None:
        """In short transactions, so that other writers get the lock between them."""
        waiting = deque(items)
        while waiting:
            with self.transaction():
                until_s = time.monotonic() + _TURN_S
                while waiting and time.monotonic() < until_s:
                    write(waiting.popleft())
            if waiting:
                time.sleep(_BETWEEN_TURNS_S)


@cache
def _upsert_statement(table: str, columns: tuple[str, ...]) -> str:
    return f"REPLACE INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' for _ in columns)})"


def connect(path: Path, *, read_only: bool = False) -> Database:
    """With `read_only` it never writes to the file, not even to fold in its journal."""
    has_journal = journal_path(path).exists()
    if path.exists() and not has_journal and not _may_write(path):
        mode = "ro&immutable=1"  # SQLite must be told to make no files beside it
    elif read_only:
        mode = "ro" if has_journal else "rw"  # only a connection that may write clears away the journal that it makes
    else:
        mode = "rwc"
    db = _connect(f"{path.resolve().as_uri()}?mode={mode}", path)
    db.execute(f"PRAGMA query_only = {read_only}")
    return db


def temporary_copy(db: Database) -> Database:
    """SQLite deletes its file however the process ends."""
    copy = _connect("", db.path)
    copy.is_copy = True
    db.backup(copy)
    return copy


def _connect(uri: str, path: Path) -> Database:
    db = sqlite3.connect(uri, uri=True, timeout=60, isolation_level=None, factory=Database)
    db.path = path
    db.records = {}
    db.row_factory = sqlite3.Row
    db.execute("PRAGMA foreign_keys = ON")
    return db


def journal_path(path: Path) -> Path:
    return Path(f"{path.resolve()}-wal")


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def is_writable(path: Path) -> bool:
    """The mode is asked too, since root may write what was meant to be left alone."""
    return _may_write(path) and all(each.stat().st_mode & 0o222 for each in (path, path.resolve().parent))


def _may_write(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def to_blob(array: Array | None) -> bytes | None:
    return None if array is None else array.astype("<f4").tobytes()


def from_blob(blob: bytes) -> Array:
    return np.frombuffer(blob, "<f4")
