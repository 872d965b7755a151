"""A table as an array for each column. A long one comes in batches."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from railedge.firmware_bridge.blocks import Array

Columns = dict[str, type]
Table = dict[str, Array]


def column_of(values: Sequence[Any] | Array, kind: type) -> Array:
    """Times are given in seconds. An empty cell becomes NaN, NaT or None, by the kind."""
    if kind is float:
        return np.array(values, np.float64)
    if kind is datetime:
        return np.asarray((np.round(np.array(values, np.float64) * 1e6) // 1000).astype("datetime64[ms]"))
    return np.array(
        values if kind is not bool else [None if value is None else bool(value) for value in values], object
    )


def table_of(rows: Sequence[dict[str, Any]], columns: Columns) -> Table:
    return {name: column_of([row[name] for row in rows], kind) for name, kind in columns.items()}


def joined(batches: Iterable[Table], columns: Columns) -> Table:
    parts = [table_of([], columns), *batches]
    return {name: np.concatenate([part[name] for part in parts]) for name in columns}


def cells_of(column: Array) -> list[Any]:
    """Plain values, with times in ISO 8601 and None for an empty cell."""
    if column.dtype.kind == "M":
        return [None if text == "NaT" else f"{text}Z" for text in np.datetime_as_string(column).tolist()]
    cells: list[Any] = (np.where(np.isnan(column), None, column) if column.dtype.kind == "f" else column).tolist()  # type: ignore[call-overload]
    return cells


def rows_of(batches: Iterable[Table]) -> Iterator[dict[str, Any]]:
    for batch in batches:
        for cells in zip(*map(cells_of, batch.values()), strict=True):
            yield dict(zip(batch, cells, strict=True))
