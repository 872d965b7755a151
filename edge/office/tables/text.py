"""Tables as CSV and GeoJSON."""

import csv
import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, TextIO

from railedge.edge.position.route import Route
from railedge.edge.table import Columns, Table, cells_of, rows_of
from railedge.firmware_bridge.blocks import Array

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_WORDS = {None: "", True: "true", False: "false"}


def write_csv(batches: Iterable[Table], columns: Columns, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    for batch in batches:
        writer.writerows(zip(*(_texts(name, kind, batch[name]) for name, kind in columns.items()), strict=True))


def _texts(name: str, kind: type, column: Array) -> list[Any]:
    if kind is float:
        pattern = "%.12g," if name.endswith("_m") else "%.7g,"
        return (pattern * len(column) % tuple(column.tolist())).replace("nan", "").split(",")[:-1]
    if kind is bool:
        return [_WORDS[cell] for cell in column.tolist()]
    return [cell and _inert(cell) for cell in column.tolist()] if kind is str else cells_of(column)


@lru_cache(maxsize=1024)
def _inert(text: str) -> str:
    """A spreadsheet would run some text as a formula, also after spaces. A lone CR would end the row."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if text.lstrip(" \n").startswith(_FORMULA_STARTS) else text


def write_geojson(batches: Iterable[Table], routes: Mapping[str, Route], file: TextIO) -> None:
    """A row off every route has no geometry."""

    @lru_cache(maxsize=1 << 16)
    def geometry(line: str, start_m: float, end_m: float) -> str:
        degrees = routes[line].between(start_m, end_m) if line in routes else None
        return json.dumps(None if degrees is None else {"type": "LineString", "coordinates": degrees.round(7).tolist()})

    file.write('{"type": "FeatureCollection", "features": [')
    for number, row in enumerate(rows_of(batches)):
        shape = geometry(row["line"], row["start_m"], row["end_m"]) if "start_m" in row else "null"
        properties = json.dumps(row, ensure_ascii=False)
        comma = "," if number else ""
        file.write(f'{comma}\n{{"type": "Feature", "geometry": {shape}, "properties": {properties}}}')
    file.write("\n]}\n")
