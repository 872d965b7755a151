"""What the marks say has been done to the rail, and what has failed and is still to be put right."""

import time
from collections import defaultdict
from typing import NamedTuple

from railedge.edge.config import DAY_S
from railedge.edge.log.database import Database
from railedge.edge.log.marks import read_marks
from railedge.edge.log.passes import latest_pass_s
from railedge.edge.log.selection import Selection

_SLACK_M = 1.0  # a mark's ends are not known better
_NEVER_S = 1e10


class Marked(NamedTuple):
    line: str
    rail: str
    from_m: float
    to_m: float
    time_s: float

    def overlaps(self, other: "Marked") -> bool:
        return self.from_m < other.to_m and other.from_m < self.to_m and self[:2] == other[:2]


class Work:
    def __init__(self, db: Database, selection: Selection) -> None:
        """A mark that is dated after today is only a plan. A log with passes in the future has no today."""
        tomorrow_s = time.time() + DAY_S
        if selection.until_s is not None:
            self.until_s = selection.until_s
        else:
            self.until_s = tomorrow_s if latest_pass_s(db) <= tomorrow_s else _NEVER_S
        self._done: dict[tuple[str, str], list[Marked]] = defaultdict(list)
        failures: list[Marked] = []
        for key, state in sorted(read_marks(db).items(), key=lambda pair: pair[0].from_m):
            if state.in_force and key.time_s <= self.until_s:
                marks = failures if key.kind == "failed" else self._done[key.line, key.rail]
                marks.append(Marked(key.line, key.rail, key.from_m, key.to_m, key.time_s))
        self.failures = [each for each in failures if self.left_undone(each, slack_m=0.0)]

    def on(self, place: Marked) -> list[Marked]:
        """The grindings and renewals that touch that rail, by chainage."""
        marks = self._done.get((place.line, place.rail), ())
        return [each for each in marks if each.overlaps(place)]

    def left_undone(self, place: Marked, slack_m: float = _SLACK_M) -> tuple[float, float] | None:
        """From the first to the last metre of it that no later work has covered."""
        gaps = []
        reached_m = place.from_m
        for mark in self.on(place):
            if mark.time_s > place.time_s:
                gaps.append((reached_m, mark.from_m))
                reached_m = max(reached_m, mark.to_m)
        gaps.append((reached_m, place.to_m))
        gaps = [(from_m, to_m) for from_m, to_m in gaps if to_m - from_m > slack_m]
        return (gaps[0][0], gaps[-1][1]) if gaps else None

    def failures_on(self, place: Marked) -> list[Marked]:
        return [each for each in self.failures if each.overlaps(place)]
