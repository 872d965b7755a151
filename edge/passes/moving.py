"""Passes of a moving car: each crossing of a segment, resampled by distance."""

from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from railedge.edge import quality
from railedge.edge.config import Config
from railedge.edge.passes.crossings import Crossing, CrossingSplitter
from railedge.edge.passes.rail_pass import Pass, Segment
from railedge.edge.passes.resampling import Motion, resample
from railedge.edge.passes.sensor_check import SensorCheck
from railedge.edge.position.locator import Leg
from railedge.edge.position.samples import Samples
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.settings import Rail

_LARGEST_SPEED_RATIO = 2.0
_LARGEST_MISFIT = 0.04  # of a segment's length
_STANDING_SPAN = 0.1  # of a segment's length. A parked car's chainage may jitter across a boundary by this much
_OTHER_RAIL = {"left": "right", "right": "left"}

_NEIGHBOURS = 8
_LONGEST_HOLE_S = 30.0  # a longer leap is a change of position, and says nothing of samples


@dataclass(frozen=True)
class _Piece:
    """One crossing by the sensors that share an offset along the car."""

    crossing: Crossing
    faults: tuple[str, ...]
    ground_speed_mps: float | None = None
    waveform: Array | None = None
    speed_spread: float = 0.0
    channel_faults: dict[int, str] = field(default_factory=dict)
    offsets_ms2: Array | None = None


class MovingCutter:
    """Sensors along the car cross a segment at different times. A pass waits for all the sensors of its rail."""

    def __init__(self, config: Config, leg: Leg) -> None:
        self.inferred_lost = 0
        self._config = config
        self._track = config.track
        self._rate_hz = config.sensor.rate_hz
        self._leg = leg
        self._check = SensorCheck(config.sensor.channels, self._rate_hz, config.sensor.range_g)
        self._offsets_m = [channel.offset_m * self._leg.facing for channel in config.sensor.channels]
        longest = round(self._track.segment_m / (self._track.min_speed_kmh / 3.6) * self._rate_hz)
        self._splitters = {
            offset_m: CrossingSplitter(self._track.segment_m, offset_m, max(longest, 64))
            for offset_m in self._offsets_m
        }
        self._channels = {
            side: [number for number, channel in enumerate(config.sensor.channels) if channel.rail == side]
            for side in config.sides
        }
        self._reach = (max(self._offsets_m) - min(self._offsets_m)) // self._track.segment_m + 2
        self._waiting: dict[tuple[Rail, int, int], dict[float, _Piece]] = {}

    def push(self, samples: Samples) -> list[Pass]:
        return self._assemble({offset_m: splitter.push(samples) for offset_m, splitter in self._splitters.items()})

    def finish(self) -> list[Pass]:
        return self._assemble({offset_m: splitter.finish() for offset_m, splitter in self._splitters.items()})

    def _assemble(self, by_offset: dict[float, list[Crossing]]) -> list[Pass]:
        crossings = [(offset_m, crossing) for offset_m, own in by_offset.items() for crossing in own]
        passes = []
        for offset_m, crossing in sorted(crossings, key=lambda pair: pair[1].samples.index[-1]):
            if (piece := self._cut(offset_m, crossing)) is None:
                continue
            for side, channels in self._channels.items():
                needed = {self._offsets_m[channel] for channel in channels}
                if offset_m in needed:
                    key = (side, crossing.number, crossing.direction)
                    self._waiting.setdefault(key, {})[offset_m] = piece
                    if len(self._waiting[key]) == len(needed):
                        passes.append(self._pass(side, self._waiting.pop(key), piece))
            for side, number, direction in list(self._waiting):  # forget the passes that can no longer be completed
                if abs(number - crossing.number) > self._reach or direction != crossing.direction:
                    del self._waiting[side, number, direction]
        return passes

    def _cut(self, offset_m: float, crossing: Crossing) -> _Piece | None:
        """None for a segment that was entered but not crossed."""
        samples, track = crossing.samples, self._track
        if crossing.span_m < _STANDING_SPAN * track.segment_m:
            return None
        has_hole = not crossing.overlong and self._has_hole(crossing, count=offset_m == self._offsets_m[0])
        start_m = crossing.number * track.segment_m - offset_m
        reached, leapt = crossing.ends(start_m, start_m + track.segment_m)
        if not reached or reached + leapt < 2:
            return None
        if crossing.overlong:
            return _Piece(crossing, (quality.TOO_SLOW,))
        if has_hole or leapt:
            return _Piece(crossing, (quality.GAP,))
        if samples.is_doubtful:
            return _Piece(crossing, (quality.DOUBTFUL_POSITION,))
        motion = Motion.through(samples.odometer_m + (samples.position_m - samples.odometer_m).mean())
        speeds_mps = motion.steps_m * crossing.direction * self._rate_hz
        speed_mps = float(speeds_mps.mean())
        is_steady = speeds_mps.max() <= _LARGEST_SPEED_RATIO * speeds_mps.min()
        if not is_steady or motion.worst_misfit_m > _LARGEST_MISFIT * track.segment_m:
            return _Piece(crossing, (quality.UNSTEADY_SPEED,), speed_mps)
        accel = np.ascontiguousarray(samples.accel_ms2.T)
        faults = {channel: fault for channel, fault in enumerate(self._check.faults(accel, speed_mps)) if fault}
        waveform = resample(accel, motion, start_m, track.segment_m / track.points, track.points)
        spread = float(np.ptp(speeds_mps)) / speed_mps
        return _Piece(crossing, (), speed_mps, waveform, spread, faults, accel.mean(axis=1))

    def _has_hole(self, crossing: Crossing, *, count: bool) -> bool:
        samples = crossing.samples
        has_hole, lost = _find_holes(samples.reported, samples.after_noise, self._rate_hz)
        if count and crossing.before is not None and len(samples) > 1:
            # The step into the segment belongs to no pass, but what it lost is still counted.
            entry = Samples.join([crossing.before, samples[:64]])
            if with_step := _find_holes(entry.reported, entry.after_noise, self._rate_hz)[1]:
                lost += max(0, with_step - _find_holes(entry.reported[1:], entry.after_noise[1:], self._rate_hz)[1])
        # What the samples' numbers show to be lost is counted already.
        before = samples.index[0] - 1 if crossing.before is None else crossing.before.index[0]
        numbered = int(samples.index[-1] - before) - len(samples)
        if count:
            self.inferred_lost += max(0, lost - numbered)
        # Without a position of its own, a feed cannot show that unreadable input hid nothing.
        is_unproven = not self._config.position_column and bool(samples.after_noise[1:].any())
        return has_hole or is_unproven or not samples.is_unbroken

    def _pass(self, side: Rail, pieces: dict[float, _Piece], last: _Piece) -> Pass:
        own = [(channel, pieces[self._offsets_m[channel]]) for channel in self._channels[side]]
        found = (fault for channel, piece in own for fault in (*piece.faults, piece.channel_faults.get(channel)))
        faults = tuple(dict.fromkeys(filter(None, found)))
        offsets_ms2 = [piece.offsets_ms2[channel] for channel, piece in own if piece.offsets_ms2 is not None]
        rows = [piece.waveform[channel] for channel, piece in own if piece.waveform is not None]
        first, track = own[0][1], self._track
        number = first.crossing.number
        rail = side if self._leg.facing > 0 else _OTHER_RAIL[side]
        line = self._leg.line
        if track.down_line and line in (track.line, track.down_line):
            line = track.line if first.crossing.direction > 0 else track.down_line
        reported_mps = None if first.crossing.overlong else first.crossing.samples.reported_speed_mps
        return Pass(
            segment=Segment(line, rail, *(round(n * track.segment_m, 3) for n in (number, number + 1))),
            side=side,
            first_index=int(min(piece.crossing.samples.index[0] for _, piece in own)),
            direction=first.crossing.direction,
            speed_mps=first.ground_speed_mps if reported_mps is None else reported_mps,
            ground_speed_mps=first.ground_speed_mps,
            arrived_ns=last.crossing.samples.last_arrived_ns,
            faults=faults,
            waveform=None if faults else np.stack(rows),
            speed_spread=first.speed_spread,
            form=track.form_at((number + 0.5) * track.segment_m),
            offset_ms2=None if faults else float(np.take(offsets_ms2, self._config.layout.vertical).mean()),
        )


