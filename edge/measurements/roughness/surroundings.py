"""The usual spectrum of the rail around a pass, by frequency, from which the track's stiffness can be told.

One pass is too little for that: its spectrum is ragged, and may hold corrugation. So it is pooled with those passes of
the last 600 m that are on the same form of track. That needs no calibration, so it is stored as a measurement.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from railedge.edge.measurements.roughness.track_model import KNOTS_HZ, rigid_gain
from railedge.edge.measurements.spectrum import BIN_CENTRES, ISO_3095_BY_BIN_UM2, contact_filter
from railedge.firmware_bridge.blocks import Array

_LOG_KNOTS = np.log(KNOTS_HZ)
_USED = (BIN_CENTRES > 1.0) & (BIN_CENTRES < 75)
SMOOTH_RAIL_UM2 = ISO_3095_BY_BIN_UM2 / 4 * contact_filter(BIN_CENTRES, 50, 0.92)
_TELLS_THE_FORM = (KNOTS_HZ > 25) & (KNOTS_HZ < 400)
_OTHER_FORM_DB = 2.8
_WIDE_STEP_DB = 4.5
_QUANTILE = 0.4  # under the middle, since corrugation only adds
_PASSES_SERVED = 6


def by_frequency_db(bins: Array, speed_mps: float) -> Array:
    """By knot: the level over that of a rigid wheel on the ISO 3095 curve. NaN where the pass has none."""
    frequency_hz = BIN_CENTRES * speed_mps
    levels_db = 10 * np.log10(np.maximum(bins, 1e-30) / rigid_gain(frequency_hz) / SMOOTH_RAIL_UM2)
    return np.asarray(np.interp(_LOG_KNOTS, np.log(frequency_hz[_USED]), levels_db[_USED], np.nan, np.nan))


class Surroundings:
    def __init__(self, memory: int) -> None:
        self._levels_db: deque[Array] = deque(maxlen=memory)
        self._latest = (np.empty(0), 0)
        self._serves = 0  # how many more passes it may stand for, which saves judging it again

    def take(self, levels_db: Sequence[Array]) -> list[tuple[Array, int]]:
        """For each: the pooled levels by knot, and how many passes they rest on."""
        self._levels_db.extend(levels_db)
        return [self._around(own_db) for own_db in levels_db]

    def _around(self, own_db: Array) -> tuple[Array, int]:
        latest_db, passes = self._latest
        if self._serves and passes >= _PASSES_SERVED and _compared(latest_db[None], own_db)[0][0]:
            self._serves -= 1
            return self._latest
        pool_db = np.array(self._levels_db)
        is_alike, offsets_db = _compared(pool_db, own_db)
        alike_db = pool_db[is_alike] - offsets_db[is_alike, None] if is_alike.any() else own_db[None]
        self._latest = (_quantiles(alike_db, (_QUANTILE,))[0], len(alike_db))
        self._serves = _PASSES_SERVED - 1
        return self._latest


def _compared(pool_db: Array, own_db: Array) -> tuple[Array, Array]:
    """For each of the pool: whether it has the same shape, and by how much it lies higher."""
    apart_db = (pool_db - own_db)[:, _TELLS_THE_FORM].T
    apart_db = (apart_db[:-2] + apart_db[1:-1] + apart_db[2:]) / 3
    lowest_db, low_db, offsets_db, high_db, highest_db = _quantiles(apart_db, (0.1, 0.25, 0.5, 0.75, 0.9))
    # Corrugation makes a narrow peak. Another form of track makes a trough too, or a wide step.
    lesser_db = np.minimum(highest_db - offsets_db, offsets_db - lowest_db)
    return (lesser_db < _OTHER_FORM_DB) & (high_db - low_db < _WIDE_STEP_DB), offsets_db


def _quantiles(values: Array, shares: tuple[float, ...]) -> Array:
    """Along the first axis, leaving out NaN."""
    place = (np.outer(shares, np.isfinite(values).sum(axis=0) - 1) + 0.5).astype(int)
    return np.asarray(np.sort(values, axis=0)[place, np.arange(values.shape[1])])
