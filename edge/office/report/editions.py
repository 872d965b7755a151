"""The grinding list and each segment's standing: at the end, and on earlier days for the page's date filter."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from railedge.edge.config import DAY_S
from railedge.edge.log.charted import whole_forecasts
from railedge.edge.log.database import Database
from railedge.edge.log.results import SPECTRUM_COLUMNS
from railedge.edge.log.selection import Selection
from railedge.edge.office.planning.standings import Standing, read_standings
from railedge.edge.office.planning.stretches import Stretch, Urgency, grinding_list
from railedge.edge.office.planning.tables import grinding_row

_KINDS = {
    Urgency.FAILED: "over",
    Urgency.OVER_LIMIT: "over",
    Urgency.DUE: "due",
    Urgency.CORRUGATED: "seen",
    Urgency.INSPECT: "blind",
    Urgency.UNCHECKED: "blind",
}
_OF_A_STRETCH = (
    "rank",
    "line",
    "rail",
    "start_m",
    "end_m",
    "urgency",
    "why",
    "over_limit_m",
    "rms_um",
    "wavelength_mm",
)
_ENDS = ("_low", "", "_high")


def read_editions(
    db: Database, selection: Selection, standings: Sequence[Standing], days: Sequence[float], within_days: float
) -> list[dict[str, Any]]:
    """In time order, one for each of the days since 1970. Each holds from its day until the next one."""
    starts_s: list[float | None] = [day * DAY_S for day in days] or [None]
    editions = []
    for from_s, to_s in zip(starts_s, [*starts_s[1:], None], strict=True):
        so_far = selection if to_s is None else replace(selection, until_s=to_s - 1e-3)
        then = standings if to_s is None else read_standings(db, so_far)
        stretches = [_stretch(*each) for each in enumerate(grinding_list(db, then, within_days, so_far), 1)]
        editions.append({"from_s": from_s, "to_s": to_s, "stretches": stretches, "standings": _standings(db, then)})
    return editions


def _stretch(rank: int, stretch: Stretch) -> dict[str, Any]:
    row = grinding_row(rank, stretch)
    return {name: row[name] for name in _OF_A_STRETCH} | {
        "kind": _KINDS[stretch.worst.urgency],
        "band": row["band_mm"] and row["band_mm"].replace(" to ", "–"),
        "dates_s": stretch.dates_s,
        "segments": list(filter(None, (need.standing.row["segment_id"] for need in stretch.needs))),
        "worst": stretch.worst.standing.row["segment_id"],
    }


def _standings(db: Database, standings: Sequence[Standing]) -> dict[int, dict[str, Any]]:
    forecasts = {
        pass_id: {"step_s": step_s, "chi": [[_rounded(chi, 1) for chi in step] for step in steps]}
        for pass_id, (step_s, steps) in whole_forecasts(db, [each.row["pass_id"] for each in standings]).items()
    }
    return {each.row["segment_id"]: _standing(each, forecasts.get(each.row["pass_id"])) for each in standings}


def _standing(standing: Standing, forecast: dict[str, Any] | None) -> dict[str, Any]:
    row = standing.row
    limited = standing.nearest_limit and standing.nearest_limit[0]
    spectrum = [_rounded(row[name], 1) for name in SPECTRUM_COLUMNS]
    known = {
        "time_s": int(row["time_s"]),
        "limited": limited,
        "level": limited and _rounded(row[limited], 3),
        "speed_kmh": _rounded(row["speed_kmh"], 0),
        "wavelength_mm": _rounded(row["wavelength_mm"], 0),
        "chi": _rounded(row["chi"], 3),
        "corrugated": row["corrugated"],
        "is_over": standing.is_over,
        "dates_s": None
        if row["days_to_limit"] is None
        else [int(row["time_s"] + row[f"days_to_limit{end}"] * DAY_S) for end in _ENDS],
        "life_left": None if row["life_left"] is None else [_rounded(row[f"life_left{end}"], 3) for end in _ENDS],
        "forecast": forecast,
        "spectrum_db": spectrum if any(level is not None for level in spectrum) else None,
        "unavailable": row["unavailable"],
        "ground_s": standing.ground_s,
        "failed_s": standing.failed_s,
    }
    return {name: value for name, value in known.items() if value is not None}


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
