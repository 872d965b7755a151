"""The log's tables, for a notebook. Each is a dict of NumPy arrays, which `pandas.DataFrame` takes as it is."""

from contextlib import closing
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from railedge.edge.log.database import open_log
from railedge.edge.log.runs import read_status
from railedge.edge.log.selection import Selection
from railedge.edge.office.planning.stretches import WITHIN_DAYS
from railedge.edge.office.planning.tables import grinding_table, passes_table
from railedge.edge.table import Columns, Table, joined, table_of
from railedge.firmware_bridge.common.messages import RailedgeError

__all__ = ["RailedgeError", "forecasts", "grinding_list", "marks", "results", "status"]

_Log = str | PathLike[str]
_PLACE: Columns = {"line": str, "rail": str, "start_m": float, "end_m": float}
_FORECASTS = """
SELECT passes.time_s AS time, line, segments.rail, start_m, end_m, steps_ahead, forecasts.time_s AS forecast_time,
    chi, chi_low, chi_high
FROM segments JOIN passes ON segments.id = segment_id JOIN forecasts ON pass_id = passes.id
WHERE {} ORDER BY 1, 2, 4, 3, 6
"""
# A mark takes the names of both tables, so that the same filters hold.
_MARKS = """
SELECT time_s AS time, line, rail, start_m, end_m, kind, note
FROM (SELECT line, rail, from_m AS start_m, to_m AS end_m, time_s, kind, note, '' AS faults FROM marks) AS segments
WHERE {} ORDER BY 1, 2, 4, 3
"""


def results(log: _Log = "railedge.db", *, latest: bool = False, spectrum: bool = False, **filters: Any) -> Table:
    """A row for each pass. The filters are `line`, `rail`, `from_m`, `to_m`, `since` and `until`."""
    with closing(open_log(Path(log))) as db:
        columns, batches = passes_table(db, _selection(filters), latest=latest, spectrum=spectrum)
        return joined(batches, columns)


def grinding_list(log: _Log = "railedge.db", *, within_days: float = WITHIN_DAYS, **filters: Any) -> Table:
    """A row for each stretch, the most urgent first."""
    with closing(open_log(Path(log))) as db:
        columns, batches = grinding_table(db, _selection(filters), within_days)
        return joined(batches, columns)


def forecasts(log: _Log = "railedge.db", **filters: Any) -> Table:
    """A row for each step that each pass forecast."""
    ahead: Columns = {"steps_ahead": int, "forecast_time": datetime, "chi": float, "chi_low": float, "chi_high": float}
    return _query(log, _FORECASTS, {"time": datetime} | _PLACE | ahead, filters)


def marks(log: _Log = "railedge.db", **filters: Any) -> Table:
    """A row for each grinding, renewal and failure of each rail."""
    return _query(log, _MARKS, {"time": datetime} | _PLACE | {"kind": str, "note": str}, filters, passes="segments")


def status(log: _Log = "railedge.db") -> dict[str, Any]:
    """What `railedge status --json` prints."""
    with closing(open_log(Path(log))) as db:
        return read_status(db)


def _query(log: _Log, query: str, columns: Columns, filters: dict[str, Any], passes: str = "passes") -> Table:
    selection = _selection(filters)
    condition, values = selection.where()
    with closing(open_log(Path(log))) as db:
        selection.require_line_in(db)
        return table_of(
            db.execute(query.format(condition.replace("passes.", f"{passes}.")), values).fetchall(), columns
        )


def _selection(filters: dict[str, Any]) -> Selection:
    try:
        return Selection.of(**filters)
    except (TypeError, AttributeError):
        raise RailedgeError(f"the filters are line, rail, from_m, to_m, since and until, not {filters}.") from None
