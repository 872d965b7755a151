"""The table of results, with a row for each pass."""

import json
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from railedge.edge import quality
from railedge.edge.log.database import Database, from_blob
from railedge.edge.log.derived import HAS_CAR_FAULT, SHOWN
from railedge.edge.log.selection import EVERYTHING, Selection
from railedge.edge.measurements.spectrum import BAND_BINS, BANDS_MM, band_rms
from railedge.edge.table import Columns, Table, column_of, table_of
from railedge.firmware_bridge.blocks import Array

_ROWS_PER_BATCH = 10_000
_BANDS = [band.replace("-", "_") for band in BANDS_MM]
_ACCEL = [f"accel_{band}_ms2" for band in _BANDS]
_RMS, _DEPTH = ([f"{kind}_{band}_um" for band in _BANDS] for kind in ("rms", "depth"))
_BOUNDS = [f"{name}{end}" for end in ("_low", "_high") for name in _RMS]
LEVEL_COLUMNS = [*_RMS, *_DEPTH]
THIRD_OCTAVES_MM = (1000, 800, 630, 500, 400, 315, 250, 200, 160, 125, 100, 80, 63, 50, 40, 31.5, 25, 20, 16, 12.5, 10)
_PREDICTED = [name + end for name in ("chi_forecast", "life_left", "days_to_limit") for end in ("", "_low", "_high")]

COLUMNS: Columns = {
    "time": datetime,
    **dict.fromkeys(["line", "rail"], str),
    **dict.fromkeys(["start_m", "end_m", "speed_kmh"], float),
    "quality": str,
    **dict.fromkeys([*_ACCEL, *_RMS, *_DEPTH, "wavelength_mm"], float),
    "corrugated": bool,
    **dict.fromkeys(["chi", "chi_pass", *_PREDICTED, "latency_ms"], float),
    **dict.fromkeys(["days_from", "unavailable", "direction", "car", "calibration", "bundle"], str),
    "simulated": bool,
    "life": int,
}
BOUND_COLUMNS: Columns = {name + end: float for name in _RMS for end in ("_low", "_high")}
SPECTRUM_COLUMNS: Columns = {f"level_{mm:g}mm_db".replace(".", "_"): float for mm in THIRD_OCTAVES_MM}

# For those who go on to ask the log more of a row.
KEY_COLUMNS: Columns = {"pass_id": int, "segment_id": int, "time_s": float, "rules_id": str, "life_ended": bool}

_ROUGHNESS = ", ".join(f"iif(response_id IS NULL, NULL, {shown}) AS {name}" for name, shown in SHOWN.items())
_QUERY = f"""
SELECT passes.id AS pass_id, segment_id, rules_id, life_ended,
       time_s, iif(instr(faults, 'undated'), NULL, time_s) AS time,
       line, passes.rail, start_m, end_m, speed_mps * 3.6 AS speed_kmh, quality, unavailable, spectrum,
       features IS NOT NULL AS is_measured, coalesce(rough_wavelength_mm, wavelength_mm) AS wavelength_mm,
       {_ROUGHNESS}, life, corrugated, chi, chi_pass,
       json_extract(forecast, '$[0][1]') AS chi_forecast, json_extract(forecast, '$[0][0]') AS chi_forecast_low,
       json_extract(forecast, '$[0][2]') AS chi_forecast_high, life_left, life_left_low, life_left_high,
       days_from, days_to_limit, days_to_limit_low,
       days_to_limit_high, latency_ms, CASE direction WHEN 1 THEN 'up' WHEN -1 THEN 'down' END AS direction,
       car, calibration_id AS calibration, bundle_id AS bundle, simulated
FROM passes
JOIN segments ON segments.id = segment_id
JOIN acquisitions ON acquisitions.id = acquisition_id
JOIN derived ON derived.pass_id = passes.id
LEFT JOIN roughness ON roughness.pass_id = passes.id AND NOT {HAS_CAR_FAULT}
LEFT JOIN timings ON timings.pass_id = passes.id
WHERE {{}}
ORDER BY time_s, line, start_m, passes.rail, car, key
"""
_FORECASTS = """
SELECT passes.time_s AS time, line, segments.rail, start_m, end_m, steps_ahead, forecasts.time_s AS forecast_time,
    chi, chi_low, chi_high
FROM segments JOIN passes ON segments.id = segment_id JOIN forecasts ON pass_id = passes.id
WHERE {} ORDER BY 1, 2, 4, 3, 6
"""
# A mark takes the names of both tables, so that the same filters hold.
_MARKS = """
SELECT time_s AS time, line, rail, start_m, end_m, kind, note
FROM (SELECT line, rail, from_m AS start_m, to_m AS end_m, time_s, kind, note, '' AS faults FROM marks) AS segments
WHERE {} ORDER BY 1, 2, 4, 3
"""
_PLACE: Columns = {"time": datetime, "line": str, "rail": str, "start_m": float, "end_m": float}
_AHEAD: Columns = {"steps_ahead": int, "forecast_time": datetime, "chi": float, "chi_low": float, "chi_high": float}


