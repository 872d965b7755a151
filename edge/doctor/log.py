"""Whether the daemon could go on with the log."""

import os
from contextlib import closing
from pathlib import Path

from railedge.edge.doctor import Finding
from railedge.edge.log.damage import find_damage
from railedge.edge.log.database import DatabaseError
from railedge.edge.log.formats import LOG
from railedge.edge.log.ownership import has_daemon


def check_log(log: Path) -> Finding:
    if not log.exists():
        return Finding("ok", f"There is no log at {log} yet. The first run makes it.")
    if not log.is_file():
        return Finding("failed", f"{log} is not a file.", "Give --log the name of a file.")
    try:
        damage = find_damage(log)
    except DatabaseError as error:
        return Finding("failed", f"{log} cannot be read: {error}.", "Check its permissions, and the disk.")
    if damage:
        remedy = "If it is a railedge log, restore a copy. Otherwise correct --log."
        return Finding("failed", f"{log} is damaged, or is no log: {damage}.", remedy)
    with closing(LOG.open_as_it_is(log, read_only=True)) as db:  # which refuses a newer log, or another program's
        version = db.format_version
    if has_daemon(log):
        return Finding("ok", f"{log} is intact, and the daemon is writing it.")
    for path in (log, Path(f"{log.resolve()}-wal"), Path(f"{log.resolve()}-shm")):
        if path.exists() and not os.access(path, os.W_OK):
            return Finding(
                "failed", f"This user cannot write {path}.", "Change its owner, or run as the service's user."
            )
    if version == 0:
        return Finding("ok", f"{log} is still empty.")
    upgrade = f" The next run upgrades it to {LOG.version}." if version < LOG.version else ""
    return Finding("ok", f"{log} is intact, in format version {version}.{upgrade}")
