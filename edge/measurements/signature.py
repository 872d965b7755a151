"""A pass in a few numbers for each channel, impacts included. The life network reads their history.

All are natural logarithms: the RMS in each band, the RMS of all bands, the crest factor and the kurtosis.
"""

import numpy as np

from railedge.edge.measurements.spectrum import BIN_EDGES, power_between
from railedge.edge.rig import PassLayout
from railedge.firmware_bridge.blocks import Array

BANDS = 16
SIGNATURE_SIZE = BANDS + 3
_BINS = slice(2, 2 + 5 * BANDS)  # from 1,000 mm down to 10 mm
_EDGES_PER_M = BIN_EDGES[_BINS.start :: 5]
_FLOOR = 1e-6  # of a channel's power, so that an empty band does not read as a restless one
_TINY = 1e-30


def sign(waveform: Array, power: Array, layout: PassLayout) -> Array:
    """Bands are equal in octaves along a line, and in hertz at a fixed site."""
    edges = _EDGES_PER_M * layout.length_m if layout.spacing_mm else np.linspace(0, layout.points / 2, BANDS + 1)
    bands = np.array([power_between(channel, edges[:-1], edges[1:]) for channel in power])
    squares = np.square(waveform, dtype=np.float64)
    mean_square = squares.mean(axis=1) + _TINY
    signature = np.empty((len(waveform), SIGNATURE_SIZE), np.float32)
    total = bands.sum(axis=1, keepdims=True) + _TINY
    signature[:, : BANDS + 1] = 0.5 * np.log(np.hstack([bands + _FLOOR * total, total]))
    signature[:, -2] = 0.5 * np.log(squares.max(axis=1) / mean_square + _TINY)
    signature[:, -1] = np.log(np.einsum("ij,ij->i", squares, squares) / layout.points / mean_square**2 + _TINY)
    return signature


def rescale(signature: Array, vertical: list[int], power_by_bin: Array) -> Array:
    """The signature of the same pass, had its vertical channels this spectrum. A band that it lacks is 0."""
    bands = np.exp(2 * signature[:, :BANDS].astype(np.float64))
    bands *= power_by_bin[_BINS].reshape(BANDS, -1).sum(axis=1) / bands[vertical].mean(axis=0)
    bands = np.hstack([bands, bands.sum(axis=1, keepdims=True)])
    return np.hstack([0.5 * np.log(np.where(bands > 0, bands, 1)), signature[:, -2:]], dtype=np.float32)
