"""Dead reckoning, corrected by each known position that comes: from the user, a station stop or GNSS."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from railedge.edge.config import Config
from railedge.edge.position.fix_filter import Sighting

_SLIP_M2_PER_M = 0.002  # 1.4 m in a kilometre
_WEAR_PER_M = 0.0002**2 / 1000

STOP_ERROR_M = 1.5
RECENT_STOPS = 8
_MATCH_M = 5.0
_WHEEL_TOLERANCE = 0.04

_TOLD_ERROR_M = 1.5
_FIX_ERROR_M = 2.5
_FIX_EVERY_M = 10.0  # fixes close together share their error
_FACING_RUN_M = 30.0
_MOST_STRANGE_STOPS = 3
_STATION_REACH_M = 80.0
_OFF_LINE_M = 50.0
_LONGEST_DISPUTE_M = 1000.0


@dataclass
class Reckoning:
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
        surprise_m, total = chainage_m - self.chainage_m, self.chainage_variance + error_m**2
        self.chainage_m += self.chainage_variance / total * surprise_m
        self.gain += self.covariance / total * surprise_m
        self.gain_variance -= self.covariance**2 / total
        self.covariance *= error_m**2 / total
        self.chainage_variance *= error_m**2 / total


class Match(NamedTuple):
    chainage_m: float
    gain: float


def recognise(stops_m: Sequence[float], stations_m: Sequence[float], facing: int) -> Match | None:
    """The station of the latest stop, if just one explains the odometer's readings at the recent ones.

    Some stops are at signals, so a third may go unexplained. The more stations there are, the likelier
    is a chance fit, and the more must match. Where both ways round fit, the car faces as it last did.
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
    best = [key for key, (matched, _) in fits.items() if matched == most]
    best = [key for key in best if key[1]] or best
    return Match(best[0][0], fits[best[0]][1]) if len(best) == 1 else None


