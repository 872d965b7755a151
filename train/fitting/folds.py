"""Splitting lives into folds, and finding an 80% interval from the errors on held-out folds."""

from collections.abc import Sequence
from itertools import compress
from typing import TypeVar

import numpy as np

from railedge.firmware_bridge.blocks import Array

Item = TypeVar("Item")

INTERVAL = (0.1, 0.9)


def assign_folds(counts: Sequence[bool], most: int) -> Array:
    """Runs of neighbours, since one patch of damage spans several segments. Each has as many lives that count."""
    before = np.maximum(np.cumsum(counts) - 1, 0)
    return np.asarray(before * min(most, sum(counts)) // sum(counts))


def splits(lives: Sequence[Item], counts: Sequence[bool], most: int) -> list[tuple[list[Item], list[Item]]]:
    """The lives outside each fold, and those inside it."""
    folds = assign_folds(counts, most)
    return [(list(compress(lives, folds != fold)), list(compress(lives, folds == fold))) for fold in np.unique(folds)]


def weighted_quantiles(values: Array, weights: Array, shares: tuple[float, ...]) -> Array:
    order = np.argsort(values)  # numpy's own takes weights only from 2.0
    below = np.cumsum(weights[order]) - weights[order] / 2
    return np.asarray(np.interp(np.multiply(shares, weights.sum()), below, values[order]))
