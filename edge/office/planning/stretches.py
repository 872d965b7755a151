"""The grinding list: neighbouring segments that need work, merged and ranked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

from railedge.edge.config import DAY_S, Limits
from railedge.edge.log.database import Database
from railedge.edge.log.selection import EVERYTHING, Selection
from railedge.edge.log.verdicts import crossing_of_limit
from railedge.edge.measurements.spectrum import BANDS_MM
from railedge.edge.office.planning.standings import ROW_COLUMNS, Standing, place_of
from railedge.edge.office.planning.work import Work
from railedge.firmware_bridge.common.times import format_time

WITHIN_DAYS = 365.0

Dates = tuple[float | None, float | None, float | None]  # in seconds: low, median and high


class Urgency(IntEnum):
    FAILED = 0
    OVER_LIMIT = 1
    DUE = 2
    CORRUGATED = 3  # with no date, or a later one
    INSPECT = 4  # it clips the sensor, as bad corrugation may
    UNCHECKED = 5  # its latest pass cannot show that it is under its limits


@dataclass(frozen=True)
class Need:
    """Why one segment is listed."""

    standing: Standing
    urgency: Urgency
    dates_s: Dates

    @property
    def span_m(self) -> tuple[float, float]:
        standing = self.standing
        whole_m = (standing.row["start_m"], standing.row["end_m"])
        return whole_m if self.urgency is Urgency.FAILED else standing.unground_m or whole_m

    @property
    def band(self) -> str | None:
        """That of the limit which lists it, or else that of the dominant wavelength."""
        doubt = self.standing.doubt
        if self.urgency is Urgency.UNCHECKED and doubt and doubt.band:
            return doubt.band
        limited = self.standing.nearest_limit
        if limited and limited[0] != "chi" and self.urgency is not Urgency.CORRUGATED:
            return "_".join(limited[0].split("_")[1:3])
        wavelength_mm = self.standing.row["wavelength_mm"] or 0
        return next((f"{short}_{long}" for short, long in BANDS_MM.values() if short <= wavelength_mm <= long), None)

    @property
    def order(self) -> tuple[int, float]:
        standing = self.standing
        if self.urgency is Urgency.DUE:
            return self.urgency, self.dates_s[1] or 0.0
        if self.urgency is Urgency.UNCHECKED and standing.doubt:
            return self.urgency, -standing.doubt.share_of_limit
        return self.urgency, -(standing.share_of_limit or standing.row["chi"] or 0.0)


@dataclass(frozen=True)
class Stretch:
    needs: tuple[Need, ...]  # in order of chainage
    dates_s: Dates  # when it reaches the limit

    @cached_property
    def worst(self) -> Need:
        return min(self.needs, key=lambda need: need.order)

    @property
    def line(self) -> str:
        return str(self.worst.standing.row["line"])

    @property
    def rail(self) -> str:
        return str(self.worst.standing.row["rail"])

    @property
    def start_m(self) -> float:
        return min(need.span_m[0] for need in self.needs)

    @property
    def end_m(self) -> float:
        return max(need.span_m[1] for need in self.needs)

    def length_m(self, urgency: Urgency) -> float:
        """Segments of different lengths may overlap, and their common part counts once."""
        length_m = 0.0
        reached_m = self.start_m
        for start_m, end_m in (need.span_m for need in self.needs if need.urgency is urgency):
            length_m += max(0.0, end_m - max(reached_m, start_m))
            reached_m = max(reached_m, end_m)
        return length_m

    @property
    def why(self) -> str:
        standing = self.worst.standing
        lengths = {each: f"{length_m:,.0f} m" for each in Urgency if (length_m := self.length_m(each))}
        parts = {
            Urgency.FAILED: f"{{}} marked as failed on {format_time(standing.failed_s or 0)[:10]}",
            Urgency.OVER_LIMIT: "{} over the limit",
            Urgency.DUE: "{} growing toward the limit",
            Urgency.CORRUGATED: "{} corrugated",
            Urgency.INSPECT: "{} too rough for the sensor's range, and to be inspected",
            Urgency.UNCHECKED: "{} unchecked",
        }
        text = ", ".join(parts[each].format(length) for each, length in lengths.items())
        clipped = f"It has clipped since {format_time(standing.clipped_s)[:10]}." if standing.clipped_s else ""
        return " ".join(filter(None, [f"{text}.", _evidence(self.worst), clipped]))


def grinding_list(
    db: Database, standings: Sequence[Standing], within_days: float = WITHIN_DAYS, selection: Selection = EVERYTHING
) -> list[Stretch]:
    """Failed rail comes first, then the furthest over its limit, the soonest to reach it, and other corrugation.

    The days count from the latest pass of all the standings.
    """
    horizon_s = max((each.row["time_s"] for each in standings), default=0.0) + within_days * DAY_S
    needs = filter(
        None, (_need(each, horizon_s) for each in (*standings, *_unmeasured_failures(db, standings, selection)))
    )
    groups: list[list[Need]] = []
    reached: tuple[object, float] = (None, 0.0)
    for need in sorted(needs, key=lambda need: (_kin(need), need.span_m)):
        start_m, end_m = need.span_m
        if reached[0] == _kin(need) and start_m <= reached[1]:
            groups[-1].append(need)
            end_m = max(end_m, reached[1])
        else:
            groups.append([need])
        reached = _kin(need), end_m
    return sorted((Stretch(tuple(needs), _dates_s(db, needs)) for needs in groups), key=lambda each: each.worst.order)


def _kin(need: Need) -> tuple[str, str, str]:
    """A sensor that clips all along the line must not join everything into one stretch, and neither may a doubt."""
    standing = need.standing
    kind = "clipped" if need.urgency is Urgency.INSPECT else ""
    if need.urgency is Urgency.UNCHECKED and standing.doubt:
        kind = standing.doubt.cause
    return standing.row["line"], standing.row["rail"], kind


def _unmeasured_failures(db: Database, standings: Sequence[Standing], selection: Selection) -> list[Standing]:
    work = Work(db, selection)
    failed = (place_of(each.row) for each in standings if each.failed_s is not None)
    listed = {mark for place in failed for mark in work.failures_on(place)}
    unmeasured = []
    for mark in work.failures:
        place = {"line": mark.line, "rail": mark.rail, "start_m": mark.from_m, "end_m": mark.to_m}
        if mark not in listed and selection.holds(mark.line, mark.rail, mark.from_m, mark.to_m):
            unmeasured.append(Standing(dict.fromkeys(ROW_COLUMNS) | place, Limits(), None, failed_s=mark.time_s))
    return unmeasured


def _need(standing: Standing, horizon_s: float) -> Need | None:
    row = standing.row
    undated = (None, None, None)
    if standing.failed_s is not None:
        return Need(standing, Urgency.FAILED, undated)
    if standing.ground_s is not None:
        return None
    days = (row[f"days_to_limit{end}"] for end in ("_low", "", "_high"))
    low, median, high = (None if each is None else row["time_s"] + each * DAY_S for each in days)
    if standing.is_over:
        return Need(standing, Urgency.OVER_LIMIT, (low, median, high))
    if median is not None and median <= horizon_s:
        return Need(standing, Urgency.DUE, (low, median, high))
    if row["corrugated"]:
        return Need(standing, Urgency.CORRUGATED, (low, median, high))
    if standing.clipped_s:
        return Need(standing, Urgency.INSPECT, undated)
    if standing.doubt is None:
        return None
    return Need(replace(standing, row=dict(standing.doubt.row)), Urgency.UNCHECKED, undated)


def _dates_s(db: Database, needs: list[Need]) -> Dates:
    """Rail that is over its limit went over between two passes, and the later one is given as the date."""
    crossings = [crossing_of_limit(db, need.standing.row) for need in needs if need.urgency is Urgency.OVER_LIMIT]
    if crossings:
        under_s, over_s = min(crossings, key=lambda pair: pair[1])
        return under_s, over_s, over_s
    low, median, high = (
        min(filter(None, each), default=None) for each in zip(*(n.dates_s for n in needs), strict=True)
    )
    return low, median, high


def _evidence(need: Need) -> str:
    standing = need.standing
    urgency = need.urgency
    row = standing.row
    if urgency is Urgency.INSPECT:
        return ""
    if urgency is Urgency.UNCHECKED:
        return str(standing.doubt)
    if standing.nearest_limit is None:
        lack = "No limit is set" if "no_limit" in (row["unavailable"] or "") else "No limit could be measured"
        return "" if row["chi"] is None else f"Its CHI is {row['chi']:.1f}. {lack}, so there is no date."
    name, limit = standing.nearest_limit
    if urgency is Urgency.CORRUGATED and need.band and name != "chi":
        own = [each for each in standing.limits.by_column.items() if need.band in each[0] and row[each[0]] is not None]
        if not own:
            return f"Its CHI is {row['chi']:.1f}. No limit was checked at {need.band.replace('_', '–')} mm."
        name, limit = max(own, key=lambda pair: row[pair[0]] / pair[1])
    if name == "chi":
        level = f"Its CHI is {row[name]:.1f}, against {limit:g}."
    else:
        kind, short, long, _ = name.split("_")
        measure = "RMS roughness" if kind == "rms" else "Depth"
        level = f"{measure} at {short}–{long} mm is {row[name]:.{_digits(row[name], limit)}f} µm, against {limit:g}."
    if urgency is Urgency.OVER_LIMIT and row[name] < limit:
        return f"{level} Its recent passes together are over."
    if urgency is Urgency.CORRUGATED and row["days_to_limit"] is None:
        return f"{level} No growth shows yet."
    return level


def _digits(level: float, limit: float) -> int:
    """Enough to show which side of the limit it is on."""
    return int(level < 10 or abs(level - limit) < 1)
