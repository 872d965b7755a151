"""The review of a car: each pass against its segment's past, to find the periods in which the car was faulty.

Passes in such a period stay out of the histories, and out of the past that later passes are held against.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np
from pydantic import BaseModel

from railedge.edge.history.job import Job
from railedge.edge.log.car_faults import comparable_passes, earlier_passes, put_faults, read_faults, segments_crossed
from railedge.edge.log.database import Database, Row, from_blob
from railedge.edge.log.passes import latest_pass_s
from railedge.edge.log.rules import logged_record
from railedge.edge.log.stale import Stale, Task, make_stale
from railedge.edge.measurements.departures import JUMP_DB, CarFault, DepartureWatch, Jump
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.measurements.spectrum import BIN_CENTRES
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.settings import RAILS

_EARLIER_PASSES = 3
_DOUBT_DB_PER_DECADE = 20.0
_OVER_NOISE_DB = 3.0
_TURNED_MS2 = 2.0  # 37° from upright, which costs 2 dB. A sensor's own offset drifts with the weather


class _State(BaseModel):
    watches: dict[str, DepartureWatch]  # by side of the car


class Review(Job[Row]):
    """Its faults are stored only at its end, since a later pass may take one back."""

    KEEP_EVERY_PASSES = 4000

    def __init__(self, db: Database, stale: Stale) -> None:
        super().__init__(db, stale, latest_pass_s(db))
        self._rig_id = str(stale.subject)
        state = self._resume(_State)
        self._watches = state.watches if state else {str(side): DepartureWatch() for side in RAILS}
        self._changes: dict[str, list[tuple[int, float]]] = {}  # by side: the segments that its faults now differ on

    def work(self, for_s: float) -> None:
        super().work(for_s)
        for side, watch in self._watches.items() if self.is_finished else ():
            for period_s in _differences(read_faults(self._db, self._rig_id, side), watch.faults):
                self._changes.setdefault(side, []).extend(segments_crossed(self._db, self._rig_id, side, *period_s))

    def _passes_after(self, time_s: float) -> Iterator[tuple[float, Row]]:
        return ((row["time_s"], row) for row in comparable_passes(self._db, self._rig_id, time_s, self.end_s))

    def _take(self, item: Row) -> None:
        watch = self._watches[item["side"]]
        valid = (row for row in earlier_passes(self._db, item) if not watch.is_faulty_at(row["time_s"]))
        response = logged_record(self._db, item["response_id"], Response) if item["response_id"] else None
        watch.add(_jump(item, list(islice(valid, _EARLIER_PASSES)), response))

    def _state(self) -> _State:
        return _State(watches=self._watches)

    def _store_slice(self) -> None:
        for side, changes in self._changes.items():
            put_faults(self._db, self._rig_id, side, self._watches[side].faults)
            make_stale(self._db, Task.HISTORY, changes)


def _differences(before: list[CarFault], now: list[CarFault]) -> list[tuple[float, float]]:
    """The periods in which they differ. Of a fault that has grown or shrunk, that is only its end."""
    ends_s = defaultdict(list)
    for fault in set(before) ^ set(now):
        ends_s[fault.from_s, fault.reason].append(fault.to_s)
    return [(min(ends) if len(ends) > 1 else from_s, max(ends)) for (from_s, _), ends in ends_s.items()]


def _jump(row: Row, earlier: list[Row], response: Response | None) -> Jump:
    """From the median of the earlier passes. Of two, the older counts: the newer may be the start of a fault."""
    if not earlier:
        return Jump(row["segment_id"], row["time_s"], None)
    rows = [row, *earlier, *[earlier[-1]] * (_EARLIER_PASSES - len(earlier))]
    decades = 0.0
    if response:
        bands_db = _through_response(rows, response)
    else:
        bands_db = _thirds_db(np.array([_at_speed(each, row["speed"]) for each in rows]))
        decades = sorted(abs(math.log10(each["speed"] / row["speed"])) for each in rows[1:])[_EARLIER_PASSES // 2]
    offsets = np.array([each["offset_ms2"] for each in rows], float) * JUMP_DB / _TURNED_MS2
    levels_db = np.column_stack([bands_db, offsets])
    jumps_db = levels_db[0] - np.sort(levels_db[1:], axis=0)[_EARLIER_PASSES // 2]
    return Jump(row["segment_id"], row["time_s"], jumps_db, _DOUBT_DB_PER_DECADE * decades)


def _through_response(rows: list[Row], response: Response) -> Array:
    """The wheel stays in. With it taken out, a sensor that has lost gain would show no rail to compare."""
    side = response.sides[rows[0]["side"]]
    gains = np.array([side.gain(row["speed"], row["speed_spread"]) for row in rows])
    bands_db = _thirds_db(np.array([from_blob(row["rail_spectrum"]) for row in rows]) / gains)
    is_noise = bands_db < _thirds_db(np.array([side.noise(row["speed"]) for row in rows]) / gains) + _OVER_NOISE_DB
    is_noise[0] &= bands_db[0] > bands_db[-1]  # a fall into the noise is a jump, and a slower run's noise is none
    return np.where(is_noise, np.nan, bands_db)


def _at_speed(row: Row, speed_mps: float) -> Array:
    """The car's resonances keep their frequency, and roughness grows about as the wavelength does."""
    bins = from_blob(row["rail_spectrum"])
    ratio = speed_mps / row["speed"]
    return bins if ratio == 1 else np.interp(BIN_CENTRES * ratio, BIN_CENTRES, bins) * ratio**2


def _thirds_db(bins: Array) -> Array:
    return np.asarray(10 * np.log10(bins.reshape(len(bins), -1, 4).sum(axis=2) + 1e-30))
