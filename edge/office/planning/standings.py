"""Each segment's latest verdict: the pass that it is judged by, and what has happened to it since."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from railedge.edge import quality
from railedge.edge.config import DAY_S, Limits
from railedge.edge.log.database import from_blob
from railedge.edge.log.facts import FactStore
from railedge.edge.log.results import COLUMNS, KEY_COLUMNS, LEVEL_COLUMNS, SPECTRUM_COLUMNS, read_batches
from railedge.edge.log.selection import EVERYTHING, Selection
from railedge.edge.office.planning.work import Marked, Work
from railedge.edge.predictions.context import Rules
from railedge.edge.table import rows_of

Row = dict[str, Any]

ROW_COLUMNS = COLUMNS | SPECTRUM_COLUMNS | KEY_COLUMNS
IS_SOUND = "faults = '' AND car_change IS NULL AND quality != 'pending'"
_OF_SEGMENT = "FROM passes INDEXED BY passes_by_segment JOIN derived ON derived.pass_id = id"
_LATEST = f"""
SELECT (SELECT id {_OF_SEGMENT} WHERE segment_id = segments.id AND {IS_SOUND} AND {{passes}}
    ORDER BY time_s DESC, id DESC)
FROM segments WHERE {{segments}}
"""
# Another car's lives are numbered in its own way.
_EARLIER = f"""
SELECT id, chi, rms_um, depth_um {_OF_SEGMENT} LEFT JOIN roughness ON roughness.pass_id = id
WHERE segment_id = :segment_id AND time_s BETWEEN :begun_s AND :time_s AND {IS_SOUND} AND {{passes}}
AND (chi NOT NULL OR rms_um NOT NULL) AND (life = :life OR rig_id != (SELECT rig_id FROM passes WHERE id = :pass_id))
ORDER BY time_s DESC LIMIT 200
"""
_CLIPPED = f"""
SELECT min(time_s), max(time_s) FROM passes INDEXED BY passes_by_segment
WHERE segment_id = :segment_id AND time_s > :time_s AND instr(faults, '{quality.CLIPPED}') AND {{passes}}
"""


@dataclass(frozen=True)
class Standing:
    row: Row  # of the results, with the spectrum and the keys
    limits: Limits
    unground_m: tuple[float, float] | None  # the part that this pass still describes
    ground_s: float | None = None  # when the last of it was ground or renewed, if all has been
    failed_s: float | None = None  # it was marked as failed, and not put right since
    clipped_s: float | None = None  # since when it has clipped the sensor, on more than one day, with no sound pass

    @cached_property
    def nearest_limit(self) -> tuple[str, float] | None:
        """The column that is at the largest share of its limit, and that limit."""
        measured = [(name, limit) for name, limit in self.limits.by_column.items() if self.row[name] is not None]
        return max(measured, key=lambda pair: self.row[pair[0]] / pair[1], default=None)

    @property
    def share_of_limit(self) -> float | None:
        return self.nearest_limit and float(self.row[self.nearest_limit[0]] / self.nearest_limit[1])

    @property
    def is_over(self) -> bool:
        """A date of today is only a forecast, and a life also ends by failure."""
        return bool(self.row["days_to_limit"] == 0 and self.row["life_ended"])

    @property
    def gravity(self) -> tuple[bool, float, bool, float, bool, float]:
        """Sorts the verdicts of different passes on one segment, the worst last."""
        row, days = self.row, self.row["days_to_limit"]
        due_s = -np.inf if days is None or self.is_over else -(row["time_s"] + days * DAY_S)
        share = self.share_of_limit or 0.0
        return self.is_over, due_s, bool(row["corrugated"]), share, row["chi"] is not None, row["time_s"]


def read_standings(db: sqlite3.Connection, selection: Selection = EVERYTHING) -> list[Standing]:
    """By line, rail and chainage. A segment with no sound pass has none.

    The latest sound pass may have been too fast for a band, or an uncalibrated car's. Then the latest passes that
    did measure what it lacks are heard too, and the worst verdict stands.
    """
    (of_passes, values), (of_segments, _) = selection.where(segments=False), selection.where(passes=False)
    facts, work = FactStore(db), Work(db, selection)
    latest = _rows(
        db, [pass_id for (pass_id,) in db.execute(_LATEST.format(passes=of_passes, segments=of_segments), values)]
    )
    earlier_query = _EARLIER.format(passes=of_passes)
    earlier_ids: list[int] = []
    for row in latest:
        wanted = {"chi", *facts.record(row["rules_id"], Rules).limits.by_column}
        lacking = {name for name in wanted if row[name] is None}
        if all(row[name] is None for name in LEVEL_COLUMNS):  # its car may have no limits of its own either
            lacking.add("rms_100_300_um")
        if lacking:
            scope = values | row | {"begun_s": _life_begun_s(work, row)}
            earlier_ids += _having(lacking, db.execute(earlier_query, scope))
    others = defaultdict(list)
    for row in _rows(db, earlier_ids):
        others[row["segment_id"]].append(row)
    standings, clipped_query = [], _CLIPPED.format(passes=of_passes)
    for row in latest:
        first_s, last_s = db.execute(
            clipped_query, values | {name: row[name] for name in ("segment_id", "time_s")}
        ).fetchone()
        clipped_s = first_s if first_s and last_s - first_s > DAY_S / 2 else None
        heard = [_standing(facts, work, each, clipped_s) for each in (row, *others[row["segment_id"]])]
        standings.append(max(heard, key=lambda each: each.gravity) if len(heard) > 1 else heard[0])
    return sorted(standings, key=lambda each: (each.row["line"], each.row["rail"], each.row["start_m"]))


def place_of(row: Row) -> Marked:
    return Marked(row["line"], row["rail"], row["start_m"], row["end_m"], row["time_s"])


def _rows(db: sqlite3.Connection, pass_ids: Collection[int | None]) -> list[Row]:
    return list(rows_of(read_batches(db, ROW_COLUMNS, pass_ids=set(filter(None, pass_ids)))))


def _life_begun_s(work: Work, row: Row) -> float:
    return max((mark.time_s for mark in work.on(place_of(row)) if mark.time_s <= row["time_s"]), default=0.0)


def _having(lacking: set[str], passes: Iterator[sqlite3.Row]) -> Iterator[int]:
    for pass_id, chi, *blobs in passes:
        levels = from_blob(b"".join(filter(None, blobs))).tolist()
        has = {name for name, um in zip(LEVEL_COLUMNS, levels, strict=False) if um >= 0} | (
            {"chi"} if chi is not None else set()
        )
        if lacking & has:
            yield pass_id
        if not (lacking := lacking - has):
            return


def _standing(facts: FactStore, work: Work, row: Row, clipped_s: float | None) -> Standing:
    place = place_of(row)
    unground_m = work.left_undone(place)
    return Standing(
        row,
        facts.record(row["rules_id"], Rules).limits,
        unground_m,
        ground_s=None if unground_m else max(mark.time_s for mark in work.on(place)),
        failed_s=min((mark.time_s for mark in work.failures_on(place)), default=None),
        clipped_s=clipped_s,
    )
