"""The few columns that the report charts. The whole table of results would take several times as long to read."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from railedge.edge.log.database import Database, Row
from railedge.edge.log.derived import IS_VALID, SHOWN
from railedge.edge.log.marks import MARK_APPLIES, NEAR_MARK
from railedge.edge.log.selection import Selection

_ROWS_PER_BATCH = 500  # more would wake the garbage collector, which costs a third of the time
_PASSES = f"""
SELECT quality, car, simulated, {IS_VALID}, segment_id, time_s, life {{measures}}
FROM passes CROSS JOIN segments ON segments.id = segment_id
JOIN acquisitions ON acquisitions.id = acquisition_id
JOIN derived ON derived.pass_id = passes.id
LEFT JOIN roughness ON roughness.pass_id = passes.id
WHERE {{selected}}
"""
_MARKS = f"""
SELECT segments.id, kind, time_s, from_m, to_m, note, marks.line, marks.rail
FROM marks CROSS JOIN segments ON {MARK_APPLIES} AND {NEAR_MARK}
WHERE {{segments}} AND time_s <= :done_s ORDER BY time_s
"""
_FORECASTS = """
SELECT pass_id, step_s, forecast FROM derived
WHERE pass_id IN (SELECT value FROM json_each(?)) AND forecast IS NOT NULL
"""


def count_passes(db: Database, selection: Selection) -> int:
    condition, values = selection.where()
    return int(
        db.value(f"SELECT count(*) FROM segments JOIN passes ON segments.id = segment_id WHERE {condition}", values)
    )


def charted_passes(
    db: Database, selection: Selection, numbers: Sequence[str], blobs: Mapping[str, bytes]
) -> Iterator[list[tuple[Any, ...]]]:
    """In batches, by column: quality, car, simulated, validity, segment, time, life, these numbers and these blobs.

    Each blob comes with what stands for it where it is missing.
    """
    selected, values = selection.where()
    measures = "".join(
        f", {each}" for each in [*numbers, *(f"coalesce({SHOWN.get(name, name)}, :{name})" for name in blobs)]
    )
    cursor = db.cursor()
    cursor.row_factory = None
    cursor.execute(_PASSES.format(measures=measures, selected=selected), {**values, **blobs})
    while rows := cursor.fetchmany(_ROWS_PER_BATCH):
        yield list(zip(*rows, strict=True))


def marks_by_segment(db: Database, selection: Selection, done_s: float) -> Iterator[Row]:
    """A segment's id, and the kind, time, ends, note, line and rail of a mark on it up to that time."""
    condition, values = selection.where(passes=False)
    return db.execute(_MARKS.format(segments=condition), values | {"done_s": done_s})


def whole_forecasts(db: Database, pass_ids: Collection[int]) -> dict[int, tuple[float, list[list[float | None]]]]:
    """By pass: the length of a step, and for each step ahead the CHI between its low and high ends."""
    rows = db.execute(_FORECASTS, (json.dumps(list(pass_ids)),))
    return {pass_id: (step_s, json.loads(text)) for pass_id, step_s, text in rows}
