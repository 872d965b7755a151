"""How a logged pass steps from its segment's latest sound ones, by third of an octave."""

import math
import sqlite3

import numpy as np

from railedge.edge.log.database import from_blob
from railedge.edge.log.facts import MARK_APPLIES, FactStore
from railedge.edge.measurements.departures import STEP_DB, Step
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.measurements.spectrum import BIN_CENTRES
from railedge.firmware_bridge.blocks import Array

SOUND = "faults = '' AND rail_spectrum IS NOT NULL AND rig_id = :rig_id AND side = :side"
LEVELS = "ground_speed_mps AS speed, speed_spread, offset_ms2, rail_spectrum"

_EARLIER_PASSES = 3
_LIKE_SPEEDS = 1.22  # with no response. It spans the speeds that one baseline serves
_DOUBT_DB_PER_DECADE = 20.0
_OVER_NOISE_DB = 3.0
_TURNED_MS2 = 2.0  # 37° from upright, which costs 2 dB. A sensor's own offset drifts with the weather
_EARLIER = f"""
SELECT {LEVELS} FROM passes INDEXED BY passes_by_segment LEFT JOIN roughness ON pass_id = id
WHERE segment_id = :segment_id AND time_s < :time_s AND {SOUND} AND load = :load AND response_id IS :response_id
AND (response_id IS NOT NULL OR max(speed / :speed, :speed / speed) <= {_LIKE_SPEEDS})
AND car_changed_under IS NOT coalesce(response_id, '') AND time_s >= max(coalesce((
    SELECT max(time_s) FROM segments JOIN marks ON {MARK_APPLIES}
    WHERE segments.id = :segment_id AND time_s <= :time_s AND kind != 'failed'), 0), coalesce((
    SELECT max(time_s) FROM refits WHERE time_s <= :time_s), 0))
ORDER BY time_s DESC LIMIT {_EARLIER_PASSES}
"""


def step_from_past(facts: FactStore, row: sqlite3.Row) -> Step:
    known = (row["id"], row["segment_id"], row["time_s"])
    earlier = facts.db.execute(_EARLIER, dict(row)).fetchall()
    if not earlier:
        return Step(*known, None)
    # Of two, the older counts: the newer may be from the first metres of a fault.
    rows = [row, *earlier, *earlier[-1:] * (_EARLIER_PASSES - len(earlier))]
    if row["response_id"]:
        bands_db, decades = _through_response(rows, facts.record(row["response_id"], Response)), 0.0
    else:
        bands_db = _thirds_db(np.array([_at_speed(each, row["speed"]) for each in rows]))
        decades = sorted(abs(math.log10(each["speed"] / row["speed"])) for each in rows[1:])[_EARLIER_PASSES // 2]
    offsets = np.array([each["offset_ms2"] for each in rows], float) * STEP_DB / _TURNED_MS2
    levels_db = np.column_stack([bands_db, offsets])
    steps_db = levels_db[0] - np.sort(levels_db[1:], axis=0)[_EARLIER_PASSES // 2]
    return Step(*known, steps_db, _DOUBT_DB_PER_DECADE * decades)


def _through_response(rows: list[sqlite3.Row], response: Response) -> Array:
    """The wheel stays in. With it taken out, a sensor that has lost gain would show no rail to compare."""
    side = response.sides[rows[0]["side"]]
    gains = np.array([side.gain(row["speed"], row["speed_spread"]) for row in rows])
    bands_db = _thirds_db(np.array([from_blob(row["rail_spectrum"]) for row in rows]) / gains)
    is_noise = bands_db < _thirds_db(np.array([side.noise(row["speed"]) for row in rows]) / gains) + _OVER_NOISE_DB
    is_noise[0] &= bands_db[0] > bands_db[-1]  # a fall into the noise is a step, and a slower run's noise is none
    return np.where(is_noise, np.nan, bands_db)


def _at_speed(row: sqlite3.Row, speed_mps: float) -> Array:
    """The car's resonances keep their frequency, and roughness grows about as the wavelength does."""
    bins, ratio = from_blob(row["rail_spectrum"]), speed_mps / row["speed"]
    return bins if ratio == 1 else np.interp(BIN_CENTRES * ratio, BIN_CENTRES, bins) * ratio**2


def _thirds_db(bins: Array) -> Array:
    return np.asarray(10 * np.log10(bins.reshape(len(bins), -1, 4).sum(axis=2) + 1e-30))
