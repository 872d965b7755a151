"""The table of wheels, with a row for each wheel in each run."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from statistics import median
from typing import Any

from railedge.edge.log.database import Database, Row
from railedge.edge.log.selection import Selection
from railedge.edge.table import Columns

WHEEL_COLUMNS: Columns = {
    "time": datetime,
    **dict.fromkeys(["car", "side"], str),
    "circumference_m": float,
    "dominant_order": int,
    "condition": str,
    "roughness_um": float,
    "line": str,
    "simulated": bool,
}

_NEW_RUN_AFTER_S = 1800.0  # a daemon's stream may last for months
_STATES = """
SELECT time_s, car, side, line, simulated, acquisition_id, wheel FROM passes INDEXED BY passes_with_wheel
JOIN segments ON segments.id = segment_id JOIN acquisitions ON acquisitions.id = acquisition_id
WHERE wheel NOT NULL AND faults = '' AND {} ORDER BY time_s, car, side
"""


def read_wheels(db: Database, selection: Selection) -> list[dict[str, Any]]:
    """In time order, with the time in seconds."""
    condition, values = selection.where()
    runs: list[list[Row]] = []
    latest: dict[tuple[int, str], list[Row]] = {}
    for row in db.execute(_STATES.format(condition), values):
        run = latest.get((row["acquisition_id"], row["side"]))
        if run is None or row["time_s"] - run[-1]["time_s"] > _NEW_RUN_AFTER_S:
            run = latest[row["acquisition_id"], row["side"]] = []
            runs.append(run)
        run.append(row)
    return [_summary(run) for run in runs]


def _summary(run: Sequence[Row]) -> dict[str, Any]:
    """A wheel does not mend in a run, so a fault that shows twice at its end counts."""
    states = [json.loads(row["wheel"]) for row in run]
    conditions = [state["condition"] for state in states]
    condition = Counter(conditions).most_common(1)[0][0]
    if condition == "ok" and conditions[-2:] == [conditions[-1]] * 2:
        condition = conditions[-1]
    alike = [state for state in states if state["condition"] == condition]
    levels_um = [state["roughness_um"] for state in alike if state["roughness_um"] is not None]
    return {
        "time": run[0]["time_s"],
        **{name: run[0][name] for name in ("car", "side", "line", "simulated")},
        "circumference_m": round(median(state["circumference_m"] for state in states), 4),
        "dominant_order": Counter(state["dominant_order"] for state in alike).most_common(1)[0][0],
        "condition": condition,
        "roughness_um": median(levels_um) if levels_um else None,
    }