def _find_holes(reported: Array, after_noise: Array, rate_hz: float) -> tuple[bool, int]:
    """Whether samples may be missing, and at least how many, from the position of a feed that has no counter.

    A hole is a step that is much larger than its neighbours and than the chainage's rounding. Unreadable input
    counts as a hole, unless the chainage is fine enough to show that nothing was lost there.
    """
    steps = np.diff(reported)
    moved = np.flatnonzero(steps)
    if len(moved) <= _NEIGHBOURS:
        return bool(after_noise[1:].any()), 0
    sizes = np.abs(steps[moved])
    doubtful = after_noise[1:][moved]
    is_fine = len(moved) == len(steps)
    unexplained = bool(after_noise[1:].any()) and not is_fine
    candidates = np.flatnonzero((sizes > 1.4 * sizes.min()) | doubtful)
    if not len(candidates):
        return unexplained, 0
    around = sliding_window_view(np.pad(sizes, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)[candidates]
    usual = np.sort(around, axis=1)[:, _NEIGHBOURS + 3]
    rounding = np.gcd.reduce(np.rint(sizes * 1e6).astype(np.int64)) / 1e6
    allowance = np.where(doubtful[candidates] & is_fine, 0.0, rounding)
    is_hole = sizes[candidates] > 1.5 * usual + allowance
    holes, usual = candidates[is_hole], usual[is_hole]
    if not len(holes):
        return unexplained, 0
    if min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)) > _NEIGHBOURS:
        return True, 0  # it jitters, as at a stop, and then its steps say nothing of samples
    steady = np.delete(sizes, holes)
    mean = np.clip(steady.mean(), usual - rounding, usual + rounding)
    onward = np.sign(np.median(steps[moved])) * np.sign(steps[moved[holes]])
    lost = np.rint(sizes[holes] / mean - 1) * (len(steps) // len(moved))
    # A corrupted digit leaps out and back again, and the two cancel.
    return True, max(0, int((lost * onward)[lost <= _LONGEST_HOLE_S * rate_hz].sum()))
