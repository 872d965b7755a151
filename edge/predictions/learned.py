"""The part of a result that comes from a bundle's networks."""

import math

import numpy as np

from railedge.edge import quality
from railedge.edge.predictions.basis import Basis
from railedge.edge.predictions.facts import PassFacts
from railedge.edge.predictions.life import Life, Result
from railedge.edge.predictions.life_memory import with_margin
from railedge.edge.predictions.life_model import LifeModel, days_left, zone_of


def add_life_left(result: Result, life: Life, facts: PassFacts, basis: Basis) -> None:
    bundle = basis.bundle
    if bundle is None or bundle.life is None:
        result.unavailable.append(quality.NO_LIFE_MODEL)
        return
    model, shape = bundle.life.model, facts.shape_for(bundle.chi)
    signature = facts.signature(bundle.chi.shortest_mm)
    if basis.has_other_limits:
        result.unavailable.append(quality.OTHER_LIMITS)
    elif result.life_ended or life.has_failed:
        result.life_left = np.zeros(3)
    elif isinstance(shape, str):
        result.reasons.append(shape)
    elif signature is None or not model.familiar.holds(signature):
        result.unavailable.append(quality.UNFAMILIAR)
    elif model.input == "history":
        signature = with_margin(signature, facts.roughness, model.limits)
        inputs = life.memory.add(facts.time_s, signature, life.start_s, model.step_s, model.typical_s)
        _add_estimate(result, life, facts, model, float(basis.run("life", inputs)[0]))
    elif facts.network_life is not None and facts.bundle_id == bundle.id:
        _add_estimate(result, life, facts, model, life.network_life.add(facts.time_s, facts.network_life, model.step_s))
    else:
        result.reasons.append(quality.NETWORK_FAILED)


def _add_estimate(result: Result, life: Life, facts: PassFacts, model: LifeModel, output: float) -> None:
    if not math.isfinite(output):
        result.reasons.append(quality.NETWORK_FAILED)
        return
    age_s = None if life.start_s is None else facts.time_s - life.start_s
    shares = result.life_left = model.estimate(output, age_s)
    # Only the growth curve decides whether there is a date at all, so healthy rail never gets one.
    if age_s and result.curve_days and zone_of(shares[1]) in model.dating_zones:
        low, expected, high = days_left(shares, age_s).tolist()
        result.network_days = low, expected, high


def add_forecast(result: Result, life: Life, basis: Basis) -> None:
    bundle = basis.bundle
    if bundle is None or bundle.trend is None:
        result.unavailable.append(quality.NO_TREND_MODEL)
    elif basis.fit is None or basis.fit.id != bundle.chi.id:
        result.unavailable.append(quality.OTHER_CHI_FIT)
    elif result.chi is not None:
        model = bundle.trend.model
        window = life.chi.window(model.window)
        if not model.knows(window):
            result.unavailable.append(quality.UNFAMILIAR)
        elif np.isfinite(outputs := basis.run("trend", window)).all():
            result.forecast = model.estimate(outputs, window)
        else:
            result.reasons.append(quality.NETWORK_FAILED)
