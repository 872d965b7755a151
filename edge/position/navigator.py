"""Dead reckoning, corrected by each known position that comes: from the user, a station stop or GNSS."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from railedge.edge.config import Config
from railedge.edge.position.fix_filter import TrackedFix

_SLIP_M2_PER_M = 0.002  # 1.4 m in a kilometre
_WEAR_PER_M = 0.0002**2 / 1000

_STOP_ERROR_M = 1.5
_RECENT_STOPS = 8
_MATCH_M = 5.0
_WHEEL_TOLERANCE = 0.04

_TOLD_ERROR_M = 1.5
_FIX_ERROR_M = 2.5
_FIX_EVERY_M = 10.0  # fixes close together share their error
_FACING_RUN_M = 30.0
_MOST_UNLISTED_STOPS = 3
_STATION_REACH_M = 80.0
_OFF_LINE_M = 50.0
_LONGEST_DISAGREEMENT_M = 1000.0


@dataclass
class Reckoning:
    """A Kalman filter over the chainage, and the chainage that is gained for each metre of the odometer."""

    odometer_m: float
    chainage_m: float
    gain: float  # near +1 or −1, as the car faces
    chainage_variance: float
    gain_variance: float
    covariance: float = 0.0

    @property
    def facing(self) -> int:
        return 1 if self.gain > 0 else -1

    @property
    def error_m(self) -> float:
        return math.sqrt(max(self.chainage_variance, 0.0))

    def advance(self, odometer_m: float) -> None:
        moved_m, self.odometer_m = odometer_m - self.odometer_m, odometer_m
        self.chainage_m += self.gain * moved_m
        self.chainage_variance += 2 * moved_m * self.covariance + moved_m**2 * self.gain_variance
        self.chainage_variance += _SLIP_M2_PER_M * abs(moved_m)
        self.covariance += moved_m * self.gain_variance
        self.gain_variance += _WEAR_PER_M * abs(moved_m)

    def agrees(self, chainage_m: float, error_m: float) -> bool:
        return abs(chainage_m - self.chainage_m) <= 4 * math.hypot(self.error_m, error_m)

    def correct(self, chainage_m: float, error_m: float) -> None:
        innovation_m = chainage_m - self.chainage_m
        total = self.chainage_variance + error_m**2
        self.chainage_m += self.chainage_variance / total * innovation_m
        self.gain += self.covariance / total * innovation_m
        self.gain_variance -= self.covariance**2 / total
        self.covariance *= error_m**2 / total
        self.chainage_variance *= error_m**2 / total


class StationMatch(NamedTuple):
    chainage_m: float
    gain: float


def recognise_station(stops_m: Sequence[float], stations_m: Sequence[float], facing: int) -> StationMatch | None:
    """The station of the latest stop, if only one station fits the distances between the recent stops.

    Some stops are at signals, so a third of them need not fit. With more stations a chance fit is likelier, so
    more must match. If both directions fit, the car faces as it did before.
    """
    stations, back_m = np.array(stations_m), np.array(stops_m) - stops_m[-1]
    needed = max(2, min(len(stations), 3 if len(stations) <= 6 else 4))
    far_m = back_m[np.abs(back_m) > 10 * _MATCH_M]
    fits: dict[tuple[float, bool], tuple[int, float]] = {}
    for here_m in stations.tolist():
        gains = ((stations - here_m)[:, None] / far_m).ravel()
        for gain in gains[np.abs(np.abs(gains) - 1) <= _WHEEL_TOLERANCE].tolist():
            near = np.abs(here_m + gain * back_m[:, None] - stations) <= _MATCH_M
            matched = int(near.any(axis=0).sum())
            if matched >= needed and near.any(axis=1).mean() >= 2 / 3:
                key = (here_m, gain * facing > 0)
                fits[key] = max(fits.get(key, (0, 0.0)), (matched, gain))
    most = max((matched for matched, _ in fits.values()), default=0)
    best = {key: StationMatch(key[0], gain) for key, (matched, gain) in fits.items() if matched == most}
    matches = [match for (_, faces_as_before), match in best.items() if faces_as_before] or list(best.values())
    return matches[0] if len(matches) == 1 else None


class Navigator:
    """`reckoning` is None while the position is unknown."""

    def __init__(self, config: Config, wheel_error: float, notify: Callable[[str], None]) -> None:
        self.reckoning: Reckoning | None = None
        self.facing = config.position.facing_sign
        self._stations_m = config.position.stations_m
        self._antenna_m = config.position.antenna_offset_m
        self._worst_error_m = config.track.segment_m / 2
        self._wheel_error = wheel_error
        self._notify = notify
        self._stops_m: deque[float] = deque(maxlen=_RECENT_STOPS)
        self._unlisted_stops = 0
        self._before_station: tuple[Reckoning, float] | None = None  # and how far it missed that station
        self._odometer_m = self._travel_m = 0.0
        # `_travel_m` counts both directions. These hold its value at the latest time that each thing happened.
        self._set_at = self._agreed_at = self._corrected_at = 0.0
        self._disagreed_at: float | None = None
        self._first_fix: tuple[float, float] | None = None

    @property
    def is_doubtful(self) -> bool:
        return self.reckoning is None or self.reckoning.error_m > self._worst_error_m or self._disagreed_at is not None

    def advance(self, odometer_m: float) -> None:
        self._travel_m += abs(odometer_m - self._odometer_m)
        self._odometer_m = odometer_m
        if self.reckoning:
            self.reckoning.advance(odometer_m)
        if self._before_station and abs(odometer_m - self._before_station[0].odometer_m) > _STATION_REACH_M:
            self._before_station = None

    def on_told(self, chainage_m: float, facing: int | None) -> None:
        """What has been learned of the wheel is kept."""
        known = self.reckoning
        facing = facing or self.facing
        self._set_position(chainage_m, facing * (abs(known.gain) if known else 1.0), _TOLD_ERROR_M, "As told")

    def on_break(self) -> None:
        self._stops_m.clear()
        self._first_fix = None
        self._lose("The tachometer's count broke off")

    def on_stop(self) -> None:
        if not self._stations_m or (self._stops_m and abs(self._odometer_m - self._stops_m[-1]) < 2 * _STOP_ERROR_M):
            return
        self._stops_m.append(self._odometer_m)
        if not self.is_doubtful and self._correct_at_station():
            self._unlisted_stops = 0
            return
        self._unlisted_stops += 1
        if match := recognise_station(self._stops_m, self._stations_m, self.facing):
            self._set_position(match.chainage_m, match.gain, _STOP_ERROR_M, "By the distances between its stops")
        elif self._unlisted_stops >= _MOST_UNLISTED_STOPS and self._travel_m - self._agreed_at > _OFF_LINE_M:
            self._lose("The car keeps stopping where no station is listed")

    def on_fix(self, fix: TrackedFix, odometer_m: float) -> None:
        """`odometer_m` is the reading when the fix was taken, a moment ago."""
        known = self.reckoning
        if known is None:
            self._acquire(fix, odometer_m)
            return
        now_m = fix.chainage_m + known.gain * (self._odometer_m - odometer_m - self._antenna_m)
        if fix.is_on_line and known.agrees(now_m, _FIX_ERROR_M):
            self._agreed_at = self._travel_m
            self._disagreed_at = None
            if fix.is_proven and self._travel_m - self._corrected_at >= _FIX_EVERY_M:
                known.correct(now_m, _FIX_ERROR_M)
                self._corrected_at = self._travel_m
            return
        if not fix.is_sustained:
            return
        # Ignore a fix that the car cannot have reached since GNSS and the reckoning last agreed. GNSS has jumped.
        reach_m = 2 * (self._travel_m - self._agreed_at) + 4 * known.error_m
        is_tested = self._agreed_at > self._set_at
        if is_tested and math.hypot(now_m - known.chainage_m, fix.offset_m) > reach_m:
            return
        if self._disagreed_at is None:
            self._disagreed_at = self._travel_m
        # On the line, the reckoning is trusted for as many metres as GNSS had confirmed it.
        confirmed_m = min(self._agreed_at - self._set_at, _LONGEST_DISAGREEMENT_M)
        patience_m = confirmed_m if fix.is_on_line else _OFF_LINE_M
        if self._travel_m - self._disagreed_at > patience_m:
            self._lose("GNSS and the tachometer disagree" if fix.is_on_line else "The car has left the line")

    def _correct_at_station(self) -> bool:
        """The car may stop twice near one station, at its signal and at its platform. The nearer stop is used."""
        assert self.reckoning
        known = self.reckoning
        best_m = math.inf
        if self._before_station:
            known, best_m = replace(self._before_station[0]), self._before_station[1]
            known.advance(self._odometer_m)
        nearest_m = min(self._stations_m, key=lambda station_m: abs(station_m - known.chainage_m))
        miss_m = abs(nearest_m - known.chainage_m)
        if miss_m >= best_m or not known.agrees(nearest_m, _STOP_ERROR_M):
            return math.isfinite(best_m)
        self.reckoning = known
        self._before_station = (replace(known), miss_m)
        known.correct(nearest_m, _STOP_ERROR_M)
        return True

    def _acquire(self, fix: TrackedFix, odometer_m: float) -> None:
        """Two fixes some way apart also tell which way the car faces."""
        if not fix.is_on_line or self._first_fix is None:
            self._first_fix = (fix.chainage_m, odometer_m) if fix.is_on_line else None
            return
        moved_m = odometer_m - self._first_fix[1]
        if abs(moved_m) < _FACING_RUN_M or not fix.is_proven:
            return
        gain = (fix.chainage_m - self._first_fix[0]) / moved_m
        self._first_fix = None
        if abs(abs(gain) - 1) < 0.2:
            facing = math.copysign(1, gain)
            now_m = fix.chainage_m + facing * (self._odometer_m - odometer_m - self._antenna_m)
            self._set_position(now_m, facing, _FIX_ERROR_M, "By GNSS")

    def _set_position(self, chainage_m: float, gain: float, error_m: float, how: str) -> None:
        self.reckoning = Reckoning(self._odometer_m, chainage_m, gain, error_m**2, self._wheel_error**2)
        self.facing = self.reckoning.facing
        self._unlisted_stops = 0
        self._disagreed_at = None
        self._set_at = self._agreed_at = self._travel_m
        self._before_station = None
        self._notify(f"{how}, the car is at {chainage_m:.0f} m, facing {'up' if self.facing > 0 else 'down'}.")

    def _lose(self, why: str) -> None:
        if self.reckoning:
            self._notify(f"{why}, near {self.reckoning.chainage_m:.0f} m. Position is unknown.")
        self.reckoning = self._disagreed_at = None
