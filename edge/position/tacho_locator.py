"""Position from a tachometer, corrected four times a second from GNSS, station stops or the user."""

import math
from collections import deque

import numpy as np

from railedge.edge.config import Config
from railedge.edge.position.fix_filter import FixFilter
from railedge.edge.position.locator import Leg, Located, Location, Locator
from railedge.edge.position.navigator import Navigator
from railedge.edge.position.odometer import Odometer
from railedge.edge.position.route import Route
from railedge.edge.position.samples import Samples
from railedge.firmware_bridge.blocks import Array, runs_of
from railedge.firmware_bridge.gnss import Fix

_TICKS_PER_S = 4
_LOST_LINES_M = 0.5
_STOP_TICKS, _STOP_M = 5 * _TICKS_PER_S, 0.2
# A small correction is spread out, so that it costs no pass. A large one begins a new leg.
_LARGEST_EASED_M, _EASING_M, _STEEPEST_EASING = 4.0, 40.0, 0.02


class TachoLocator(Locator):
    def __init__(self, config: Config, m_per_count: float, wheel_error: float, route: Route | None) -> None:
        super().__init__(config)
        rate_hz = config.sensor.rate_hz
        self._odometer = Odometer(rate_hz, m_per_count, config.position.counter_bits)
        self._navigator = Navigator(config, wheel_error, self.notices.append)
        self._filter = FixFilter(route, config.position.widest_offset_m) if route else None
        self._tick_samples = math.ceil(rate_hz / _TICKS_PER_S)
        self._tick = -1
        self._readings: deque[tuple[float, float]] = deque(maxlen=_STOP_TICKS + 1)  # index and odometer
        self._fixes: deque[tuple[float, Fix]] = deque()
        self._told: Location | None = None
        self._map: tuple[float, float, float] | None = None  # odometer, chainage and gain, for this tick
        self._has_told_lost = self._fixes_are_by_clock = False
        self._lost_unseen = 0.0

    def resume(self, leg: Leg) -> None:
        super().resume(leg)
        self._navigator.facing = leg.facing

    def add_fix(self, index: float, fix: Fix, *, is_by_clock: bool = False) -> None:
        self._fixes.append((index, fix))
        # With fixes placed by the clock, a leap counts as lost lines. If it was a restart, the fixes will show that.
        self._fixes_are_by_clock = is_by_clock
        self._odometer.may_restart = not is_by_clock

    def locate(self, location: Location) -> None:
        self._told = location
        self._tick = -1

    def push(self, samples: Samples) -> Located:
        return [located for part in self._odometer.push(samples) for located in self._place(part)]

    def finish(self) -> Located:
        return [located for part in self._odometer.finish() for located in self._place(part)]

    def _place(self, samples: Samples | None) -> Located:
        if samples is None:
            self._navigator.on_break()
            self._readings.clear()
            self._map = None
        if not samples:
            return []
        ticks = samples.index // self._tick_samples
        placed = []
        for start, stop in runs_of(ticks):
            part = samples[start:stop]
            if ticks[start] != self._tick:
                self._tick = int(ticks[start])
                self._on_tick(float(part.index[0]), float(part.odometer_m[0]))
            if self._map:
                odometer_m, chainage_m, gain = self._map
                part.position_m[:] = chainage_m + gain * (part.odometer_m - odometer_m)
                part.odometer_m[:] *= self.leg.facing
                part.mark_doubtful(self._navigator.is_doubtful)
                placed.append((self.leg, part))
            self.latest_m = float(part.position_m[-1]) if self._map and not self._navigator.is_doubtful else None
        return placed

    def _on_tick(self, index: float, odometer_m: float) -> None:
        navigator = self._navigator
        heading = math.copysign(1, odometer_m - self._readings[-1][1]) if self._readings else 0
        self._readings.append((index, odometer_m))
        navigator.advance(odometer_m)
        if self._told:
            self.leg = Leg(self._told.line or self.leg.line, self.leg.facing)
            self._map = None
            navigator.on_told(self._told.at_m, self._told.facing)
            self._told = None
        indices, readings_m = zip(*self._readings, strict=True)
        if self._fixes_are_by_clock and len(indices) >= 3:
            self._lost_unseen += _lost_in_tick(np.diff(indices[-3:]), np.abs(np.diff(readings_m[-3:])))
        while self._filter and self._fixes and self._fixes[0][0] - self._lost_unseen <= index:
            fix_index, fix = self._fixes.popleft()
            tracked = self._filter.accept(fix_index - self._lost_unseen, fix)
            if tracked and tracked.index >= indices[0]:
                navigator.on_fix(tracked, float(np.interp(tracked.index, indices, readings_m)))
        if len(readings_m) > _STOP_TICKS and max(readings_m) - min(readings_m) < _STOP_M:
            navigator.on_stop()
        self._follow(odometer_m, heading)

    def _follow(self, odometer_m: float, heading: float) -> None:
        known = self._navigator.reckoning
        if known is None:
            if not self._has_told_lost:
                self.notices.append("Position is unknown until GNSS, station stops, --start-m or `locate` give it.")
            self._map = None
            self._has_told_lost = True
            return
        shown_m = self._map[1] + self._map[2] * (odometer_m - self._map[0]) if self._map else math.inf
        if abs(known.chainage_m - shown_m) > _LARGEST_EASED_M or known.facing != self.leg.facing:
            self.resume(Leg(self.leg.line, known.facing))
            shown_m = known.chainage_m
        easing = max(-_STEEPEST_EASING, min(_STEEPEST_EASING, (known.chainage_m - shown_m) / _EASING_M))
        self._map = (odometer_m, shown_m, known.gain + easing * heading)


def _lost_in_tick(samples: Array, moved_m: Array) -> float:
    """Takes the last two ticks. If the second is half a metre longer, lines were lost: no train speeds up so fast."""
    step_m = float(moved_m[0] / max(samples[0], 1))
    gained_m = float(moved_m[1] - step_m * samples[1])
    return gained_m / step_m if gained_m > _LOST_LINES_M and moved_m[0] > _LOST_LINES_M else 0.0
