"""The table of results, with a row for each pass."""

import math
import sqlite3
from collections.abc import Iterator
from typing import Any

from railedge.edge import quality
from railedge.edge.log.database import from_blob
from railedge.edge.measurements.spectrum import BANDS_MM, band_rms
from railedge.edge.times import format_time

_BANDS = [band.replace("-", "_") for band in BANDS_MM]
_ACCEL = [f"accel_{band}_ms2" for band in _BANDS]
_ROUGHNESS = [f"{kind}_{band}_um" for kind in ("rms", "depth") for band in _BANDS]
_DAYS = ["days_to_limit", "days_to_limit_low", "days_to_limit_high"]

COLUMNS: dict[str, type] = {
    **dict.fromkeys(["time", "line", "rail"], str),
    **dict.fromkeys(["start_m", "end_m", "speed_kmh"], float),
    "quality": str,
    **dict.fromkeys([*_ACCEL, *_ROUGHNESS, "wavelength_mm"], float),
    "corrugated": bool,
    **dict.fromkeys(["chi", "chi_pass", "chi_forecast", "life_left", *_DAYS, "latency_ms"], float),
    **dict.fromkeys(["unavailable", "direction", "car", "calibration", "bundle"], str),
    "simulated": bool,
}

_QUERY = """
SELECT time_s, line, passes.rail, start_m, end_m, speed_mps * 3.6 AS speed_kmh, quality, unavailable, spectrum,
       features IS NOT NULL AS is_measured, wavelength_mm, corrugated, chi, chi_pass,
       json_extract(forecast, '$[0]') AS chi_forecast, life_left, days_to_limit, days_to_limit_low,
       days_to_limit_high, latency_ms, CASE direction WHEN 1 THEN 'up' WHEN -1 THEN 'down' END AS direction,
       car, calibration_id AS calibration, bundle_id AS bundle, simulated
FROM passes
JOIN segments ON segments.id = segment_id
JOIN acquisitions ON acquisitions.id = acquisition_id
JOIN derived ON derived.pass_id = passes.id
LEFT JOIN timings ON timings.pass_id = passes.id
ORDER BY time_s, line, start_m, passes.rail, car, key
"""


def read_results(db: sqlite3.Connection) -> Iterator[dict[str, Any]]:
    """In time order. An empty cell is None."""
    for stored in db.execute(_QUERY):
        row = dict(stored)
        row["time"] = format_time(row["time_s"])
        unavailable = []
        if row["spectrum"] is not None:
            levels = band_rms(from_blob(row["spectrum"])).tolist()
            row |= {name: level for name, level in zip(_ACCEL, levels, strict=True) if not math.isnan(level)}
            unavailable += [quality.LOW_RATE] * any(map(math.isnan, levels))
        if row["is_measured"]:
            unavailable += [quality.NO_SPEED] * (row["spectrum"] is None) + [quality.NO_RESPONSE]
        row["unavailable"] = quality.join_reasons(filter(None, [*unavailable, row["unavailable"]])) or None
        yield {name: None if row.get(name) is None else kind(row[name]) for name, kind in COLUMNS.items()}
