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
from railedge.edge.log.car_faults import (
    Compared,
    comparable_passes,
    earlier_passes,
    put_faults,
    read_faults,
    segments_crossed,
)
from railedge.edge.log.database import Database, from_blob
from railedge.edge.log.passes import latest_pass_s
from railedge.edge.log.rules import logged_record
from railedge.edge.log.stale import Stale, Task, make_stale
from railedge.edge.measurements.departures import JUMP_DB, CarFault, DepartureWatch, Jump
from railedge.edge.measurements.roughness.estimate import TrackEffect
from railedge.edge.measurements.roughness.response import Response, SideResponse
from railedge.edge.measurements.spectrum import BIN_CENTRES
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.settings import RAILS

_EARLIER_PASSES = 3
_LEVELS = len(BIN_CENTRES) // 4 + 1  # the thirds of an octave, and the gravity offset
_DOUBT_DB_PER_DECADE = 20.0
_OVER_NOISE_DB = 3.0
_PADS_PRIOR = 4.0
_MOST_PADS = 1.1  # the natural logarithm of a change in their stiffness
_LEFT_BY_PADS = 0.5  # of a jump's square, at most, if the track is its cause
_TURNED_MS2 = 2.0  # 37° from upright, which costs 2 dB. A sensor's own offset drifts with the weather


class _State(BaseModel):
    watches: dict[str, DepartureWatch]  # by side of the car


