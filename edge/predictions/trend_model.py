"""What stands around the trend network: the guard on its input, its fallback, and its intervals."""

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from railedge.edge.predictions.steps import MAX_WINDOW
from railedge.edge.stored import Record
from railedge.firmware_bridge.blocks import Array


class DampedTrend(Record):
    """The slope over the latest `span` steps, which shrinks by `damping` with each step ahead."""

    span: PositiveInt
    damping: float = Field(ge=0, le=1)

    def __call__(self, windows: Array, horizon: int) -> Array:
        last = windows[..., -1:]
        earlier = windows[..., -1 - self.span, None]
        return np.asarray(last + (last - earlier) / self.span * np.cumsum(self.damping ** np.arange(1, horizon + 1)))


class TrendModel(Record):
    window: int = Field(ge=2, le=MAX_WINDOW)
    step_s: PositiveFloat
    highest_chi: PositiveFloat  # that it forecasts from
    damped: DampedTrend
    trust: tuple[float, ...] = Field(min_length=1)  # for each step ahead: the network's weight against `damped`
    least_unrest: PositiveFloat
    # For each step ahead: the 10th and 90th percentiles of the error on held-out lives, for each unit of unrest.
    errors: tuple[tuple[float, float], ...] | None = None

    @model_validator(mode="after")
    def _check_lengths(self) -> "TrendModel":
        if self.damped.span >= self.window or len(self.errors or self.trust) != self.horizon:
            raise ValueError("the trend's window, horizon and intervals do not match")
        return self

    @property
    def horizon(self) -> int:
        return len(self.trust)

    def knows(self, windows: Array) -> Array:
        return np.asarray(windows.max(axis=-1) <= self.highest_chi)

    def unrest(self, windows: Array) -> Array:
        """How much the CHI has lately moved in a step. The interval widens with it."""
        return np.asarray(np.sqrt(np.square(np.diff(windows)).mean(axis=-1, keepdims=True) + self.least_unrest**2))

    def estimate(self, outputs: Array, windows: Array) -> Array:
        """The forecast between its low and high ends, on a new first axis. Unknown ends are NaN."""
        damped = self.damped(windows, self.horizon)
        forecast = damped + np.multiply(self.trust, outputs - damped)
        low, high = np.transpose(self.errors) if self.errors else (np.nan, np.nan)
        unrest = self.unrest(windows)
        return np.asarray(np.maximum([forecast + low * unrest, forecast, forecast + high * unrest], 0))
