"""The periods in which a car was faulty, and the passes that its review compares to find them."""

from collections.abc import Iterable, Iterator
from typing import Any

from railedge.edge import quality
from railedge.edge.log.database import Database
from railedge.edge.log.marks import MARK_APPLIES
from railedge.edge.log.stale import make_reviews_stale
from railedge.edge.measurements.departures import CarFault

Compared = Any  # a pass with its levels, by the names of their columns

COMPARABLE = "faults = '' AND rail_spectrum NOT NULL"
FAULT_OF_PASS = """(
    SELECT iif(from_s <= passes.time_s, reason, NULL) FROM car_faults
    WHERE car_faults.rig_id = passes.rig_id AND car_faults.side = passes.side AND to_s >= passes.time_s
    ORDER BY to_s LIMIT 1
)"""

_LIKE_SPEEDS = 1.22  # with no response. It spans the speeds that one baseline serves
_LEVELS = "id, time_s, ground_speed_mps AS speed, speed_spread, offset_ms2, rail_spectrum, track"
_OF_RIG = f"""
SELECT segment_id, rig_id, side, load, response_id, coalesce(origin, '') AS origin, {_LEVELS},
    isolated IS NULL AS has_wheel,
    was_flagged IS 0 AND NOT EXISTS (SELECT 1 FROM refits WHERE refits.origin = passes.origin) AS is_cleared
FROM passes INDEXED BY passes_by_time LEFT JOIN roughness ON pass_id = id
WHERE time_s > ? AND time_s <= ? AND rig_id = ? AND {COMPARABLE} ORDER BY time_s
"""
_EARLIER = f"""
SELECT {_LEVELS} FROM passes INDEXED BY passes_by_segment LEFT JOIN roughness ON pass_id = id
WHERE segment_id = :segment_id AND time_s < :time_s AND {COMPARABLE}
AND rig_id = :rig_id AND side = :side AND load = :load AND response_id IS :response_id
AND (isolated IS NULL) = :has_wheel
AND (response_id NOT NULL OR max(speed / :speed, :speed / speed) <= {_LIKE_SPEEDS})
AND time_s >= max(
    coalesce((SELECT max(time_s) FROM segments JOIN marks ON {MARK_APPLIES}
        WHERE segments.id = :segment_id AND time_s <= :time_s AND kind != 'failed'), 0),
    coalesce((SELECT max(time_s) FROM refits WHERE origin = :origin AND time_s <= :time_s), 0))
ORDER BY time_s DESC
"""
_WITHIN = """
SELECT segment_id, min(time_s) FROM passes INDEXED BY passes_by_time
WHERE time_s BETWEEN ? AND ? AND rig_id = ? AND side = ? GROUP BY segment_id
"""
_FIRST_CHANGES = """
SELECT response_id, min(time_s) FROM car_faults
CROSS JOIN passes INDEXED BY passes_by_time ON time_s BETWEEN from_s AND to_s JOIN roughness ON pass_id = id
WHERE reason = ? AND passes.rig_id = car_faults.rig_id AND passes.side = car_faults.side GROUP BY response_id
"""


def comparable_passes(db: Database, rig_id: str, after_s: float, until_s: float) -> Iterator[Compared]:
    return db.dicts(_OF_RIG, (after_s, until_s, rig_id))


def earlier_passes(db: Database, later: Compared) -> Iterator[Compared]:
    """The like passes of its segment since the rail or the car was last changed on purpose, the latest first."""
    return db.execute(_EARLIER, later)


def fault_at(db: Database, rig_id: str, side: str, time_s: float) -> str | None:
    query = f"SELECT {FAULT_OF_PASS} FROM (SELECT ? AS rig_id, ? AS side, ? AS time_s) AS passes"
    reason: str | None = db.value(query, (rig_id, side, time_s))
    return reason


def has_fault_since(db: Database, rig_id: str, since_s: float) -> bool:
    return bool(db.value("SELECT 1 FROM car_faults WHERE rig_id = ? AND to_s >= ?", (rig_id, since_s)))


def read_faults(db: Database, rig_id: str, side: str) -> list[CarFault]:
    query = "SELECT from_s, to_s, reason FROM car_faults WHERE rig_id = ? AND side = ? ORDER BY to_s"
    return [CarFault(*row) for row in db.execute(query, (rig_id, side))]


def put_faults(db: Database, rig_id: str, side: str, faults: Iterable[CarFault]) -> None:
    db.execute("DELETE FROM car_faults WHERE rig_id = ? AND side = ?", (rig_id, side))
    db.executemany("INSERT INTO car_faults VALUES (?, ?, ?, ?, ?)", ((rig_id, side, *fault) for fault in faults))


def segments_crossed(db: Database, rig_id: str, side: str, from_s: float, to_s: float) -> list[tuple[int, float]]:
    """Each with the time of its first pass in that period."""
    return [(segment_id, time_s) for segment_id, time_s in db.execute(_WITHIN, (from_s, to_s, rig_id, side))]


def first_changes_s(db: Database) -> dict[str, float]:
    """By response: when the car was first seen to differ from it. A loose mount is no such change: it is repaired."""
    return dict(db.execute(_FIRST_CHANGES, (quality.CAR_CHANGED,)).fetchall())


def add_refit(db: Database, time_s: float, origin: str = "") -> None:
    if db.execute("INSERT OR IGNORE INTO refits VALUES (?, ?)", (origin, time_s)).rowcount and time_s > 0:
        make_reviews_stale(db, time_s)
