"""Smoothing by steps of time, so that a shuttle and a monthly car give histories of one kind."""

from statistics import median

import numpy as np
from pydantic import BaseModel, Field

from railedge.firmware_bridge.blocks import Array

SMOOTHING = 0.3
MAX_WINDOW = 32


class StepSeries(BaseModel):
    """Each step's median, and their EWMA. Only the latest of each are kept, and at least two."""

    medians_kept: int = 2
    smoothed_kept: int = MAX_WINDOW
    origin_s: float = 0.0
    steps: list[int] = Field(default_factory=list)
    medians: list[float] = Field(default_factory=list)
    smoothed: list[float] = Field(default_factory=list)
    open_values: list[float] = Field(default_factory=list)  # of the latest step

    def add(self, time_s: float, value: float, step_s: float) -> float:
        """Takes values in time order, and returns the smoothed one as of `time_s`."""
        if not self.steps:
            self.origin_s = time_s
        # Steps are centred on the first pass, so regular visits never straddle an edge.
        step = round((time_s - self.origin_s) / step_s)
        if not self.steps or step != self.steps[-1]:
            self.steps = [*self.steps, step][-max(self.medians_kept, self.smoothed_kept) :]
            self.medians = [*self.medians, 0.0][-self.medians_kept :]
            self.smoothed = [*self.smoothed, 0.0][-self.smoothed_kept :]
            self.open_values = []
        self.open_values.append(value)
        level = self.medians[-1] = median(self.open_values)
        if len(self.steps) > 1:
            # The past fades with every step that went by, visited or not.
            level += (self.smoothed[-2] - level) * (1 - SMOOTHING) ** (step - self.steps[-2])
        self.smoothed[-1] = level
        return level

    def shift(self, by: float) -> None:
        for values in (self.medians, self.smoothed, self.open_values):
            values[:] = [value + by for value in values]

    def has_steps_of(self, other: "StepSeries") -> bool:
        return self.origin_s == other.origin_s and self.steps == other.steps

    def window(self, length: int) -> Array:
        """The latest steps. Missed ones are interpolated, and a young series repeats its first."""
        wanted = np.arange(self.steps[-1] - length + 1, self.steps[-1] + 1)
        return np.interp(wanted, self.steps, self.smoothed).astype(np.float32)
