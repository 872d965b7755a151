"""Which GNSS fixes can be trusted. A receiver's own status is not enough: some call a drifting guess exact."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from railedge.edge.position.route import Route, earth_xyz
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.gnss import Fix

LONGEST_INTERVAL_S = 2.5
_FIX_NOISE_M = 3.0
_HARDEST_MPS2 = 3.0
_FASTEST_MPS = 110.0
_FEWEST_FIXES = 3
# A wrong track may cross the line or touch it, but seldom follows it this far.
_PROVING_M = 60.0


@dataclass(frozen=True)
class TrackedFix:
    """A fix that a train could have reached from the fixes before it."""

    index: float  # of the sample
    chainage_m: float
    offset_m: float
    is_on_line: bool
    is_sustained: bool  # it ends a long unbroken run of fixes, unlike a receiver's guesses in a tunnel
    is_proven: bool  # that run has also followed the line, so the fix needs no other support


class FixFilter:
    def __init__(self, route: Route, widest_offset_m: float) -> None:
        self._route = route
        self._widest_m = widest_offset_m
        self._start_run()

    def _start_run(self) -> None:
        self._recent: deque[tuple[float, Array]] = deque(maxlen=2)
        self._in_a_row = 0
        self._run_m = 0.0
        self._joined_m: float | None = None  # the chainage at which the run joined the line
        self._is_proven = False

    def accept(self, index: float, fix: Fix) -> TrackedFix | None:
        point = earth_xyz(fix.latitude, fix.longitude)
        if not self._follows(fix.time_s, point):
            self._start_run()
        if self._recent:
            self._run_m += float(np.linalg.norm(point - self._recent[-1][1]))
        self._recent.append((fix.time_s, point))
        self._in_a_row += 1
        chainage_m, offset_m = self._route.project(point)
        if offset_m > self._widest_m:
            self._joined_m = None
            self._is_proven = False
        elif self._joined_m is None:
            self._joined_m = chainage_m
        else:
            self._is_proven |= abs(chainage_m - self._joined_m) >= _PROVING_M
        if self._in_a_row < _FEWEST_FIXES:
            return None
        is_on_line = offset_m <= self._widest_m
        return TrackedFix(index, chainage_m, offset_m, is_on_line, self._run_m >= _PROVING_M, self._is_proven)

    def _follows(self, time_s: float, point: Array) -> bool:
        if not self._recent:
            return True
        last_s, last = self._recent[-1]
        elapsed_s = time_s - last_s
        if not 0 < elapsed_s <= LONGEST_INTERVAL_S:
            return False
        if len(self._recent) == 1:
            return bool(np.linalg.norm(point - last) <= _FASTEST_MPS * elapsed_s)
        first_s, first = self._recent[0]
        expected = last + (last - first) * (elapsed_s / (last_s - first_s))
        return bool(np.linalg.norm(point - expected) <= _FIX_NOISE_M + _HARDEST_MPS2 * elapsed_s * (1 + elapsed_s))