class Review(Job[Compared]):
    """Its faults are stored only at its end, since a later pass may take one back."""

    KEEP_EVERY_PASSES = 4000

    def __init__(self, db: Database, stale: Stale) -> None:
        super().__init__(db, stale, latest_pass_s(db))
        self._rig_id = str(stale.subject)
        state = self._resume(_State)
        self._watches = state.watches if state else {str(side): DepartureWatch() for side in RAILS}
        # By segment and pass. Each pass is needed again for the next three of its segment.
        self._levels: dict[int, dict[int, Array]] = {}
        self._changes: dict[str, list[tuple[int, float]]] = {}  # by side: the segments that its faults now differ on

    def work(self, for_s: float) -> None:
        super().work(for_s)
        for side, watch in self._watches.items() if self.is_finished else ():
            for period_s in _differences(read_faults(self._db, self._rig_id, side), watch.faults):
                self._changes.setdefault(side, []).extend(segments_crossed(self._db, self._rig_id, side, *period_s))

    def _passes_after(self, time_s: float) -> Iterator[tuple[float, Compared]]:
        return ((row["time_s"], row) for row in comparable_passes(self._db, self._rig_id, time_s, self.end_s))

    def _take(self, item: Compared) -> None:
        watch = self._watches[item["side"]]
        valid = (row for row in earlier_passes(self._db, item) if not watch.is_faulty_at(row["time_s"]))
        earlier = list(islice(valid, _EARLIER_PASSES))
        if not earlier:
            watch.add(Jump(item["segment_id"], item["time_s"], None))
        elif item["is_cleared"]:  # by its car, which may have been told of a change that this office never heard of
            watch.add(Jump(item["segment_id"], item["time_s"], np.zeros(_LEVELS)))
        else:
            watch.add(self._jump(item, earlier))

    def _jump(self, row: Compared, earlier: list[Compared]) -> Jump:
        """From the median of the earlier passes. Of two, the older counts: the newer may be the start of a fault."""
        rows = [row, *earlier]
        rows += [earlier[-1]] * (_EARLIER_PASSES - len(earlier))
        levels_db = np.empty((len(rows), _LEVELS))
        decades = 0.0
        if row["response_id"]:
            levels_db[:, :-1] = self._through_response(rows)
        else:
            levels_db[:, :-1] = _thirds_db(np.array([_at_speed(each, row["speed"]) for each in rows]))
            decades = sorted(abs(math.log10(each["speed"] / row["speed"])) for each in rows[1:])[_EARLIER_PASSES // 2]
        levels_db[:, -1] = np.array([each["offset_ms2"] for each in rows], float) * JUMP_DB / _TURNED_MS2
        jumps_db = _jumps_db(levels_db)
        if all(each["track"] for each in rows):
            tracks = [TrackEffect.unpacked(from_blob(each["track"])) for each in rows]
            jumps_db[:-1] = _without_track(levels_db[:, :-1], tracks)
        return Jump(row["segment_id"], row["time_s"], jumps_db, _DOUBT_DB_PER_DECADE * decades)

    def _through_response(self, rows: list[Compared]) -> Array:
        side = logged_record(self._db, rows[0]["response_id"], Response).sides[rows[0]["side"]]
        known = self._levels.get(rows[0]["segment_id"], {})
        levels = {row["id"]: known[row["id"]] if row["id"] in known else _with_noise_db(row, side) for row in rows}
        self._levels[rows[0]["segment_id"]] = levels
        bands_db, noise_db = np.array([levels[row["id"]] for row in rows]).swapaxes(0, 1)
        is_noise = bands_db < noise_db + _OVER_NOISE_DB
        is_noise[0] &= bands_db[0] > bands_db[-1]  # a fall into the noise is a jump, and a slower run's noise is none
        return np.where(is_noise, np.nan, bands_db)

    def _state(self) -> _State:
        return _State(watches=self._watches)

    def _store_slice(self) -> None:
        for side, changes in self._changes.items():
            put_faults(self._db, self._rig_id, side, self._watches[side].faults)
            make_stale(self._db, Task.HISTORY, changes)


def _jumps_db(levels_db: Array) -> Array:
    """The first pass's levels, over the median of the other passes'."""
    return np.asarray(levels_db[0] - np.sort(levels_db[1:], axis=0)[_EARLIER_PASSES // 2])


def _without_track(levels_db: Array, tracks: list[TrackEffect]) -> Array:
    """The jump of the first pass from the others, less what the track explains.

    A loose mount may pass for another form of track, but no track changes its form from one pass to the next.
    """
    corrected_db = levels_db - np.array([each.applied_db for each in tracks])
    is_same_form = not tracks[0].is_other_form or tracks[-1].is_other_form
    patterns_db = np.array([tracks[0].per_pad_db, np.median([each.per_pad_db for each in tracks[1:]], axis=0)]).T
    candidates = []
    for each_db in (levels_db, corrected_db) if is_same_form else (levels_db,):
        jumps_db = _jumps_db(each_db)
        candidates.append(jumps_db)
        is_known = np.isfinite(jumps_db)
        if (np.abs(jumps_db) > JUMP_DB).any():
            known_db = patterns_db[is_known]
            pads = np.linalg.solve(known_db.T @ known_db + _PADS_PRIOR * np.eye(2), known_db.T @ jumps_db[is_known])
            rest_db = jumps_db - patterns_db @ pads.clip(-_MOST_PADS, _MOST_PADS)
            if np.nansum(rest_db**2) < _LEFT_BY_PADS * np.nansum(jumps_db**2):
                candidates.append(rest_db)
    sizes = [np.nansum(each**2) * (1 if number else _LEFT_BY_PADS) for number, each in enumerate(candidates)]
    return np.asarray(candidates[int(np.argmin(sizes))])


def _differences(before: list[CarFault], now: list[CarFault]) -> list[tuple[float, float]]:
    """The periods in which they differ. Of a fault that has grown or shrunk, that is only its end."""
    ends_s = defaultdict(list)
    for fault in set(before) ^ set(now):
        ends_s[fault.from_s, fault.reason].append(fault.to_s)
    return [(min(ends) if len(ends) > 1 else from_s, max(ends)) for (from_s, _), ends in ends_s.items()]


def _with_noise_db(row: Compared, side: SideResponse) -> Array:
    """A pass's levels as roughness, and those that the sensor's noise alone would give."""
    bins = np.array([from_blob(row["rail_spectrum"]), side.noise(row["speed"])])
    return _thirds_db(bins / side.gain(row["speed"], row["speed_spread"]))


def _at_speed(row: Compared, speed_mps: float) -> Array:
    """The car's resonances keep their frequency, and roughness grows about as the wavelength does."""
    bins = from_blob(row["rail_spectrum"])
    ratio = speed_mps / row["speed"]
    return bins if ratio == 1 else np.interp(BIN_CENTRES * ratio, BIN_CENTRES, bins) * ratio**2


def _thirds_db(bins: Array) -> Array:
    return np.asarray(10 * np.log10(bins.reshape(len(bins), -1, 4).sum(axis=2) + 1e-30))
