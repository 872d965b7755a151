"""What the life network remembers of a life: its first signatures, and their means over four spans of time."""

import math

import numpy as np
from pydantic import BaseModel

from railedge.edge.config import Limits
from railedge.edge.measurements.features import SIGNATURE_SIZE
from railedge.edge.measurements.medians import median
from railedge.edge.measurements.roughness.estimate import Roughness
from railedge.edge.predictions.levels import limit_levels, pass_levels
from railedge.edge.stored import Floats
from railedge.firmware_bridge.blocks import Array

# As shares of a typical life, so that they suit a bearing's hours and a rail's years alike.
_SPANS = np.array([1 / 80, 1 / 20, 1 / 5, 4 / 5])[:, None]
_BASELINE_SPAN = 1 / 32
_PASSES_IN_MEDIAN = 7
_OLDEST = 3.0
MEMORIES = len(_SPANS)
AGE_ROWS = 4
VALUES = SIGNATURE_SIZE + 1  # for each channel
_WIDEST_MARGIN_DB = -30.0


def input_shape(channels: int) -> tuple[int, int]:
    return 2 * channels * VALUES + AGE_ROWS, MEMORIES


def with_margin(signature: Array, roughness: Roughness | None, limits: Limits | None) -> Array:
    """Each channel also gets the logarithm of the roughness over its nearest limit, since that ends a life."""
    limits_db = limit_levels(limits) if limits else {}
    levels_db = pass_levels(None, roughness, limits_db)
    margins_db = [levels_db[name] - limits_db[name] for name in limits_db.keys() & levels_db.keys()]
    margin = max([*margins_db, _WIDEST_MARGIN_DB]) * math.log(10) / 20
    return np.column_stack([signature, np.full(len(signature), margin, np.float32)])


class LifeMemory(BaseModel):
    first_s: float = 0.0
    step: int = 0
    # Each is a weighted sum over the closed steps: one row for each span and one for the baseline. Its last
    # column sums the weights.
    sums: Floats | None = None
    open_step: Floats | None = None

    def add(self, time_s: float, signature: Array, start_s: float | None, step_s: float, typical_s: float) -> Array:
        """Takes signatures with their margins, in time order. Gives changes, levels and age, by memory."""
        values = np.append(signature, np.float32(1))[None]
        if self.sums is None or self.open_step is None:
            self.first_s = time_s
            self.sums = np.zeros((MEMORIES + 1, values.size), np.float32)
            self.open_step = values
        elif (step := round((time_s - self.first_s) / step_s)) == self.step:
            self.open_step = np.vstack([self.open_step[1 - _PASSES_IN_MEDIAN :], values])
        else:
            self.sums = self._with_open_step(step_s / typical_s)
            self.sums[:MEMORIES] *= np.exp((self.step - step) * step_s / typical_s / _SPANS)
            self.step = step
            self.open_step = values
        sums = self._with_open_step(step_s / typical_s)
        means = sums[:, :-1] / sums[:, -1:]
        level = means[1]
        count = signature.size
        inputs = np.zeros(input_shape(len(signature)), np.float32)
        inputs[:count] = (level - means[[0, 2, 3, 4]]).T
        inputs[count:-AGE_ROWS] = level[:, None]
        if start_s is not None:
            # The age at the first pass says how far the baseline is from new rail.
            age, first = (min((each_s - start_s) / typical_s, _OLDEST) for each_s in (time_s, self.first_s))
            ages = np.array([1, 1 - 2 * age, math.log(age + 0.02) / 2, math.log(first + 0.02) / 4])
            inputs[-AGE_ROWS:] = ages[:, None]
        return inputs

    def _with_open_step(self, share_per_step: float) -> Array:
        assert self.sums is not None and self.open_step is not None
        latest = median(self.open_step)
        sums = self.sums.copy()
        sums[:MEMORIES] += latest
        if self.step * share_per_step <= _BASELINE_SPAN:
            sums[MEMORIES] += latest
        return sums
