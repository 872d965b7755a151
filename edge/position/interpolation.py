"""A position for each sample, where the reported one moves in steps.

A tachometer counts, and chainage is often rounded or seldom updated. Samples are held until the value
next changes, and are then spread evenly between the two values.
"""

import numpy as np

from railedge.edge.position.samples import Samples

MAX_SPEED_MPS = 150.0
_STANDSTILL_S = 1.5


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
        self._held, self._changed_at = [samples[done:]], float(changed_at[-1])
        return samples[:done]

    def finish(self) -> list[Samples]:
        held, self._held, self._changed_at = self._held, [], None
        return held
