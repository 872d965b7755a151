"""The part of a log that a user asks about."""

import re
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

from railedge.edge.log.database import Database
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.common.times import parse_time
from railedge.firmware_bridge.settings import RAILS

_OF_SEGMENTS = {
    "line": "segments.line = :line",
    "rail": "segments.rail = :rail",
    "from_m": "segments.end_m > :from_m",
    "to_m": "segments.start_m < :to_m",
}
_OF_PASSES = {
    "since_s": "passes.time_s >= :since_s",
    "until_s": "passes.time_s <= :until_s AND instr(passes.faults, 'undated') = 0",
}
_LAST_INSTANT_OF_A_DAY_S = 86_399.999


@dataclass(frozen=True)
class Selection:
    """A segment is in it if any part of it is."""

    line: str | None = None
    rail: str | None = None
    from_m: float | None = None
    to_m: float | None = None
    since_s: float | None = None
    until_s: float | None = None

    @classmethod
    def of(
        cls,
        line: str | None = None,
        rail: str | None = None,
        from_m: float | None = None,
        to_m: float | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
    ) -> "Selection":
        """As a user gives it. A day with no time is included whole, and the chainages may come in either order."""
        if rail is not None and rail.lower() not in (*RAILS, "both"):
            raise RailedgeError(f"the rail is left or right, not {rail!r}.")
        if any(at_m is not None and not abs(at_m) < 1e8 for at_m in (from_m, to_m)):
            raise RailedgeError("the chainages must be numbers of metres.")
        if from_m is not None and to_m is not None:
            from_m, to_m = sorted((float(from_m), float(to_m)))
        since_s, until_s = (None if moment is None else parse_time(str(moment)) for moment in (since, until))
        if until_s is not None and re.fullmatch(r"\d{4}-?\d\d-?\d\d", str(until).strip()):
            until_s += _LAST_INSTANT_OF_A_DAY_S
        if since_s is not None and until_s is not None and until_s < since_s:
            raise RailedgeError(f"the period ends ({until}) before it begins ({since}).")
        one_rail = rail.lower() if rail and rail.lower() in RAILS else None
        return cls(line, one_rail, from_m, to_m, since_s, until_s)

    def where(self, *, segments: bool = True, passes: bool = True) -> tuple[str, dict[str, Any]]:
        """An SQL condition on the tables of those names, and its parameters."""
        values = asdict(self)
        conditions = (_OF_SEGMENTS if segments else {}) | (_OF_PASSES if passes else {})
        return " AND ".join(each for name, each in conditions.items() if values[name] is not None) or "1", values

    def holds(self, line: str, rail: str, start_m: float, end_m: float) -> bool:
        is_before = self.from_m is not None and end_m <= self.from_m
        is_beyond = self.to_m is not None and start_m >= self.to_m
        return self.line in (None, line) and self.rail in (None, rail) and not is_before and not is_beyond

    def require_line_in(self, db: Database) -> None:
        """A misspelt line must not read as a line with nothing to grind."""
        lines = lines_in(db)
        is_marked = db.value("SELECT 1 FROM marks WHERE line = ?", (self.line,))
        if self.line is not None and self.line not in lines and not is_marked:
            raise RailedgeError(
                f"the log has no line {self.line!r}. It has {', '.join(map(repr, lines[:20])) or 'none'}."
            )


EVERYTHING = Selection()


def lines_in(db: Database) -> list[str]:
    return db.values("SELECT DISTINCT line FROM segments ORDER BY line")
