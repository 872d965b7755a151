"""A pass's result as its row of the table `derived`."""

import json
import math

from railedge.edge import quality
from railedge.edge.predictions.context import DerivationContext
from railedge.edge.predictions.life import Result
from railedge.firmware_bridge.blocks import Array


def derived_columns(result: Result, basis: DerivationContext) -> dict[str, object]:
    low, median, high = result.network_days or result.curve_days or (None, None, None)
    shares = [None] * 3 if result.life_left is None else _cells(result.life_left)
    return {
        "rules_id": basis.rules.id,
        "calibration_id": basis.rules.calibration_id,
        "life": result.life,
        "life_ended": result.life_ended,
        "quality": quality.join_reasons(result.reasons) or quality.OK,
        "unavailable": quality.join_reasons(result.unavailable),
        "chi_pass": result.chi_pass,
        "chi": result.chi,
        "corrugated": result.corrugated,
        **dict(zip(("life_left_low", "life_left", "life_left_high"), shares, strict=True)),
        "forecast": None if result.forecast is None else json.dumps(list(map(_cells, result.forecast.T.round(6)))),
        "step_s": basis.step_s,
        "days_to_limit_low": low,
        "days_to_limit": median,
        "days_to_limit_high": high,
        "days_from": "network" if result.network_days else result.curve_days and "growth",
        "curve_days": result.curve_days and result.curve_days[1],
    }


def _cells(values: Array) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
