"""Fitting the CHI on healthy rail."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from railedge.edge.config import Config
from railedge.edge.health.chi_fit import LEVEL_FEATURES, ChiFit, Rig, fit_chi, usual_speed_range
from railedge.edge.measurements.measure import measure
from railedge.edge.passes.rail_pass import Pass
from railedge.firmware_bridge.errors import RailedgeError

FEWEST_PASSES = 8  # for each rail
_WIDEST_SPREAD_DB = 9.0


@dataclass(frozen=True)
class Baseline:
    fit: ChiFit
    passes: int
    spread_db: float  # of the level, from the 10th to the 90th percentile


def fit_baseline(passes: Iterable[Pass], config: Config) -> Baseline:
    layout = config.layout
    measured = [
        (rail_pass.side, rail_pass.ground_speed_mps, measure(rail_pass.waveform, layout, rail_pass.ground_speed_mps))
        for rail_pass in passes
        if rail_pass.waveform is not None
    ]
    speeds = usual_speed_range([speed for _, speed, _ in measured])
    usable = [row for row in measured if speeds is None or speeds[0] <= (row[1] or 0) <= speeds[1]]
    healthy = {side: np.array([m.features for own, _, m in usable if own == side]) for side in config.sides}
    for side, features in healthy.items():
        if len(features) < FEWEST_PASSES:
            raise RailedgeError(
                f"a baseline needs {FEWEST_PASSES} whole passes of each rail at one speed, and the {side} rail "
                f"has {len(features)}. Check --from-m, --to-m and the sensor, or record a longer, steadier run."
            )
    fit = fit_chi(healthy, LEVEL_FEATURES, Rig(car=config.sensor.car, layout=layout), speeds)
    levels = [features[:, fit.columns[0]] for features in healthy.values()]
    spread_db = max(float(np.ptp(20 * np.log10(np.percentile(level, [10, 90])))) for level in levels)
    if spread_db > _WIDEST_SPREAD_DB:
        raise RailedgeError(
            f"the level varies by {spread_db:.1f} dB along this stretch, and healthy rail stays within "
            f"{_WIDEST_SPREAD_DB:g}. It probably holds corrugation or pointwork. "
            "Choose a quiet part with --from-m and --to-m."
        )
    return Baseline(fit, len(usable), spread_db)
