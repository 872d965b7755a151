"""The part of a result that comes from a bundle's networks."""

import numpy as np

from railedge.edge import quality
from railedge.edge.measurements.pass_facts import PassFacts
from railedge.edge.predictions.context import DerivationContext
from railedge.edge.predictions.life import Life, Result
from railedge.edge.predictions.life_memory import with_margin
from railedge.edge.predictions.life_model import LifeModel, days_left
from railedge.firmware_bridge.blocks import Array


def add_life_left(result: Result, life: Life, facts: PassFacts, context: DerivationContext, *, predict: bool) -> None:
    bundle = context.bundle
    if bundle is None or bundle.life is None:
        result.unavailable.append(quality.NO_LIFE_MODEL)
        return
    model = bundle.life.model
    shape = facts.shape_for(bundle.chi)
    signature = facts.signature(bundle.chi.shortest_mm)
    start_s = None if life.start_s is None or facts.time_s - life.start_s > model.oldest_s else life.start_s
    outputs = None
    if context.has_other_limits:
        result.unavailable.append(quality.OTHER_LIMITS)
    elif result.life_ended or life.has_failed:
        result.life_left = np.zeros(3)
    elif isinstance(shape, str):
        result.reasons.append(shape)
    elif signature is None or not model.familiar.holds(signature):
        result.unavailable.append(quality.UNFAMILIAR)
    elif model.input == "history":
        signature = with_margin(signature, facts.roughness, model.limits)
        inputs = life.memory.add(facts.time_s, signature, start_s, model.step_s, model.typical_s)
        outputs = context.run("life", inputs) if predict else None
    elif facts.network_life is not None and facts.bundle_id == bundle.id:
        outputs = np.array([life.network_life.add(facts.time_s, facts.network_life, model.step_s)])
    else:
        result.reasons.append(quality.NETWORK_FAILED)
    if outputs is not None:
        ages_s = None if start_s is None else (facts.time_s - start_s, life.chi.origin_s - start_s)
        _add_estimate(result, model, outputs, ages_s)


def _add_estimate(result: Result, model: LifeModel, outputs: Array, ages_s: tuple[float, float] | None) -> None:
    """The ages are those of this pass and of the life's first."""
    if not np.isfinite(outputs).all():
        result.reasons.append(quality.NETWORK_FAILED)
        return
    shares = result.life_left = model.estimate(outputs, ages_s[0] if ages_s else None)
    # Only the growth curve decides whether there is a date at all, so healthy rail never gets one.
    if ages_s and result.curve_days and model.dating_zones and model.sets_date(shares[1], *ages_s):
        low, expected, high = days_left(shares, ages_s[0]).tolist()
        result.network_days = low, expected, high


def add_forecast(result: Result, life: Life, context: DerivationContext) -> None:
    bundle = context.bundle
    if bundle is None or bundle.trend is None:
        result.unavailable.append(quality.NO_TREND_MODEL)
    elif context.fit is None or context.fit.id != bundle.chi.id:
        result.unavailable.append(quality.OTHER_CHI_FIT)
    elif result.chi is not None:
        model = bundle.trend.model
        window = life.chi.window(model.window)
        if not model.knows(window):
            result.unavailable.append(quality.UNFAMILIAR)
        elif np.isfinite(outputs := context.run("trend", window)).all():
            result.forecast = model.estimate(outputs, window)
        else:
            result.reasons.append(quality.NETWORK_FAILED)
