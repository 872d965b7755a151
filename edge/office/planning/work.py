"""What the marks say has been done to the rail, and what has failed and is still to be put right."""

import sqlite3
import time
from collections import defaultdict
from typing import NamedTuple

from railedge.edge.config import DAY_S
from railedge.edge.log.selection import Selection

_SLACK_M = 1.0  # a mark's ends are not known better
_NEVER_S = 1e10


class Marked(NamedTuple):
    line: str
    rail: str
    from_m: float
    to_m: float
    time_s: float


class Work:
    def __init__(self, db: sqlite3.Connection, selection: Selection) -> None:
        """A mark that is dated after today is only a plan. A log with passes in the future has no today."""
        (latest_s,) = db.execute("SELECT coalesce(max(time_s), 0) FROM passes").fetchone()
        tomorrow_s = time.time() + DAY_S
        self.until_s = (
            (tomorrow_s if latest_s <= tomorrow_s else _NEVER_S) if selection.until_s is None else selection.until_s
        )
        self._done: dict[tuple[str, str], list[Marked]] = defaultdict(list)
        failures: list[Marked] = []
        query = "SELECT kind, line, rail, from_m, to_m, time_s FROM marks WHERE time_s <= ? ORDER BY from_m"
        for kind, *cells in db.execute(query, (self.until_s,)):
            mark = Marked(*cells)
            (failures if kind == "failed" else self._done[mark.line, mark.rail]).append(mark)
        self.failures = [each for each in failures if self.left_undone(each, slack_m=0.0)]

    def on(self, place: Marked) -> list[Marked]:
        """The grindings and renewals that touch that rail, by chainage."""
        marks = self._done.get((place.line, place.rail), ())
        return [each for each in marks if each.from_m < place.to_m and place.from_m < each.to_m]

    def left_undone(self, place: Marked, slack_m: float = _SLACK_M) -> tuple[float, float] | None:
        """From the first to the last metre of it that no later work has covered."""
        gaps, reached_m = [], place.from_m
        for mark in self.on(place):
            if mark.time_s > place.time_s:
                gaps += [(reached_m, mark.from_m)] * (mark.from_m - reached_m > slack_m)
                reached_m = max(reached_m, mark.to_m)
        gaps += [(reached_m, place.to_m)] * (place.to_m - reached_m > slack_m)
        return (gaps[0][0], gaps[-1][1]) if gaps else None

    def failures_on(self, place: Marked) -> list[Marked]:
        return [
            each
            for each in self.failures
            if each[:2] == place[:2] and each.from_m < place.to_m and place.from_m < each.to_m
        ]
