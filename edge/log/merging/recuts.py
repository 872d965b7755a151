"""One stream that two logs have cut differently, as when a log is begun anew from its captures."""

from typing import NamedTuple

from railedge.edge.log.database import Database
from railedge.edge.log.rules import logged_record
from railedge.edge.rig import Rig

_PASSES = "SELECT first_sample, rail, version, side, origin, rig_id, speed_mps, faults FROM passes"


class _Cut(NamedTuple):
    first_sample: int
    end_sample: float
    origin: str
    rank: tuple[bool, int]
    key: tuple[int, str, int]


def superseded_passes(db: Database, acquisition_id: int) -> set[tuple[int, str, int]]:
    """The first sample, rail and version of each pass that a better one from another log largely overlaps."""
    query = "SELECT count(DISTINCT origin) FROM passes WHERE acquisition_id = ?"
    if db.value(query, (acquisition_id,)) < 2:
        return set()
    rows = db.execute(f"{_PASSES} WHERE acquisition_id = ? ORDER BY first_sample", (acquisition_id,))
    superseded: set[tuple[int, str, int]] = set()
    open_cuts: dict[str, list[_Cut]] = {}
    for row in rows:
        layout = logged_record(db, row["rig_id"], Rig).layout
        first = row["first_sample"]
        samples = layout.length_m / row["speed_mps"] * layout.rate_hz if row["speed_mps"] else layout.points
        cut = _Cut(first, first + samples, row["origin"], (not row["faults"], row["version"]), row[:3])
        others = [other for other in open_cuts.get(row["side"], []) if other.end_sample > first]
        for other in others:
            shorter = min(samples, other.end_sample - other.first_sample)
            if other.origin != cut.origin and min(other.end_sample, cut.end_sample) - first > shorter / 2:
                superseded.add(min(cut, other, key=lambda each: each.rank).key)
        open_cuts[row["side"]] = [*others, cut]
    return superseded
