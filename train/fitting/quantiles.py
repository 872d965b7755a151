"""The ends of an 80% interval."""

import numpy as np

from railedge.firmware_bridge.blocks import Array

INTERVAL = (0.1, 0.9)


def weighted_quantiles(values: Array, weights: Array, shares: tuple[float, ...]) -> Array:
    order = np.argsort(values)  # numpy's own takes weights only from 2.0
    below = np.cumsum(weights[order]) - weights[order] / 2
    return np.asarray(np.interp(np.multiply(shares, weights.sum()), below, values[order]))
