"""The log's tables, for a notebook. Each is a dict of NumPy arrays, which `pandas.DataFrame` takes as it is."""

from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

from railedge.edge.history.catch_up import read_log
from railedge.edge.log.formats import LOG, existing_log
from railedge.edge.log.results import forecasts_table, marks_table
from railedge.edge.log.runs import read_status
from railedge.edge.log.selection import Selection
from railedge.edge.office.planning.stretches import WITHIN_DAYS
from railedge.edge.office.planning.tables import grinding_table, passes_table, wheels_table
from railedge.edge.table import Table, joined
from railedge.firmware_bridge.common.messages import RailedgeError

__all__ = ["RailedgeError", "forecasts", "grinding_list", "marks", "results", "status", "wheels"]

_Log = str | PathLike[str]


def results(log: _Log = "railedge.db", *, latest: bool = False, spectrum: bool = False, **filters: Any) -> Table:
    """A row for each pass. The filters are `line`, `rail`, `from_m`, `to_m`, `since` and `until`."""
    selection = _selection(filters)
    with read_log(Path(log), selection) as db:
        columns, batches = passes_table(db, selection, latest=latest, spectrum=spectrum)
        return joined(batches, columns)


def grinding_list(log: _Log = "railedge.db", *, within_days: float = WITHIN_DAYS, **filters: Any) -> Table:
    """A row for each stretch, the most urgent first."""
    selection = _selection(filters)
    with read_log(Path(log), selection) as db:
        columns, batches = grinding_table(db, selection, within_days)
        return joined(batches, columns)


def forecasts(log: _Log = "railedge.db", **filters: Any) -> Table:
    """A row for each step that each pass forecast."""
    selection = _selection(filters)
    with read_log(Path(log), selection) as db:
        return forecasts_table(db, selection)


def marks(log: _Log = "railedge.db", **filters: Any) -> Table:
    """A row for each grinding, renewal and failure of each rail."""
    selection = _selection(filters)
    with read_log(Path(log), selection) as db:
        return marks_table(db, selection)


def wheels(log: _Log = "railedge.db", **filters: Any) -> Table:
    """A row for each wheel in each run."""
    selection = _selection(filters)
    with read_log(Path(log), selection) as db:
        columns, batches = wheels_table(db, selection)
        return joined(batches, columns)


def status(log: _Log = "railedge.db") -> dict[str, Any]:
    """What `railedge status --json` prints."""
    with closing(LOG.open_as_it_is(existing_log(Path(log)))) as db:
        return read_status(db)


def _selection(filters: dict[str, Any]) -> Selection:
    try:
        return Selection.of(**filters)
    except (TypeError, AttributeError):
        raise RailedgeError(f"the filters are line, rail, from_m, to_m, since and until, not {filters}.") from None
