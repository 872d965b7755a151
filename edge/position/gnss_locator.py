"""Position from GNSS fixes alone. There are no passes in a tunnel, or where the fixes jump."""

from collections import deque

import numpy as np

from railedge.edge.config import Config
from railedge.edge.position.fix_filter import LONGEST_INTERVAL_S, FixFilter, TrackedFix
from railedge.edge.position.locator import Leg, Located, Locator
from railedge.edge.position.route import Route
from railedge.edge.position.samples import Samples
from railedge.firmware_bridge.gnss import Fix


class GnssLocator(Locator):
    """Samples wait for the next fix, and are spread evenly between it and the one before."""

    def __init__(self, config: Config, route: Route) -> None:
        super().__init__(config)
        self._filter = FixFilter(route, config.position.widest_offset_m)
        self._antenna_m = config.position.antenna_offset_m
        self._longest_wait = 2 * LONGEST_INTERVAL_S * config.sensor.rate_hz
        self._fixes: deque[tuple[float, Fix]] = deque()
        self._held: list[Samples] = []
        self._last: TrackedFix | None = None

    def add_fix(self, index: float, fix: Fix, *, is_by_clock: bool = False) -> None:
        self._fixes.append((index, fix))

    def push(self, samples: Samples) -> Located:
        self._held.append(samples)
        newest = samples.index[-1]
        located = self._release(newest)
        while self._held and self._held[0].index[-1] < newest - self._longest_wait:
            del self._held[0]
        return located

    def finish(self) -> Located:
        return self._release(self._held[-1].index[-1] + self._longest_wait) if self._held else []

    def _release(self, newest: float) -> Located:
        located = []
        while self._fixes and self._fixes[0][0] <= newest:
            index, fix = self._fixes.popleft()
            tracked = self._filter.accept(index, fix)
            before = self._last
            self._last = tracked if tracked and tracked.is_proven else None
            self.latest_m = self._last.chainage_m if self._last else None
            due = self._take_before(index)
            if before and self._last and due:
                after = self._last
                chainage_m = np.interp(due.index, [before.index, after.index], [before.chainage_m, after.chainage_m])
                due.position_m[:] = due.odometer_m[:] = chainage_m - self.leg.facing * self._antenna_m
                due.reported[:] = due.index  # only the samples' own numbers can show a hole
                located.append((self.leg, due))
            elif self._last and not before:
                self.leg = Leg(self.leg.line, self.leg.facing)
                self.notices.append(f"GNSS places the car at {self._last.chainage_m:.0f} m.")
            elif before and not self._last:
                self.notices.append(f"GNSS failed or left the line at {before.chainage_m:.0f} m. Position is unknown.")
        return located

    def _take_before(self, index: float) -> Samples | None:
        if not self._held:
            return None
        held = Samples.join(self._held)
        count = int(np.searchsorted(held.index, index))
        self._held = [held[count:]] if count < len(held) else []
        return held[:count]
