"""How a simulated car moves: its chainage at each sample."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from railedge.firmware_bridge.blocks import Array

RUN_UP_M = 10.0
_SWAY, _SWAY_PERIOD_S = 0.03, 17.0
_ACCELERATION_MPS2 = 0.8


def steady_trip(from_m: float, to_m: float, speed_kmh: float, rate_hz: float) -> Array:
    """With a run-up at each end. The speed drifts, as a driver's does."""
    speed_mps, distance_m = speed_kmh / 3.6, abs(to_m - from_m) + 2 * RUN_UP_M
    time_s = np.arange(int(distance_m / speed_mps / (1 - _SWAY) * rate_hz)) / rate_hz
    travelled_m = np.cumsum(speed_mps * (1 + _SWAY * np.sin(2 * np.pi * time_s / _SWAY_PERIOD_S))) / rate_hz
    return from_m + math.copysign(1, to_m - from_m) * (travelled_m[travelled_m < distance_m] - RUN_UP_M)


def stopping_trip(stops_m: Sequence[float], speed_kmh: float, rate_hz: float, dwell_s: float = 10.0) -> Array:
    """From rest to rest between each stop and the next, in either direction."""
    parts = [np.full(round(dwell_s * rate_hz), float(stops_m[0]))]
    for from_m, to_m in pairwise(stops_m):
        top_mps = min(speed_kmh / 3.6, math.sqrt(_ACCELERATION_MPS2 * abs(to_m - from_m)))
        time_s = np.arange(0, abs(to_m - from_m) / top_mps + top_mps / _ACCELERATION_MPS2, 1 / rate_hz)
        travelled = np.cumsum(np.minimum(top_mps, _ACCELERATION_MPS2 * np.minimum(time_s, time_s[::-1])))
        parts += [from_m + (to_m - from_m) * travelled / travelled[-1], np.full(len(parts[0]), float(to_m))]
    return np.concatenate(parts)
