"""Finding the passes that a segment is judged by, for the grinding list."""

from collections.abc import Iterator, Mapping
from typing import Any

from railedge.edge import quality
from railedge.edge.log.database import Database, Row
from railedge.edge.log.derived import IS_VALID, SHOWN
from railedge.edge.log.selection import Selection
from railedge.edge.log.stale import Task

_OF_SEGMENT = "FROM passes INDEXED BY passes_by_segment JOIN derived ON derived.pass_id = passes.id"
# A replay that is under way may have given the earlier rows their new numbers already.
_SAME_LIFE = (
    f"(life = :life OR EXISTS (SELECT 1 FROM stale WHERE task = {Task.HISTORY.value} AND subject = :segment_id))"
)
_LATEST = f"""
SELECT (SELECT id {_OF_SEGMENT} WHERE segment_id = segments.id AND {IS_VALID} AND {{passes}}
    ORDER BY time_s DESC, id DESC)
FROM segments WHERE {{segments}}
"""
# Another car's lives are numbered in its own way.
_EARLIER = f"""
SELECT id, chi, {SHOWN["rms_um"]}, {SHOWN["depth_um"]}
{_OF_SEGMENT} LEFT JOIN roughness ON roughness.pass_id = id
WHERE segment_id = :segment_id AND time_s BETWEEN :begun_s AND :time_s AND {IS_VALID} AND {{passes}}
AND (chi NOT NULL OR rms_um NOT NULL) AND ({_SAME_LIFE} OR rig_id != (SELECT rig_id FROM passes WHERE id = :pass_id))
ORDER BY time_s DESC LIMIT 200
"""
_CLIPPED = f"""
SELECT min(time_s), max(time_s) FROM passes INDEXED BY passes_by_segment
WHERE segment_id = :segment_id AND time_s > :time_s AND instr(faults, '{quality.CLIPPED}') AND {{passes}}
"""
_AGAINST_LIMIT = f"""
SELECT time_s, days_to_limit = 0 AND life_ended {_OF_SEGMENT}
WHERE segment_id = :segment_id AND time_s <= :time_s AND {_SAME_LIFE} AND {IS_VALID}
AND instr(unavailable, '{quality.LIMIT_UNMEASURED}') = 0 ORDER BY time_s DESC
"""


class SelectedPasses:
    """Where a method takes a row, it is one of the results with its keys."""

    def __init__(self, db: Database, selection: Selection) -> None:
        self._db = db
        self._of_segments, self._values = selection.where(passes=False)
        self._of_passes, _ = selection.where(segments=False)

    def latest_valid_ids(self) -> list[int]:
        """One for each segment that has any."""
        query = _LATEST.format(passes=self._of_passes, segments=self._of_segments)
        return list(filter(None, self._db.values(query, self._values)))

    def earlier_in_life(self, row: Mapping[str, Any], begun_s: float) -> Iterator[Row]:
        """The id, the CHI, the RMS and the depth of each valid pass, the latest first."""
        return self._db.execute(_EARLIER.format(passes=self._of_passes), {**self._values, **row, "begun_s": begun_s})

    def clipped_after(self, row: Mapping[str, Any]) -> Row:
        """The times of the first and the last pass that clipped the sensor."""
        values = self._values | {"segment_id": row["segment_id"], "time_s": row["time_s"]}
        times: Row = self._db.execute(_CLIPPED.format(passes=self._of_passes), values).fetchone()
        return times


def crossing_of_limit(db: Database, row: Mapping[str, Any]) -> tuple[float | None, float]:
    """For a pass that is over a limit: the times of the last pass under it and of the first over it."""
    over_s = row["time_s"]
    for time_s, is_over in db.execute(_AGAINST_LIMIT, row):
        if not is_over:
            return time_s, over_s
        over_s = time_s
    return None, over_s
