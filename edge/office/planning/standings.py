"""Each segment's latest verdict: the pass that it is judged by, and what has happened to it since."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from railedge.edge.config import DAY_S, Limits
from railedge.edge.log.database import Database, from_blob
from railedge.edge.log.results import BOUND_COLUMNS, COLUMNS, KEY_COLUMNS, LEVEL_COLUMNS, SPECTRUM_COLUMNS, read_batches
from railedge.edge.log.rules import logged_record
from railedge.edge.log.selection import EVERYTHING, Selection
from railedge.edge.log.verdicts import SelectedPasses
from railedge.edge.office.planning.doubts import Doubt, doubt_of
from railedge.edge.office.planning.work import Marked, Work
from railedge.edge.predictions.context import Rules
from railedge.edge.table import rows_of

Row = dict[str, Any]

ROW_COLUMNS = COLUMNS | SPECTRUM_COLUMNS | BOUND_COLUMNS | KEY_COLUMNS


@dataclass(frozen=True)
class Standing:
    row: Row  # of the results, with the spectrum and the keys
    limits: Limits
    unground_m: tuple[float, float] | None  # the part that this pass still describes
    ground_s: float | None = None  # when the last of it was ground or renewed, if all has been
    failed_s: float | None = None  # it was marked as failed, and not put right since
    clipped_s: float | None = None  # since when it has clipped the sensor, on more than one day, with no valid pass
    doubt: Doubt | None = None  # of its latest valid pass, which need not be `row`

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
        row = self.row
        days = row["days_to_limit"]
        due_s = -np.inf if days is None or self.is_over else -(row["time_s"] + days * DAY_S)
        share = self.share_of_limit or 0.0
        return self.is_over, due_s, bool(row["corrugated"]), share, row["chi"] is not None, row["time_s"]


def read_standings(db: Database, selection: Selection = EVERYTHING) -> list[Standing]:
    """By line, rail and chainage. A segment with no valid pass has none.

    If the latest valid pass lacks a band or the CHI, the latest pass that has it counts too. The worst result decides.
    """
    passes = SelectedPasses(db, selection)
    work = Work(db, selection)
    latest = _rows(db, passes.latest_valid_ids())
    earlier_ids: list[int] = []
    for row in latest:
        lacking = {name for name in ("chi", *_limits_of(db, row).by_column) if row[name] is None}
        if all(row[name] is None for name in LEVEL_COLUMNS):  # its car may have no limits of its own either
            lacking.add("rms_100_300_um")
        if lacking:
            earlier_ids += _having(lacking, passes.earlier_in_life(row, _life_begun_s(work, row)))
    earlier = defaultdict(list)
    for row in _rows(db, earlier_ids):
        earlier[row["segment_id"]].append(row)
    standings = []
    for row in latest:
        first_s, last_s = passes.clipped_after(row)
        clipped_s = first_s if first_s and last_s - first_s > DAY_S / 2 else None
        doubt = doubt_of(row, _limits_of(db, row))
        counted = [_standing(db, work, each, clipped_s, doubt) for each in (row, *earlier[row["segment_id"]])]
        standings.append(max(counted, key=lambda each: each.gravity) if len(counted) > 1 else counted[0])
    return sorted(standings, key=lambda each: (each.row["line"], each.row["rail"], each.row["start_m"]))


def _limits_of(db: Database, row: Row) -> Limits:
    return logged_record(db, row["rules_id"], Rules).limits


def place_of(row: Row) -> Marked:
    return Marked(row["line"], row["rail"], row["start_m"], row["end_m"], row["time_s"])


def _rows(db: Database, pass_ids: Collection[int]) -> list[Row]:
    return list(rows_of(read_batches(db, ROW_COLUMNS, pass_ids=pass_ids)))


def _life_begun_s(work: Work, row: Row) -> float:
    return max((mark.time_s for mark in work.on(place_of(row)) if mark.time_s <= row["time_s"]), default=0.0)


def _having(lacking: set[str], passes: Iterable[Sequence[Any]]) -> Iterator[int]:
    for pass_id, chi, *blobs in passes:
        levels = from_blob(b"".join(filter(None, blobs))).tolist()
        has = {name for name, um in zip(LEVEL_COLUMNS, levels, strict=False) if um >= 0}
        if chi is not None:
            has.add("chi")
        if lacking & has:
            yield pass_id
        if not (lacking := lacking - has):
            return


def _standing(db: Database, work: Work, row: Row, clipped_s: float | None, doubt: Doubt | None) -> Standing:
    place = place_of(row)
    unground_m = work.left_undone(place)
    return Standing(
        row,
        _limits_of(db, row),
        unground_m,
        ground_s=None if unground_m else max(mark.time_s for mark in work.on(place)),
        failed_s=min((mark.time_s for mark in work.failures_on(place)), default=None),
        clipped_s=clipped_s,
        doubt=doubt,
    )
