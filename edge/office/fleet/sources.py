"""The logs that a merge is given, checked before anything is changed."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from railedge.edge.log.damage import find_damage, refuse_damaged
from railedge.edge.log.database import LOG_APPLICATION_ID, LOG_VERSION, connect_read_only, is_database, open_log
from railedge.edge.log.versions import office_json
from railedge.edge.log.waveforms import waveform_path
from railedge.edge.stored import refuse_newer
from railedge.firmware_bridge.common.messages import RailedgeError, logger

_KINDS = "SELECT DISTINCT (SELECT simulated FROM passes WHERE acquisition_id = acquisitions.id) FROM acquisitions"


def open_source(path: Path) -> sqlite3.Connection:
    db = connect_read_only(path)
    db.isolation_level, db.row_factory = None, sqlite3.Row
    return db


def is_writable(path: Path) -> bool:
    """The mode is asked too, since root may write what was meant to be left alone."""
    path = path.resolve()
    return all(os.access(each, os.W_OK) and each.stat().st_mode & 0o222 for each in (path, path.parent))


def check_sources(paths: Sequence[Path], office: Path) -> tuple[list[Path], bool]:
    """The logs to merge, each once, and whether the office is one of simulated track."""
    sources: dict[Path, set[int]] = {}
    stores = {waveform_path(path).resolve() for path in (*paths, office)}  # as `*.db` names them
    for path in paths:
        if not path.exists():
            raise RailedgeError(f"there is no log at {path}. Check the path.")
        if office.exists() and path.samefile(office):
            logger.info(f"{path} is the log that is merged into, and is passed over.")
        elif path.resolve() not in stores and not any(path.samefile(other) for other in sources):
            sources[path] = _check_source(path)
    own = _check_office(office)
    is_simulated = own == {1} if own else not any(0 in kinds for kinds in sources.values())
    for path, kinds in sources.items():
        if kinds and is_simulated not in kinds:
            found, wanted = ("real", "simulated") if is_simulated else ("simulated", "real")
            raise RailedgeError(f"{path} is of {found} track, which must not join {wanted}. Give it another --log.")
    for path in (path for path, kinds in sources.items() if len(kinds) > 1):
        logger.warning(
            f"{path} has both real and simulated passes. The {'real' if is_simulated else 'simulated'} are left out."
        )
    return list(sources), is_simulated


def _check_source(path: Path) -> set[int]:
    if not is_database(path):
        raise RailedgeError(f"{path} is not a railedge log. `railedge analyze` makes one of a recording.")
    if damage := find_damage(path):
        raise RailedgeError(f"{path} is damaged ({damage}), so nothing was merged. Copy it again, or leave it out.")
    with closing(open_source(path)) as db:
        if db.execute("PRAGMA application_id").fetchone()[0] != LOG_APPLICATION_ID:
            raise RailedgeError(f"{path} is not a railedge log. Check the path.")
        refuse_newer(str(path), db.execute("PRAGMA user_version").fetchone()[0], LOG_VERSION)
        return _kinds(db)


def _check_office(path: Path) -> set[int]:
    if not path.exists():
        return set()
    refuse_damaged(path)
    with closing(open_log(path)) as db:
        if not office_json(db) and db.execute("SELECT 1 FROM runs UNION ALL SELECT 1 FROM passes").fetchone():
            raise RailedgeError(f"{path} is a car's own log. Give --log a new file, and merge this one into it too.")
        return _kinds(db)


def _kinds(db: sqlite3.Connection) -> set[int]:
    return {row[0] for row in db.execute(_KINDS)} - {None}
