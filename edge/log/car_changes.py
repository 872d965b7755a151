"""Noticing a change of the car: a step in every band, on segment after segment.

Corrugation grows, and is ground, in a band or two and in patches. A remounted sensor or a new wheelset
moves everything at once. Such passes stay out of the histories until the response is calibrated anew.
"""

import math
import sqlite3
from collections import deque

import numpy as np

from railedge.edge.log.database import from_blob
from railedge.edge.log.facts import MARK_APPLIES
from railedge.firmware_bridge.settings import RAILS

_STEP_DB = 4.0
_AGREEING = 0.9
_FEWEST_SEGMENTS, _MOST_SEGMENTS = 8, 20

_PASSES = """
SELECT id, segment_id, time_s, response_id, rms_um FROM passes JOIN roughness ON pass_id = id
WHERE rig_id = :rig AND side = :side AND time_s >= coalesce((
    SELECT time_s FROM passes WHERE rig_id = :rig AND side = :side AND time_s < :since
    ORDER BY time_s DESC LIMIT 1 OFFSET :context), 0)
ORDER BY time_s
"""
_EARLIER = f"""
SELECT rms_um FROM passes INDEXED BY passes_by_segment JOIN roughness ON pass_id = id
WHERE segment_id = :segment_id AND time_s < :time_s AND response_id = :response_id
AND car_changed_under IS NOT response_id AND time_s >= coalesce((
    SELECT max(time_s) FROM segments JOIN marks ON {MARK_APPLIES}
    WHERE segments.id = :segment_id AND time_s <= :time_s AND kind != 'failed'), 0)
ORDER BY time_s DESC LIMIT 3
"""
_FLAGGED = """
SELECT id, segment_id FROM passes JOIN roughness ON pass_id = id
WHERE rig_id = :rig AND car_changed_under IS NOT NULL AND car_changed_under = response_id AND time_s >= :since
"""


def review_car(db: sqlite3.Connection, rig_id: str, since_s: float) -> tuple[set[int], bool]:
    """Judges the passes from that time on again. Gives the segments that changed, and whether any pass is flagged."""
    scope = {"rig": rig_id, "since": since_s}
    before = dict(map(tuple, db.execute(_FLAGGED, scope)))
    db.executemany("UPDATE passes SET car_changed_under = NULL WHERE id = ?", [(pass_id,) for pass_id in before])
    flagged: dict[int, int] = {}
    window = int(
        np.clip(db.execute("SELECT max(id) / 2 FROM segments").fetchone()[0] or 0, _FEWEST_SEGMENTS, _MOST_SEGMENTS)
    )
    for side in RAILS:
        recent: deque[tuple[sqlite3.Row, int]] = deque(maxlen=window)
        for row in db.execute(_PASSES, scope | {"side": side, "context": window}).fetchall():
            if (step := _step(db, row)) is None:
                continue
            recent.append((row, step))
            if abs(sum(each for _, each in recent)) >= _AGREEING * window:
                for stepped in (each for each, own in recent if own and each["id"] not in flagged):
                    flagged[stepped["id"]] = stepped["segment_id"]
                    db.execute("UPDATE passes SET car_changed_under = :response_id WHERE id = :id", dict(stepped))
    return {(before | flagged)[pass_id] for pass_id in before.keys() ^ flagged.keys()}, bool(flagged)


def first_flagged_s(db: sqlite3.Connection, response_id: str) -> float:
    """When the car was first seen to have departed from that response, or infinity."""
    (time_s,) = db.execute("SELECT min(time_s) FROM passes WHERE car_changed_under = ?", (response_id,)).fetchone()
    return math.inf if time_s is None else float(time_s)


def _step(db: sqlite3.Connection, row: sqlite3.Row) -> int | None:
    """+1 or −1 where every band has stepped that way from the segment's latest passes."""
    earlier = [from_blob(each["rms_um"]) for each in db.execute(_EARLIER, dict(row))]
    if not earlier:
        return None
    steps_db = 20 * (np.log10(from_blob(row["rms_um"])) - np.log10(earlier).mean(axis=0))
    steps_db = steps_db[np.isfinite(steps_db)]
    return int(steps_db.min() >= _STEP_DB) - int(steps_db.max() <= -_STEP_DB) if len(steps_db) >= 2 else None
