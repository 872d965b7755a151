"""A position for each sample, where the reported one moves in steps.

Chainage is often rounded, or updated less often than the accelerometers. Samples are held until it
next changes, and are then spread evenly between the two values.
"""

import numpy as np

from railedge.edge.passes.samples import Samples

MAX_SPEED_MPS = 150.0
_STANDSTILL_S = 1.5


class PositionInterpolator:
    def __init__(self, rate_hz: float) -> None:
        self._longest_hold = round(_STANDSTILL_S * rate_hz)
        self._largest_step_m = MAX_SPEED_MPS / rate_hz
        self._held: list[Samples] = []
        self._changed_at: float | None = None  # the index at which the held position was first reported

    def push(self, new: Samples) -> Samples:
        samples = Samples.join([*self._held, new])
        index, reported_m = samples.index, samples.reported_m
        starts = np.concatenate(([0], np.flatnonzero(reported_m[1:] != reported_m[:-1]) + 1))
        changed_at = index[starts]
        if self._changed_at is not None:
            changed_at[0] = self._changed_at
        done = int(starts[-1])
        if done >= len(starts):  # some position was repeated
            durations = np.diff(changed_at)
            steps_m = np.diff(reported_m[starts]) / durations
            steps_m[(durations > self._longest_hold) | (np.abs(steps_m) > self._largest_step_m)] = 0.0
            run = np.repeat(np.arange(len(steps_m)), np.diff(starts))
            samples.position_m[:done] = reported_m[:done] + steps_m[run] * (index[:done] - changed_at[run])
        if index[-1] - changed_at[-1] > self._longest_hold:
            done = len(samples) - 1
        self._held, self._changed_at = [samples[done:]], float(changed_at[-1])
        return samples[:done]

    def finish(self) -> list[Samples]:
        held, self._held = self._held, []
        return held
