"""Marking the passes that show a change of the car.

Such passes stay out of the histories, and out of the past that later passes are held against.
"""

import math
import sqlite3

from railedge.edge import quality
from railedge.edge.log.facts import FactStore
from railedge.edge.log.past_steps import LEVELS, SOUND, step_from_past
from railedge.edge.measurements.departures import LONGEST_STRETCH, DepartureWatch

_FEWEST_SEGMENTS, _MOST_SEGMENTS = 8, 20

_SIDES = "SELECT DISTINCT rig_id, side FROM passes WHERE time_s >= ? AND rail_spectrum IS NOT NULL"
_CONTEXT = f"SELECT time_s, car_change FROM passes WHERE {SOUND} AND time_s < :since ORDER BY time_s DESC LIMIT :most"
_PASSES = f"""
SELECT id, segment_id, time_s, rig_id, side, load, response_id, car_change, car_changed_under, {LEVELS}
FROM passes LEFT JOIN roughness ON pass_id = id WHERE {SOUND} AND time_s >= :start ORDER BY time_s
"""
_FLAG = """
UPDATE passes SET car_change = ?1,
car_changed_under = iif(?1 IS NULL, NULL, coalesce((SELECT response_id FROM roughness WHERE pass_id = id), ''))
WHERE id = ?2
"""
_FLAG_OF = "SELECT car_change, car_changed_under FROM passes WHERE id = ?"
_SEGMENTS_OF_A_RAIL = "SELECT count(*) / count(DISTINCT rail) FROM (SELECT rail FROM segments LIMIT ?)"

_Flag = tuple[str | None, str | None]  # the reason, and the response that it was found under
_Key = tuple[int, int, float]  # a pass, its segment and its time
_UNFLAGGED: _Flag = (None, None)


def review_car(facts: FactStore, since_s: float) -> tuple[set[int], bool]:
    """Judges the passes from that time on again. Gives the segments that changed, and whether any pass is flagged."""
    segment_ids: set[int] = set()
    is_flagged = False
    for side in facts.db.execute(_SIDES, (since_s,)).fetchall():
        changed, has_flags = _review_side(facts, dict(side), since_s)
        segment_ids, is_flagged = segment_ids | changed, is_flagged or has_flags
    return segment_ids, is_flagged


def first_flagged_s(db: sqlite3.Connection, response_id: str) -> float:
    """When the car was first seen to have departed from that response, or infinity. A mount is to be repaired."""
    query = "SELECT min(time_s) FROM passes WHERE car_changed_under = ? AND car_change = ?"
    (time_s,) = db.execute(query, (response_id, quality.CAR_CHANGED)).fetchone()
    return math.inf if time_s is None else float(time_s)


def _review_side(facts: FactStore, side: dict[str, str], since_s: float) -> tuple[set[int], bool]:
    """Remembers only the passes that are or were flagged, since a whole log may go by."""
    db = facts.db
    window = max(_FEWEST_SEGMENTS, min(_MOST_SEGMENTS, db.execute(_SEGMENTS_OF_A_RAIL, (100,)).fetchone()[0]))
    # Only a flagged stretch has to be followed from its start, since it may yet turn out to be the rail's.
    context = db.execute(_CONTEXT, side | {"since": since_s, "most": (LONGEST_STRETCH + 1) * window}).fetchall()
    context = context if any(row["car_change"] for row in context) else context[: 2 * window]
    start_s = context[-1]["time_s"] if context else since_s
    before: dict[_Key, _Flag] = {}
    now: dict[_Key, _Flag] = {}

    def put(key: _Key, reason: str | None) -> None:
        if reason or now.get(key, _UNFLAGGED) != _UNFLAGGED:
            db.execute(_FLAG, (reason, key[0]))
            now[key] = tuple(db.execute(_FLAG_OF, key[:1]).fetchone())

    watch = DepartureWatch(window)
    for row in db.execute(_PASSES, side | {"start": start_s}):
        key, is_open = (row["id"], row["segment_id"], row["time_s"]), row["time_s"] >= since_s
        if row["car_change"]:
            before[key] = now[key] = row["car_change"], row["car_changed_under"]
        if is_open:
            put(key, None)
        settled, reason = watch.add(step_from_past(facts, row))
        for step in settled if is_open else ():  # what the earlier passes settled is in the log already
            put((step.pass_id, step.segment_id, step.time_s), reason)
    changed = {key[1] for key, flag in now.items() if flag != before.get(key, _UNFLAGGED)}
    return changed, any(flag[0] and key[2] >= since_s for key, flag in now.items())
