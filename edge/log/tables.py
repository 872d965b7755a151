"""Writing results as CSV and Parquet."""

import csv
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from railedge.firmware_bridge.errors import RailedgeError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_ROWS_PER_GROUP = 50_000


def write_csv(rows: Iterable[dict[str, Any]], columns: dict[str, type], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(name, value) for name, value in row.items()] for row in rows)


def _cell(name: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float | int):
        return f"{value:.12g}" if name.endswith("_m") else f"{value:.7g}"
    return f"'{value}" if value.startswith(_FORMULA_STARTS) else str(value)  # a spreadsheet would run it


def write_parquet(rows: Iterable[dict[str, Any]], columns: dict[str, type], path: Path) -> None:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise RailedgeError("Parquet needs pyarrow. Install the extra `parquet`.") from None
    types = {str: pyarrow.string(), float: pyarrow.float64(), int: pyarrow.int64(), bool: pyarrow.bool_()}
    schema = pyarrow.schema({name: types[kind] for name, kind in columns.items()})
    remaining = iter(rows)
    with parquet.ParquetWriter(path, schema) as writer:
        while group := list(islice(remaining, _ROWS_PER_GROUP)):
            writer.write_table(pyarrow.Table.from_pylist(group, schema))
