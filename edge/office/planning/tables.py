"""The tables that `results` writes and the Python API gives."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from railedge.edge.log.database import Database
from railedge.edge.log.results import BOUND_COLUMNS, COLUMNS, SPECTRUM_COLUMNS, read_batches
from railedge.edge.log.selection import Selection
from railedge.edge.log.wheels import WHEEL_COLUMNS, read_wheels
from railedge.edge.office.planning.standings import read_standings
from railedge.edge.office.planning.stretches import Stretch, Urgency, grinding_list
from railedge.edge.table import Columns, Table, table_of

_OF_WORST = ("wavelength_mm", "chi", "life_left", "car", "simulated")
_DATES = ("limit_date_low", "limit_date", "limit_date_high")
GRINDING_COLUMNS: Columns = {
    "rank": int,
    **dict.fromkeys(["line", "rail"], str),
    **dict.fromkeys(["start_m", "end_m", "length_m"], float),
    "urgency": str,
    **dict.fromkeys(sorted(_DATES, key=len), datetime),
    "why": str,
    **dict.fromkeys(["over_limit_m", "worst_start_m"], float),
    "band_mm": str,
    **dict.fromkeys(["rms_um", "depth_um", "share_of_limit"], float),
    **{name: COLUMNS[name] for name in _OF_WORST},
    "measured": datetime,
}


def passes_table(
    db: Database, selection: Selection, *, latest: bool, spectrum: bool
) -> tuple[Columns, Iterable[Table]]:
    columns = COLUMNS | (SPECTRUM_COLUMNS if spectrum else {}) | BOUND_COLUMNS
    judging = [each.row["pass_id"] for each in read_standings(db, selection)] if latest else None
    return columns, read_batches(db, columns, selection, judging)


def wheels_table(db: Database, selection: Selection) -> tuple[Columns, Iterable[Table]]:
    return WHEEL_COLUMNS, [table_of(read_wheels(db, selection), WHEEL_COLUMNS)]


def grinding_table(db: Database, selection: Selection, within_days: float) -> tuple[Columns, Iterable[Table]]:
    stretches = grinding_list(db, read_standings(db, selection), within_days, selection)
    return GRINDING_COLUMNS, [table_of([grinding_row(*each) for each in enumerate(stretches, 1)], GRINDING_COLUMNS)]


def grinding_row(rank: int, stretch: Stretch) -> dict[str, Any]:
    """Times are in seconds. The levels are the worst segment's."""
    standing = stretch.worst.standing
    row = standing.row
    band = stretch.worst.band
    return {
        "rank": rank,
        **{name: getattr(stretch, name) for name in ("line", "rail", "start_m", "end_m", "why")},
        "length_m": stretch.end_m - stretch.start_m,
        "urgency": stretch.worst.urgency.name.lower(),
        **dict(zip(_DATES, stretch.dates_s, strict=True)),
        "over_limit_m": stretch.length_m(Urgency.OVER_LIMIT),
        "worst_start_m": row["start_m"],
        "band_mm": band and band.replace("_", " to "),  # a spreadsheet takes 10-30 for a date
        **{f"{kind}_um": band and row[f"{kind}_{band}_um"] for kind in ("rms", "depth")},
        "share_of_limit": standing.share_of_limit,
        **{name: row[name] for name in _OF_WORST},
        "measured": row["time_s"],
    }
