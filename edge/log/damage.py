"""Finding a damaged database without writing to it, and moving it out of the way."""

import re
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

from railedge.edge.log.database import connect, is_database, journal_path
from railedge.edge.stored import sync
from railedge.firmware_bridge.common.messages import RailedgeError

_QUICK_BYTES = 200e6
_MANGLED = re.compile("no such (table|column|index)|no column named|unsupported file format|Could not decode")


def is_damage(error: BaseException | None) -> bool:
    """SQLite raises the base class for a corrupt file, and OperationalError for a failing disk or a changed name."""
    is_mangled = isinstance(error, sqlite3.OperationalError) and _MANGLED.search(str(error))
    return bool(is_mangled) or type(error) is sqlite3.DatabaseError


def find_damage(path: Path) -> str | None:
    """What is wrong with the file, if there is one. Raises OperationalError if it cannot be read now."""
    if not path.is_file():
        return None
    if not path.stat().st_size:
        journal = journal_path(path)  # SQLite would delete it
        return "it is empty, and its journal is not" if journal.exists() and journal.stat().st_size else None
    try:
        with closing(connect(path, read_only=True)) as db:
            verdict = db.value("PRAGMA quick_check(1)")
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if isinstance(error, sqlite3.OperationalError) and not is_damage(error):
            raise
        return str(error)
    return None if verdict == "ok" else str(verdict).splitlines()[-1]


def is_quick_to_check(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _QUICK_BYTES


def refuse_damaged(path: Path) -> None:
    if is_database(path) and is_quick_to_check(path) and (damage := find_damage(path)):
        raise RailedgeError(f"{path} is damaged ({damage}), and is left as it is. Give another --log.")


def set_aside(*paths: Path) -> Path:
    """Moves the databases, with their journals, into a new folder beside the first. Returns that folder."""
    first = paths[0].resolve()
    names = (first.with_name(f"{first.stem}.damaged-{number}") for number in count(1))
    folder = next(name for name in names if not name.exists())
    folder.mkdir()
    # The first goes last, so that after a power cut none of the others can meet a new log.
    for path in reversed([path.resolve() for path in paths]):
        for part in (Path(f"{path}-wal"), Path(f"{path}-shm"), path):
            if part.exists():
                part.rename(folder / part.name)
    sync(folder)
    sync(folder.parent)
    return folder
