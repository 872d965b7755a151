"""Recognising where a metro car is from the distances between its stops."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

STOP_ERROR_M = 1.5
RECENT_STOPS = 8
_MATCH_M = 5.0
_WHEEL_TOLERANCE = 0.04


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
