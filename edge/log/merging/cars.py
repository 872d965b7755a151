"""What a log holds as a whole: its cars, and the kind of track that they measured."""

from collections import defaultdict
from functools import partial
from itertools import pairwise

from railedge.edge.config import CarSettings
from railedge.edge.log.database import Database, Row

_ORIGINS = """
SELECT id, car, own_name, start_s, dated_by,
    (SELECT time_s FROM passes WHERE acquisition_id = acquisitions.id ORDER BY first_sample DESC) AS end_s,
    (SELECT origin FROM passes WHERE acquisition_id = acquisitions.id ORDER BY version DESC) AS origin
FROM acquisitions WHERE origin IS NOT NULL ORDER BY start_s
"""


def name_cars(db: Database) -> set[str]:
    """Logs of one name are one car's if each ended before the next began. Gives the names that had to be told apart."""
    by_name = defaultdict(list)
    for row in db.execute(_ORIGINS):
        by_name[row["own_name"]].append(row)
    shared = {name for name, rows in by_name.items() if _are_several_cars(name, rows)}
    renamings = []
    for name, rows in by_name.items():
        for row in rows:
            car = f"{name}-{row['origin'][:6]}" if name in shared else name
            if car != row["car"]:
                renamings.append((car, row["id"]))
    db.write_in_turns(renamings, partial(db.execute, "UPDATE acquisitions SET car = ? WHERE id = ?"))
    return shared


def _are_several_cars(name: str, acquisitions: list[Row]) -> bool:
    has_several_logs = len({row["origin"] for row in acquisitions}) > 1
    return has_several_logs and (name == CarSettings().name or _are_side_by_side(acquisitions))


def _are_side_by_side(acquisitions: list[Row]) -> bool:
    dated = [row for row in acquisitions if row["dated_by"]]
    changes = [(one, other) for one, other in pairwise(dated) if one["origin"] != other["origin"]]
    take_turns = len(changes) >= len({row["origin"] for row in dated}) > 0
    return take_turns or any(other["start_s"] <= one["end_s"] for one, other in changes)


def simulated_flags(db: Database) -> set[bool]:
    """True if it has simulated passes, and False if it has real ones."""
    query = "SELECT DISTINCT (SELECT simulated FROM passes WHERE acquisition_id = acquisitions.id) FROM acquisitions"
    return {bool(flag) for flag in db.values(query) if flag is not None}


def has_measured(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM runs UNION ALL SELECT 1 FROM passes"))


def lines_cut_differently(db: Database) -> list[str]:
    return db.values("SELECT line FROM segments GROUP BY line HAVING count(DISTINCT round(end_m - start_m, 3)) > 1")