class Navigator:
    """`reckoning` is None while the position is unknown."""

    def __init__(self, config: Config, wheel_error: float, notify: Callable[[str], None]) -> None:
        self.reckoning: Reckoning | None = None
        self.facing = config.position.facing_sign
        self._stations_m, self._antenna_m = config.position.stations_m, config.position.antenna_offset_m
        self._worst_error_m = config.track.segment_m / 2
        self._wheel_error, self._notify = wheel_error, notify
        self._stops_m: deque[float] = deque(maxlen=RECENT_STOPS)
        self._strange_stops = 0
        self._before_station: tuple[Reckoning, float] | None = None  # and how far it missed that station
        self._odometer_m = self._travel_m = 0.0
        # Each of these is a reading of `_travel_m`, which counts both directions.
        self._anchored_at = self._agreed_at = self._corrected_at = 0.0
        self._disputed_at: float | None = None
        self._first_sighting: tuple[float, float] | None = None

    @property
    def is_doubtful(self) -> bool:
        return self.reckoning is None or self.reckoning.error_m > self._worst_error_m or self._disputed_at is not None

    def advance(self, odometer_m: float) -> None:
        self._travel_m += abs(odometer_m - self._odometer_m)
        self._odometer_m = odometer_m
        if self.reckoning:
            self.reckoning.advance(odometer_m)
        if self._before_station and abs(odometer_m - self._before_station[0].odometer_m) > _STATION_REACH_M:
            self._before_station = None

    def on_told(self, chainage_m: float, facing: int | None) -> None:
        """What has been learned of the wheel is kept."""
        known, facing = self.reckoning, facing or self.facing
        self._anchor(chainage_m, facing * (abs(known.gain) if known else 1.0), _TOLD_ERROR_M, "As told")

    def on_break(self) -> None:
        self._stops_m.clear()
        self._first_sighting = None
        self._lose("The tachometer's count broke off")

    def on_stop(self) -> None:
        if not self._stations_m or (self._stops_m and abs(self._odometer_m - self._stops_m[-1]) < 2 * STOP_ERROR_M):
            return
        self._stops_m.append(self._odometer_m)
        if not self.is_doubtful and self._correct_at_station():
            self._strange_stops = 0
            return
        self._strange_stops += 1
        if match := recognise(self._stops_m, self._stations_m, self.facing):
            self._anchor(match.chainage_m, match.gain, STOP_ERROR_M, "By the distances between its stops")
        elif self._strange_stops >= _MOST_STRANGE_STOPS and self._travel_m - self._agreed_at > _OFF_LINE_M:
            self._lose("The car keeps stopping where no station is listed")

    def on_sighting(self, sighting: Sighting, odometer_m: float) -> None:
        """`odometer_m` is the reading when the fix was taken, a moment ago."""
        known = self.reckoning
        if known is None:
            self._acquire(sighting, odometer_m)
            return
        now_m = sighting.chainage_m + known.gain * (self._odometer_m - odometer_m - self._antenna_m)
        if sighting.is_on_line and known.agrees(now_m, _FIX_ERROR_M):
            self._agreed_at, self._disputed_at = self._travel_m, None
            if sighting.is_proven and self._travel_m - self._corrected_at >= _FIX_EVERY_M:
                known.correct(now_m, _FIX_ERROR_M)
                self._corrected_at = self._travel_m
            return
        if not sighting.is_sustained:
            return
        # A fix that the car cannot have reached since the two last agreed is a jump, and is bridged.
        reach_m = 2 * (self._travel_m - self._agreed_at) + 4 * known.error_m
        is_tested = self._agreed_at > self._anchored_at
        if is_tested and math.hypot(now_m - known.chainage_m, sighting.offset_m) > reach_m:
            return
        if self._disputed_at is None:
            self._disputed_at = self._travel_m
        # On the line, the reckoning holds out for as long as it was found true.
        patience_m = (
            min(self._agreed_at - self._anchored_at, _LONGEST_DISPUTE_M) if sighting.is_on_line else _OFF_LINE_M
        )
        if self._travel_m - self._disputed_at > patience_m:
            self._lose("GNSS and the tachometer disagree" if sighting.is_on_line else "The car has left the line")

    def _correct_at_station(self) -> bool:
        """Of two stops near one station, such as at its signal and at its platform, the likelier counts."""
        assert self.reckoning
        known, best_m = self.reckoning, math.inf
        if self._before_station:
            known, best_m = replace(self._before_station[0]), self._before_station[1]
            known.advance(self._odometer_m)
        nearest_m = min(self._stations_m, key=lambda station_m: abs(station_m - known.chainage_m))
        miss_m = abs(nearest_m - known.chainage_m)
        if miss_m >= best_m or not known.agrees(nearest_m, STOP_ERROR_M):
            return math.isfinite(best_m)
        self.reckoning, self._before_station = known, (replace(known), miss_m)
        known.correct(nearest_m, STOP_ERROR_M)
        return True

    def _acquire(self, sighting: Sighting, odometer_m: float) -> None:
        """Two fixes some way apart also tell which way the car faces."""
        if not sighting.is_on_line or self._first_sighting is None:
            self._first_sighting = (sighting.chainage_m, odometer_m) if sighting.is_on_line else None
            return
        moved_m = odometer_m - self._first_sighting[1]
        if abs(moved_m) < _FACING_RUN_M or not sighting.is_proven:
            return
        gain = (sighting.chainage_m - self._first_sighting[0]) / moved_m
        self._first_sighting = None
        if abs(abs(gain) - 1) < 0.2:
            facing = math.copysign(1, gain)
            now_m = sighting.chainage_m + facing * (self._odometer_m - odometer_m - self._antenna_m)
            self._anchor(now_m, facing, _FIX_ERROR_M, "By GNSS")

    def _anchor(self, chainage_m: float, gain: float, error_m: float, how: str) -> None:
        self.reckoning = Reckoning(self._odometer_m, chainage_m, gain, error_m**2, self._wheel_error**2)
        self.facing, self._strange_stops, self._disputed_at = self.reckoning.facing, 0, None
        self._anchored_at = self._agreed_at = self._travel_m
        self._before_station = None
        self._notify(f"{how}, the car is at {chainage_m:.0f} m, facing {'up' if self.facing > 0 else 'down'}.")

    def _lose(self, why: str) -> None:
        if self.reckoning:
            self._notify(f"{why}, near {self.reckoning.chainage_m:.0f} m. Position is unknown.")
        self.reckoning = self._disputed_at = None