def read_batches(
    db: Database, columns: Columns = COLUMNS, selection: Selection = EVERYTHING, pass_ids: Collection[int] | None = None
) -> Iterator[Table]:
    """In time order."""
    condition, values = selection.where()
    if pass_ids is not None:
        condition += " AND passes.id IN (SELECT value FROM json_each(:ids))"
        values["ids"] = json.dumps(list(pass_ids))
    cursor = db.cursor()
    cursor.row_factory = None
    names = [name for name, *_ in cursor.execute(_QUERY.format(condition), values).description]
    while rows := cursor.fetchmany(_ROWS_PER_BATCH):
        cells: dict[str, Any] = dict(zip(names, zip(*rows, strict=True), strict=True))
        cells |= _unpacked(cells)
        yield {name: column_of(cells[name], kind) for name, kind in columns.items()}


def forecasts_table(db: Database, selection: Selection) -> Table:
    condition, values = selection.where()
    return table_of(db.execute(_FORECASTS.format(condition), values).fetchall(), _PLACE | _AHEAD)


def marks_table(db: Database, selection: Selection) -> Table:
    condition, values = selection.where()
    rows = db.execute(_MARKS.format(condition.replace("passes.", "segments.")), values).fetchall()
    return table_of(rows, _PLACE | {"kind": str, "note": str})


def latest_pass_ids(db: Database, count: int) -> list[int]:
    """Of those that were stored last."""
    return db.values("SELECT id FROM passes ORDER BY id DESC LIMIT ?", (count,))


def _unpacked(cells: dict[str, Any]) -> dict[str, Any]:
    bins, has_spectrum = _matrix(cells["spectrum"], BAND_BINS.shape[1])
    accel = band_rms(bins)
    (rms, is_rough), (depth, _) = (_matrix(cells[name], len(_BANDS)) for name in ("rms_um", "depth_um"))
    bounds, _ = _matrix(cells["bounds_um"], len(_BOUNDS))
    levels, _ = _matrix(cells["third_octaves_db"], len(SPECTRUM_COLUMNS))
    no_accel, no_rms, no_depth = (np.isnan(each).sum(axis=1) for each in (accel, rms, depth))
    is_explained = np.array([any(word in each for word in quality.DOUBTS) for each in cells["quality"]])
    lacks = (
        np.array(cells["is_measured"], bool) & ~has_spectrum,
        has_spectrum & (no_accel > 0),
        is_rough & (no_rms > no_accel) & ~is_explained,
        is_rough & (no_depth > no_rms),
    )
    names = [*_ACCEL, *_RMS, *_DEPTH, *_BOUNDS, *SPECTRUM_COLUMNS]
    return {
        **dict(zip(names, np.hstack([accel, rms, depth, bounds, levels]).T, strict=True)),
        "unavailable": list(map(_unavailable, cells["unavailable"], *(each.tolist() for each in lacks))),
    }


@lru_cache(maxsize=1024)
def _unavailable(stored: str, *lacks: bool) -> str | None:
    words = (quality.NO_SPEED, quality.LOW_RATE, quality.UNSUPPORTED_BAND, quality.NO_WAVEFORM)
    return quality.join_reasons(filter(None, [*compress(words, lacks), stored])) or None


def _matrix(blobs: Sequence[bytes | None], width: int) -> tuple[Array, Array]:
    """A row of NaN stands for a missing blob. Also gives which are there."""
    missing = np.full(width, np.nan, "<f4").tobytes()
    matrix = from_blob(b"".join([blob or missing for blob in blobs])).reshape(-1, width)
    return matrix, np.array([blob is not None for blob in blobs])
