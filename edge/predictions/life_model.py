"""What stands around the life network: the guard on its input, and its output's way to a share and a date."""

from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from railedge.edge.config import DAY_S, Limits
from railedge.edge.stored import Record
from railedge.firmware_bridge.blocks import Array

ZONES = 3  # of the predicted share: late, middle and early life
_FULLEST = 0.99
_YOUTH = 0.15


class Curve(Record):
    """Straight between its points, and level beyond them."""

    at: tuple[float, ...] = Field(min_length=1)
    values: tuple[float, ...]

    @model_validator(mode="after")
    def _check_lengths(self) -> "Curve":
        if len(self.at) != len(self.values):
            raise ValueError("a curve needs one value for each point")
        return self

    def __call__(self, at: Array | float) -> Array:
        return np.asarray(np.interp(at, self.at, self.values))


class Familiar(Record):
    """Signatures that span the training data, and how far from the nearest one a pass may lie."""

    signatures: tuple[tuple[float, ...], ...] = Field(min_length=1)
    reach: PositiveFloat

    @cached_property
    def _array(self) -> Array:
        return np.array(self.signatures, np.float32)

    def holds(self, signature: Array) -> bool:
        return bool(np.square(self._array - signature.ravel()).sum(axis=1).min() <= self.reach**2)


class LifeModel(Record):
    input: Literal["history", "waveform"]
    step_s: PositiveFloat
    typical_s: PositiveFloat  # the length of a life
    oldest_s: PositiveFloat  # a greater age is treated as unknown
    limits: Limits | None  # that ended the training lives; None if they all ended in failure
    familiar: Familiar
    by_age: Curve  # the share left at each age in seconds, from the training lives' lengths alone
    # The weight of each of the network's outputs. With an age, `by_age` has the rest.
    weights_with_age: tuple[float, ...] = Field(min_length=1)
    weights_without_age: tuple[float, ...]
    # The 10th and 90th percentiles of the error on held-out lives, by predicted share.
    errors_with_age: tuple[Curve, Curve] | None = None
    errors_without_age: tuple[Curve, Curve] | None = None
    dating_zones: tuple[int, ...] = ()  # where its dates beat the growth curve's on held-out lives

    @model_validator(mode="after")
    def _check_weights(self) -> "LifeModel":
        if len(self.weights_with_age) != len(self.weights_without_age):
            raise ValueError("the life network's weights do not match")
        return self

    def estimate(self, outputs: Array, age_s: Array | float | None) -> Array:
        """The share of life left between its low and high ends, on a new first axis. Unknown ends are NaN."""
        if age_s is None:
            share = outputs @ self.weights_without_age
            errors = self.errors_without_age
        else:
            share = outputs @ self.weights_with_age + (1 - sum(self.weights_with_age)) * self.by_age(age_s)
            errors = self.errors_with_age
        if errors is None:
            return np.array([share * np.nan, share, share * np.nan])
        return np.array([share + errors[0](share), share, share + errors[1](share)]).clip(0, 1)

    def estimate_each(self, outputs: Array, ages_s: Array) -> Array:
        """For many passes. An unknown age is infinite."""
        return np.where(ages_s <= self.oldest_s, self.estimate(outputs, ages_s), self.estimate(outputs, None))

    def sets_date(self, share: Array | float, age_s: Array | float, first_age_s: float) -> Array:
        """Only for lives like those that its dates were tried on: seen from their youth, and not too old."""
        is_known = np.greater(age_s, 0) & np.less_equal(age_s, self.oldest_s) & (first_age_s <= _YOUTH * self.typical_s)
        return np.asarray(is_known & np.isin(zone_of(share), self.dating_zones))


def zone_of(share: Array | float) -> Array:
    return np.asarray(np.minimum(np.multiply(share, ZONES) // 1, ZONES - 1))


def days_left(share: Array, age_s: Array | float) -> Array:
    """A share becomes days only through the age so far."""
    share = np.minimum(share, _FULLEST)
    return np.asarray(age_s * share / (1 - share) / DAY_S)
