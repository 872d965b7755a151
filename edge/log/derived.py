"""A pass's result as its row of the table `derived`."""

import json
import math
from typing import Any

from railedge.edge import quality
from railedge.edge.log.database import Database, Row, to_blob
from railedge.edge.predictions.context import ALGORITHMS_VERSION, DerivationContext, Rules
from railedge.edge.predictions.life import Result
from railedge.firmware_bridge.blocks import Array

DerivedRow = dict[str, Any]

# Whether a row of `derived` says anything about the rail. A fault of the car is then its only reason.
HAS_CAR_FAULT = f"quality IN ('{quality.CAR_CHANGED}', '{quality.LOOSE_MOUNT}')"
IS_VALID = f"faults = '' AND NOT {HAS_CAR_FAULT} AND quality != '{quality.PENDING}'"

ROUGHNESS_ARRAYS = ("rms_um", "depth_um", "bounds_um", "third_octaves_db")
# For a query of both `derived` and `roughness`: each array as the results show it.
SHOWN = {name: f"coalesce(settled_{name}, {name})" for name in ROUGHNESS_ARRAYS}


def derived_row(result: Result, context: DerivationContext) -> DerivedRow:
    days_low, days, days_high = result.network_days or result.curve_days or (None, None, None)
    share_low, share, share_high = (None, None, None) if result.life_left is None else _cells(result.life_left)
    return {
        "rules_id": context.rules.id,
        "calibration_id": context.rules.calibration_id,
        "algorithms": ALGORITHMS_VERSION,
        "life": result.life,
        "life_ended": result.life_ended,
        "quality": quality.join_reasons(result.reasons) or quality.OK,
        "unavailable": quality.join_reasons(result.unavailable),
        "chi_pass": result.chi_pass,
        "chi": result.chi,
        "corrugated": result.corrugated,
        "life_left_low": share_low,
        "life_left": share,
        "life_left_high": share_high,
        "forecast": None if result.forecast is None else json.dumps(list(map(_cells, result.forecast.T.round(6)))),
        "step_s": context.step_s,
        "days_to_limit_low": days_low,
        "days_to_limit": days,
        "days_to_limit_high": days_high,
        "days_from": "network" if result.network_days else result.curve_days and "growth",
        "curve_days": result.curve_days and result.curve_days[1],
        **{f"settled_{name}": result.settled and to_blob(getattr(result.settled, name)) for name in ROUGHNESS_ARRAYS},
    }


def _cells(values: Array) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]


def put_row(db: Database, pass_id: int, row: DerivedRow) -> None:
    db.upsert("derived", {"pass_id": pass_id, **row})


def put_waiting_row(db: Database, pass_id: int, faults: str, rules: Rules) -> None:
    """For a pass that has no good values to keep until its history is replayed."""
    put_row(db, pass_id, derived_row(Result([faults or quality.PENDING]), DerivationContext(rules)))


def read_plan(db: Database, segment_id: int) -> dict[str, str] | None:
    text = db.value("SELECT plan FROM segments WHERE id = ?", (segment_id,))
    return None if text is None else dict(json.loads(text))


def put_plan(db: Database, segment_id: int, plan: dict[str, str]) -> None:
    db.execute("UPDATE segments SET plan = ?1 WHERE id = ?2 AND plan IS NOT ?1", (json.dumps(plan), segment_id))


def lives_of(db: Database, segment_id: int) -> dict[int, Row]:
    """What training needs of each row, by pass."""
    query = """
    SELECT pass_id, life, life_ended, curve_days, rules_id, direction, rig_id, quality
    FROM derived JOIN passes ON id = pass_id WHERE segment_id = ?
    """
    return {row["pass_id"]: row for row in db.execute(query, (segment_id,))}


def kinds_of_measured_passes(db: Database) -> list[Row]:
    """The commonest first. Each has the step of its latest pass."""
    query = """
    SELECT rig_id, simulated, step_s, shortest_mm, count(*) AS passes, max(id)
    FROM passes JOIN derived ON derived.pass_id = id LEFT JOIN roughness ON roughness.pass_id = id
    WHERE features IS NOT NULL GROUP BY rig_id, simulated, shortest_mm ORDER BY count(*) DESC
    """
    return db.execute(query).fetchall()
