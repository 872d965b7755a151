"""Fitting the CHI on healthy rail: on roughness if the car has a response, and otherwise on acceleration."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from railedge.edge.calibration.calibration_file import HealthyPass
from railedge.edge.config import Config
from railedge.edge.measurements.chi_fit import (
    ANY_SIDE,
    LEVEL_FEATURES,
    ChiFit,
    fit_chi,
    is_within,
    usual_speed_range,
    without_wheel,
)
from railedge.edge.measurements.crossing import RailSignal
from railedge.edge.measurements.isolated import Isolated
from railedge.edge.measurements.measure import Measurement, Shape
from railedge.edge.measurements.pass_facts import PassFacts, assess, reassess
from railedge.edge.measurements.roughness.response import Response
from railedge.firmware_bridge.common.messages import RailedgeError

FEWEST_PASSES = 8  # for each rail
WIDEST_SPREAD_DB = 9.0
_MOST_KEPT = 200


@dataclass(frozen=True)
class Baseline:
    fit: ChiFit
    passes: int
    spread_db: float  # of the level, from the 10th to the 90th percentile
    kept: tuple[HealthyPass, ...]


def fit_baseline(passes: Iterable[RailSignal], config: Config, responses: tuple[Response, ...]) -> Baseline:
    return _fit([assess(each, 0.0, config, responses) for each in passes], config, responses)


def refit_baseline(kept: Sequence[HealthyPass], config: Config, responses: tuple[Response, ...]) -> Baseline:
    passes = []
    for each in kept:
        bins = np.array(each.rail_spectrum, float)
        isolated = Isolated.of(bins) if each.is_without_wheel else None
        measurement = Measurement(Shape(np.empty(0), None, 0.0), np.empty(0), None, bins, isolated)
        facts = PassFacts(
            0.0, config.rig, each.side, each.load, each.form, each.speed_mps, each.speed_spread, (), measurement
        )
        if each.rig_id == config.rig.id and (response := facts.response_among(responses)):
            passes.append(reassess(facts, response, None))
    return _fit(passes, config, responses)


def _fit(passes: list[PassFacts], config: Config, responses: tuple[Response, ...]) -> Baseline:
    shortest_mm = responses[0].shortest_mm if responses else None
    shapes = [(facts, shape) for facts in passes if (shape := facts.shape(shortest_mm))]
    speeds = None if responses else usual_speed_range([facts.ground_speed_mps for facts, _ in shapes])
    shapes = [(facts, shape) for facts, shape in shapes if is_within(speeds, facts.ground_speed_mps)]
    healthy = {side: np.array([s.features for facts, s in shapes if facts.side == side]) for side in config.sides}
    for side, features in healthy.items():
        if len(features) < FEWEST_PASSES:
            kind = "that the response covers" if responses else "at one speed"
            raise RailedgeError(
                f"a baseline needs {FEWEST_PASSES} whole passes of each rail {kind}, and the {side} rail "
                f"has {len(features)}. Check --from-m, --to-m and the sensor, or record a longer, steadier run."
            )
    if responses:  # the response has taken out the two sides' own gains
        pooled = {ANY_SIDE: np.concatenate(list(healthy.values()))}
        fit = fit_chi(pooled, LEVEL_FEATURES, config.rig.portable, None, shortest_mm)
    else:
        gains = [facts.measurement.wheel_gain for facts, _ in shapes if facts.measurement]
        fit = without_wheel(fit_chi(healthy, LEVEL_FEATURES, config.rig, speeds), gains)
    levels = [features[:, fit.columns[0]] for features in healthy.values()]
    spread_db = max(float(np.ptp(20 * np.log10(np.percentile(level, [10, 90])))) for level in levels)
    if spread_db > WIDEST_SPREAD_DB:
        raise RailedgeError(
            f"the level varies by {spread_db:.1f} dB along this stretch, and healthy rail stays within "
            f"{WIDEST_SPREAD_DB:g}. It probably holds corrugation or pointwork. "
            "Choose a quiet part with --from-m and --to-m."
        )
    stride = math.ceil(len(shapes) / _MOST_KEPT) | 1  # odd, since the rails alternate
    return Baseline(fit, len(shapes), spread_db, tuple(kept for facts, _ in shapes[::stride] if (kept := _keep(facts))))


def _keep(facts: PassFacts) -> HealthyPass | None:
    if facts.measurement is None or facts.measurement.rail_spectrum is None or not facts.ground_speed_mps:
        return None
    return HealthyPass(
        rig_id=facts.rig.id,
        side=facts.side,
        load=facts.load,
        form=facts.form,
        speed_mps=facts.ground_speed_mps,
        speed_spread=facts.speed_spread,
        rail_spectrum=tuple(None if math.isnan(p) else float(f"{p:.4g}") for p in facts.measurement.rail_spectrum),
        is_without_wheel=facts.measurement.isolated is not None,
    )
