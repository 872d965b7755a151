"""A stretch of signal, cut into the turns of its wheel.

Order n is the wave that fits n times into a turn. The wheel gives each order the same amplitude and phase in every
turn, and the rail gives it new ones. So the mean over the turns is the wheel, and their scatter is the rail. Speed and
the track change the wheel's part slowly, which the first few trends over the turns hold.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from railedge.edge.measurements.medians import median, moving_median
from railedge.firmware_bridge.blocks import Array

_BLOCKS = 8  # in a turn
_LOUD_BLOCK = 5.0  # times the energy of the same place in the other turns
_FLOOR_ORDERS = 9
_RAIL_IN_MEAN = 1.35  # times what chance would put there. At this cap, the rail neither gains nor loses
_TO_NEIGHBOURS = np.array([0.05, 1, 0.05], np.float32)
_FADE = 0.1  # of a turn
_FLAT_ORDERS = 64
_TRENDS = 3
_LEAST_TREND = 3.0  # times the floor
_TREND_SHARE = 0.3  # the most of the mean's power that a trend may hold


@dataclass(frozen=True)
class Turns:
    circumference_m: float
    turn_at: Array  # by point: how far the wheel has turned
    points: int  # in each turn
    trends: Array  # trend × order, from the mean on
    power: Array  # of those, as mean squares in the signal
    scatter: Array  # by order: the power that the rail gives each trend
    floor: Array  # the same without narrow peaks, such as corrugation

    def wheel_signal(self, spared: Array) -> Array:
        """By point. `spared` is the power in each order's mean that is known to be the rail's."""
        floor = self.floor
        spared = np.concatenate((spared, np.zeros(len(floor), np.float32)))[: len(floor)]
        rail = np.empty_like(self.power)
        rail[0] = np.maximum(_RAIL_IN_MEAN * np.minimum(self.scatter, 4 * floor), spared)
        wheel = np.maximum(self.power[0] - rail[0], 0)
        # A strong order that swells and fades also leaks into the orders beside it.
        allowed = _TREND_SHARE * np.convolve(wheel, _TO_NEIGHBOURS, "same")
        is_wheel = (self.power[1:] > _LEAST_TREND * floor) & (allowed > floor) & (spared == 0)
        rail[1:] = np.where(is_wheel, np.maximum(self.power[1:] - allowed, floor), np.inf)
        shares = 1 - np.sqrt(np.minimum(rail / (self.power + 1e-30), 1))
        shares[:, 0] = 0
        by_trend = fft.irfft(self.trends * shares, self.points)
        along = _trends_along(int(self.turn_at[-1]) + 1, len(by_trend), self.points)
        turns = np.einsum("jtp,jp->tp", along, by_trend)
        unrolled = np.concatenate((turns[0, -2:], turns.ravel(), turns[-1, :2]))
        return _interpolate(unrolled, self.turn_at * self.points + 2)

    def peakedness(self) -> float:
        """The kurtosis of the mean turn, with its orders evened out. It is 3 for a rough tread, and more for a flat."""
        orders = self.trends[0, :_FLAT_ORDERS] / np.sqrt(self.power[0] + 4 * self.floor + 1e-30)[:_FLAT_ORDERS]
        squares = np.square(fft.irfft(orders, 2 * _FLAT_ORDERS) / self.points)
        return float(len(squares) * (squares @ squares) / (np.square(squares.sum()) + 1e-30))


def cut_into_turns(signal: Array, spacing_m: float, turns_m: Array) -> Turns:
    """`turns_m` has the length of each turn, and reaches beyond the signal."""
    points = _BLOCKS * fft.next_fast_len(round(turns_m.mean() / spacing_m / _BLOCKS), real=True)
    orders, turn_at = _orders(signal, np.append(0, turns_m.cumsum()) / spacing_m, points)
    count = len(orders)
    every_trend = _trends_by_turn(count) @ orders
    power = (np.square(every_trend.real) + np.square(every_trend.imag)) * (2 / points**2)
    kept = min(1 + _TRENDS, count // 2)
    scatter = np.convolve(power[kept:].mean(axis=0), np.array([0.25, 0.5, 0.25], np.float32), "same")
    floor = moving_median(scatter, _FLOOR_ORDERS)
    return Turns(float(turns_m[:count].mean()), turn_at, points, every_trend[:kept], power[:kept], scatter, floor)


def _orders(signal: Array, starts: Array, points: int) -> tuple[Array, Array]:
    """Turn × order, for turns that start at these points. The last is completed from the one before it."""
    point = np.arange(len(signal), dtype=np.float32)
    is_even = abs(starts[-1] - starts[1] * (len(starts) - 1)) + abs(starts[2] - 2 * starts[1]) < 1e-6
    turn_at = point / np.float32(starts[1]) if is_even else np.interp(point, starts, range(len(starts))).astype("f")
    count = int(turn_at[-1]) + 1
    starts = starts.astype(np.float32)
    at = starts[:count, None] + np.diff(starts)[:count, None] * (np.arange(points, dtype=np.float32) / points)
    turns = _interpolate(np.concatenate((signal[:1], signal, signal[-2:])), at + 1)
    seen = np.clip((len(signal) - 1 - at[-1]) / (_FADE * points), 0, 1)
    turns[-1] = turns[-2] + seen * (turns[-1] - turns[-2])
    return _without_leak(_without_loud_places(turns)), turn_at


def _without_leak(turns: Array) -> Array:
    """Their orders. Large corrugation ends each turn at another height than it began, which leaks into all orders.

    The wheel ends where it began. So a ramp can close that step, and it is used for the orders where it helps.
    """
    steps = 3 * (turns[:, -1] - turns[:, -2]) + turns[:, -3] - turns[:, 0]
    orders = fft.rfft(turns)
    closed = orders - steps[:, None] * _ramp(turns.shape[1])
    gained = np.abs(orders).sum(axis=0) - np.abs(closed).sum(axis=0)
    return np.where(np.convolve(gained, np.ones(_FLOOR_ORDERS, np.float32), "same") > 0, closed, orders)


@lru_cache(maxsize=16)
def _ramp(points: int) -> Array:
    return fft.rfft(np.arange(points, dtype=np.float32) / points)


def _without_loud_places(turns: Array) -> Array:
    """A weld, or the edge of a patch, takes the mean of the quiet turns. A flat is loud in all of them, and stays."""
    blocks = turns.reshape(len(turns), _BLOCKS, -1)
    energy = np.einsum("tbp,tbp->tb", blocks, blocks)
    usual = median(energy)
    is_loud = energy > _LOUD_BLOCK * np.maximum(usual, median(usual))
    for block in np.flatnonzero(is_loud.any(axis=0)):
        blocks[is_loud[:, block], block] = blocks[~is_loud[:, block], block].mean(axis=0)
    return turns


def _cosines(count: int, trends: int, turn: Array) -> Array:
    """Trend × place. Each has a mean square of 1 over the turns."""
    cosines = np.sqrt(2) * np.cos(np.pi * np.outer(np.arange(trends), turn) / count)
    cosines[0] = 1
    return np.asarray(cosines.astype(np.float32))


@lru_cache(maxsize=16)
def _trends_by_turn(count: int) -> Array:
    return (_cosines(count, count, np.arange(count) + 0.5) / count).astype(np.complex64)


@lru_cache(maxsize=16)
def _trends_along(count: int, trends: int, points: int) -> Array:
    return _cosines(count, trends, np.arange(count * points) / points).reshape(trends, count, points)


def _interpolate(values: Array, at: Array) -> Array:
    """By cubics through four points. Straight lines would leave a tenth of a 30 mm wave behind."""
    whole = np.floor(at)
    below = whole.astype(np.intp) - 1
    share = at - whole
    before, low, high, after = (values[step:].take(below, mode="clip") for step in range(4))
    low_bend = (before + high - 2 * low) * (2 - share)
    high_bend = (low + after - 2 * high) * (1 + share)
    return np.asarray(low + share * (high - low + (share - 1) * (low_bend + high_bend) / 6))
