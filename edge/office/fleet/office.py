"""An office log as a whole: its settings, and the names of its cars."""

import math
import sqlite3
from collections import defaultdict
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from railedge.edge.config import CarSettings
from railedge.edge.log.database import is_database, open_log, transaction
from railedge.edge.log.due import make_due
from railedge.edge.log.versions import office_json
from railedge.edge.office.fleet.histories import catch_up_office
from railedge.edge.office.fleet.settings import OfficeConfig, OfficeSettings, load_office_config
from railedge.firmware_bridge.common.messages import RailedgeError

_ORIGINS = """
SELECT id, own_name, start_s, dated_by,
    (SELECT time_s FROM passes WHERE acquisition_id = acquisitions.id ORDER BY first_sample DESC) AS end_s,
    (SELECT origin FROM passes WHERE acquisition_id = acquisitions.id ORDER BY version DESC) AS origin
FROM acquisitions WHERE origin IS NOT NULL ORDER BY start_s
"""


def is_office_log(path: Path) -> bool:
    if not is_database(path):
        return False
    with closing(open_log(path)) as db:
        return office_json(db) is not None


def default_line(path: Path, config_path: Path) -> str:
    config = load_office_config(config_path)
    if config and "line" in config.track.model_fields_set:
        return config.track.line
    with closing(open_log(path)) as db:
        lines = [str(row[0]) for row in db.execute("SELECT DISTINCT line FROM segments")]
    if len(lines) != 1:
        raise RailedgeError(f"give --line. The office log has {', '.join(map(repr, lines)) or 'none yet'}.")
    return lines[0]


def apply_config(db: sqlite3.Connection, config: OfficeConfig | None, *, rebuild: bool = False) -> OfficeSettings:
    """With no config, the settings stay as they were."""
    with transaction(db):
        was = OfficeSettings.of_log(db)
        settings = OfficeSettings.of_config(config) if config else was
        db.execute("UPDATE this_log SET office = ?1 WHERE office IS NOT ?1", (settings.model_dump_json(),))
        if rebuild or settings.limits != was.limits:
            make_due(db, {row["id"]: -math.inf for row in db.execute("SELECT id FROM segments")})
    return settings


def recompute_office(path: Path, config_path: Path) -> int:
    config = load_office_config(config_path)
    with closing(open_log(path)) as db:
        apply_config(db, config, rebuild=True)
        return catch_up_office(db)


def name_cars(db: sqlite3.Connection) -> set[str]:
    """Logs of one name are one car's if each ended before the next began. Gives the names that had to be told apart."""
    by_name, shared = defaultdict(list), set()
    with transaction(db):
        for row in db.execute(_ORIGINS):
            by_name[row["own_name"]].append(row)
        for name, rows in by_name.items():
            if len({row["origin"] for row in rows}) > 1 and (name == CarSettings().name or _are_side_by_side(rows)):
                shared.add(name)
            names = [(f"{name}-{row['origin'][:6]}" if name in shared else name, row["id"]) for row in rows]
            db.executemany("UPDATE acquisitions SET car = ?1 WHERE id = ?2 AND car != ?1", names)
    return shared


def _are_side_by_side(acquisitions: list[sqlite3.Row]) -> bool:
    dated = [row for row in acquisitions if row["dated_by"]]
    changes = [(one, other) for one, other in pairwise(dated) if one["origin"] != other["origin"]]
    take_turns = len(changes) >= len({row["origin"] for row in dated}) > 0
    return take_turns or any(other["start_s"] <= one["end_s"] for one, other in changes)
