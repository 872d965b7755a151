"""The distance travelled at each sample, from a tachometer's counts or from a chainage column.

Both move in steps: a tachometer counts, and chainage is often rounded or seldom updated. So samples wait until
the value changes, and are then spread evenly between the two values.
"""

from functools import partial

import numpy as np

from railedge.edge.position.samples import Samples
from railedge.firmware_bridge.blocks import Array, wrapped

MAX_SPEED_MPS = 150.0
_STANDSTILL_S = 1.5

_LONGEST_LEAP_M = 40.0  # across lines that were lost without a trace
_HARMLESS_LEAP_M, _RESTART_M = 2.0, 60.0


class StepInterpolator:
    """Fills in the odometer, in the unit of what was reported."""

    def __init__(self, rate_hz: float, fastest_per_s: float) -> None:
        self._longest_hold = round(_STANDSTILL_S * rate_hz)
        self._largest_step = fastest_per_s / rate_hz
        self._held: list[Samples] = []
        self._changed_at: float | None = None  # the index at which the held position was first reported

    def push(self, new: Samples) -> Samples:
        new.odometer_m[:] = new.reported
        samples = Samples.join([*self._held, new])
        index, reported = samples.index, samples.reported
        starts = np.concatenate(([0], np.flatnonzero(reported[1:] != reported[:-1]) + 1))
        changed_at = index[starts]
        if self._changed_at is not None:
            changed_at[0] = self._changed_at
        done = int(starts[-1])
        if done >= len(starts):  # some position was repeated
            durations = np.diff(changed_at)
            slopes = np.diff(reported[starts]) / durations
            slopes[(durations > self._longest_hold) | (np.abs(slopes) > self._largest_step)] = 0.0
            run = np.repeat(np.arange(len(slopes)), np.diff(starts))
            samples.odometer_m[:done] = reported[:done] + slopes[run] * (index[:done] - changed_at[run])
        if index[-1] - changed_at[-1] > self._longest_hold:
            done = len(samples) - 1
        self._held = [samples[done:]]
        self._changed_at = float(changed_at[-1])
        return samples[:done]

    def finish(self) -> list[Samples]:
        held = self._held
        self._held = []
        self._changed_at = None
        return held


class Odometer:
    """Counts to metres toward the car's front. Each sample waits for the next, which shows if it was corrupted."""

    def __init__(self, rate_hz: float, m_per_count: float, counter_bits: int) -> None:
        self._m_per_count = m_per_count
        self._modulus = 2.0**counter_bits
        self._wrapped = partial(wrapped, counter_bits=counter_bits)
        self._most_per_sample = MAX_SPEED_MPS / m_per_count / rate_hz
        self._interpolator = StepInterpolator(rate_hz, MAX_SPEED_MPS / m_per_count)
        self.may_restart = True
        self._held: list[Samples] = []
        self._last: tuple[float, float] | None = None  # index and unwrapped count
        self._usual_step = self._arrived_ns = 0.0

    def push(self, new: Samples) -> list[Samples | None]:
        """None marks a break, across which the distance is unknown."""
        samples = Samples.join([*self._held, new])
        counts = samples.reported
        before = np.concatenate(([self._last[1] if self._last else counts[0]], counts[:-1]))
        away = np.abs(self._wrapped(counts - before))[:-1]  # from the sample before
        across = np.abs(self._wrapped(counts[1:] - before[:-1]))  # from the sample before to the sample after
        is_spike = away > 4 * across + self._most_per_sample + 2
        self._held = [samples[-1:]]
        due = samples[:-1]
        return self._unwrap(Samples(due.accel_ms2[~is_spike], due.details[:, ~is_spike]) if is_spike.any() else due)

    def finish(self) -> list[Samples | None]:
        held, self._held = self._held, []
        return [*(part for samples in held for part in self._unwrap(samples)), *self._flush()]

    def _unwrap(self, samples: Samples) -> list[Samples | None]:
        parts: list[Samples | None] = []
        while len(samples):
            index, count = self._last or (samples.index[0], samples.reported[0])
            steps = self._wrapped(np.diff(samples.reported, prepend=count))
            good = self._unbroken(samples, steps, np.diff(samples.index, prepend=index))
            if good:
                samples.reported[:good] = count + np.cumsum(steps[:good])
                self._last = (samples.index[good - 1], samples.reported[good - 1])
                parts.append(self._in_metres(self._interpolator.push(samples[:good])))
            if good < len(samples):
                parts += [*self._flush(), None]
            samples = samples[good:]
        return parts

    def _unbroken(self, samples: Samples, steps: Array, elapsed: Array) -> int:
        """How many samples come before the counter was reset, or may have wrapped around unnoticed."""
        reach = elapsed * self._most_per_sample + 2
        sizes = np.abs(steps)
        moved = np.flatnonzero(steps)
        # A count that is seldom updated moves in large steps, but they are of similar size.
        usual = np.zeros(len(steps))
        usual[moved] = np.concatenate(([self._usual_step], steps[moved]))[:-1]
        is_leap = sizes > reach + 3 * np.abs(usual)
        silence_s = np.diff(samples.arrived_ns, prepend=self._arrived_ns) / 1e9
        may_have_wrapped = silence_s * MAX_SPEED_MPS > self._modulus / 2 * self._m_per_count
        broken = is_leap & ((np.abs(samples.reported) <= reach) | may_have_wrapped)
        # A sender that restarts on the move begins with a small count. Lost lines never make the count go back.
        is_young = np.abs(self._wrapped(samples.reported)) <= _RESTART_M / self._m_per_count
        is_far = is_leap & (sizes > reach + _HARMLESS_LEAP_M / self._m_per_count)
        broken |= is_far & ((is_young & self.may_restart) | (steps * usual < 0))
        broken |= (sizes > reach + _LONGEST_LEAP_M / self._m_per_count) | (reach > self._modulus / 2)
        self._arrived_ns = float(samples.arrived_ns[-1])
        self._usual_step = float(steps[moved[-1]]) if len(moved) else self._usual_step
        return int(broken.argmax()) if broken.any() else len(steps)

    def _flush(self) -> list[Samples]:
        self._last = None
        return [self._in_metres(part) for part in self._interpolator.finish()]

    def _in_metres(self, samples: Samples) -> Samples:
        samples.odometer_m[:] *= self._m_per_count
        return samples
