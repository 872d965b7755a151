"""Opening railedge's SQLite files."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from railedge.edge.stored import refuse_newer
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError

LOG_VERSION = 1
_JOURNAL_BYTES = 1 << 24
LOG_APPLICATION_ID = int.from_bytes(b"rllg", "big")


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def open_log(path: Path, *, create: bool = False) -> sqlite3.Connection:
    if not create and not (path.exists() and path.stat().st_size):
        raise RailedgeError(f"there is no log at {path}. Run `railedge run` or `analyze` first, or give --log.")
    schema = (resources.files("railedge.edge.log") / "schema.sql").read_text(encoding="utf-8")
    return open_database(path, "log", LOG_APPLICATION_ID, LOG_VERSION, schema)


def connect_read_only(path: Path) -> sqlite3.Connection:
    """Never writes to the file, not even to fold in its journal."""
    # Only a connection that may write clears away the empty journal that it makes.
    mode = "ro&immutable=1" if _is_frozen(path) else "ro" if journal_path(path).exists() else "rw"
    db = sqlite3.connect(f"{path.resolve().as_uri()}?mode={mode}", uri=True, timeout=60)
    db.execute("PRAGMA query_only = ON")
    return db


def journal_path(path: Path) -> Path:
    return Path(f"{path.resolve()}-wal")


def _is_frozen(path: Path) -> bool:
    """Not this user's to write, and with no journal: SQLite must be told to make no files beside it."""
    path = path.resolve()
    return (
        path.exists()
        and not all(os.access(each, os.W_OK) for each in (path, path.parent))
        and not journal_path(path).exists()
    )


def open_database(path: Path, kind: str, application_id: int, version: int, schema: str) -> sqlite3.Connection:
    """Creates the tables in a new file, and leaves any other program's file untouched."""
    try:
        db = connect_read_only(path) if _is_frozen(path) else sqlite3.connect(path, timeout=60)
        db.isolation_level = None
        if _is_empty(db):
            db.execute("PRAGMA journal_mode = WAL")
            with transaction(db):
                if _is_empty(db):  # another process may have been first
                    for statement in schema.split(";\n"):
                        db.execute(statement)
                    db.execute(f"PRAGMA application_id = {application_id}")
                    db.execute(f"PRAGMA user_version = {version}")
        if _value(db, "PRAGMA application_id") != application_id:
            raise sqlite3.DatabaseError("it belongs to another program")
    except sqlite3.OperationalError:  # the disk, which the daemon waits for
        raise
    except sqlite3.DatabaseError as error:
        raise RailedgeError(f"cannot use {path} as a railedge {kind}: {error}. Check the path.") from error
    refuse_newer(str(path), _value(db, "PRAGMA user_version"), version)
    db.execute("PRAGMA synchronous = FULL")
    db.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")  # a long reader lets it grow
    db.row_factory = sqlite3.Row
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Takes the write lock first, so that what is read inside cannot go stale."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def upsert(db: sqlite3.Connection, table: str, row: dict[str, Any]) -> int:
    marks = ", ".join("?" * len(row))
    cursor = db.execute(f"REPLACE INTO {table} ({', '.join(row)}) VALUES ({marks})", tuple(row.values()))
    return cursor.lastrowid or 0


def to_blob(array: Array | None) -> bytes | None:
    return None if array is None else array.astype("<f4").tobytes()


def from_blob(blob: bytes) -> Array:
    return np.frombuffer(blob, "<f4")


def _is_empty(db: sqlite3.Connection) -> bool:
    return not _value(db, "SELECT count(*) FROM sqlite_master")


def _value(db: sqlite3.Connection, query: str) -> int:
    return int(db.execute(query).fetchone()[0])
