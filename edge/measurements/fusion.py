"""The corrugation paper's preparation of a signal: normalise, fuse by kurtosis, correct outliers."""

import numpy as np

from railedge.firmware_bridge.blocks import Array

# The textbook 1.5 would cut bursts of real corrugation.
FENCE_IQRS = 3.0


def fuse(channels: Array) -> Array:
    """Channel × point, with no offset, to one signal.

    Each channel is scaled to unit spread, so that none dominates by its gain. The level that this
    removes is the very thing being measured, so the channels' geometric mean level is put back.
    """
    if len(channels) == 1:
        return np.asarray(channels[0])
    spread = np.sqrt(np.square(channels).mean(axis=1))
    normalised = channels / spread[:, None]
    kurtosis = np.square(np.square(normalised)).mean(axis=1)
    return np.asarray((kurtosis / kurtosis.sum()) @ normalised * np.exp(np.log(spread).mean()))


def correct_outliers(signal: Array, spared: Array | None = None) -> Array:
    """Points beyond the box plot's fences become the mean of the others, unless they are spared."""
    ordered = np.sort(signal)
    lower, upper = ordered[len(signal) // 4], ordered[3 * len(signal) // 4]
    low, high = lower - FENCE_IQRS * (upper - lower), upper + FENCE_IQRS * (upper - lower)
    if upper == lower or (low <= ordered[0] and ordered[-1] <= high):
        return signal
    inside = (signal >= low) & (signal <= high)
    return np.where(inside if spared is None else inside | spared, signal, signal[inside].mean())
