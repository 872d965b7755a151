"""Both models' predictions for whole lives, as the board would give them, beside the truth."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from railedge.edge.config import DAY_S
from railedge.edge.predictions.life_model import days_left
from railedge.edge.predictions.steps import StepSeries
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.datasets.life import Life, Visit, labelled
from railedge.train.evaluation.scores import Trace
from railedge.train.fitting.checkpoints import Checkpoint, LifeNotes, TrendNotes
from railedge.train.fitting.examples import Origins, network_inputs, without_age
from railedge.train.fitting.loop import predict

# The paper's stages end at its passes 40, 85 and 98.
STAGES = {"early": (0, 40 / 98), "middle": (40 / 98, 85 / 98), "late": (85 / 98, np.inf)}


def predict_life(
    checkpoint: Checkpoint[LifeNotes], visits: list[Visit], start_s: float | None, guarded: bool = True
) -> Array:
    """Low, expected and high, by visit. NaN for a pass that is unfamiliar."""
    model, estimates = checkpoint.notes.model, np.full((3, len(visits)), np.nan)
    rows = [row for row, visit in enumerate(visits) if not guarded or model.familiar.holds(visit.signature)]
    if rows:
        visits = [visits[row] for row in rows]
        times_s = np.array([visit.time_s for visit in visits])
        inputs = network_inputs(model, visits, start_s)
        ages_s = np.full(len(rows), np.inf) if start_s is None else times_s - start_s
        is_aged = ages_s <= model.oldest_s
        if model.input == "history":
            outputs = predict(checkpoint.network, np.where(is_aged[:, None, None], inputs, without_age(inputs)))
        else:
            series, raw = StepSeries(), predict(checkpoint.network, inputs)[:, 0]
            outputs = np.array([[series.add(*pair, model.step_s)] for pair in zip(times_s, raw, strict=True)])
        estimates[:, rows] = model.estimate_each(outputs, ages_s)
    return estimates


def life_traces(
    checkpoint: Checkpoint[LifeNotes], lives: list[Life], *, guarded: bool = True
) -> Iterator[tuple[str, Trace]]:
    """Yields each trace with the name of its part of the report."""
    notes = checkpoint.notes
    for life in labelled(lives, need_waveforms=notes.model.input == "waveform"):
        if life.limits and notes.model.limits and life.limits != notes.model.limits:
            raise RailedgeError(
                f"{life.name} ended at {life.limits}, and the network learned lives that end at {notes.model.limits}. "
                "Run `railedge recompute` on its log with those limits."
            )
        days, shares = life.ages_s / DAY_S, life.shares
        constant, by_age = np.full(len(shares), 0.5), notes.age_alone(life.ages_s)
        estimates = predict_life(checkpoint, life.visits, life.start_s, guarded)
        trace = Trace(life.name, days, shares, estimates, {"constant": constant, "age_alone": by_age})
        if not life.is_whole:
            yield "rul_censored", replace(trace, estimates=estimates * [[np.nan], [1], [np.nan]])
            continue
        yield "rul", trace
        if notes.model.input == "history":
            for part, first in (("rul_without_age", 0), ("rul_joined_halfway", len(shares) // 2)):
                ageless = predict_life(checkpoint, life.visits[first:], None, guarded)
                yield part, Trace(life.name, days[first:], shares[first:], ageless, {"constant": constant[first:]})
        in_days = life.name, days, life.span_s / DAY_S - days, days_left(estimates, life.ages_s)
        yield "days", Trace(*in_days, {"age_alone": days_left(by_age, life.ages_s)}).where(days > 0)
        if life.limits:
            curve = np.array([visit.curve_days or np.nan for visit in life.visits])
            beside = Trace(*in_days, {"growth_curve": curve})
            yield "days_beside_growth", beside.where(np.isfinite(curve))
            is_set = notes.model.sets_date(estimates[1], life.ages_s, life.ages_s[0])
            yield "days_set_by_network", beside.where(np.isfinite(curve) & is_set)


def trend_traces(
    checkpoint: Checkpoint[TrendNotes], origins: list[Origins], *, guarded: bool = True
) -> Iterator[tuple[str, Trace]]:
    """Yields each trace with its number of steps ahead, and the furthest ones again with their stage."""
    model = checkpoint.notes.model
    for each in origins:
        if not len(each.steps):
            continue
        life, windows = each.life, each.windows
        estimates = model.estimate(predict(checkpoint.network, windows), windows)
        estimates[:, guarded & ~model.knows(windows)] = np.nan
        damped = model.damped(windows, model.horizon)
        for ahead in range(model.horizon):
            days, truth = (each.steps + ahead + 1) * model.step_s / DAY_S, each.futures[:, ahead]
            baselines = {"last_value": windows[:, -1], "damped_linear": damped[:, ahead]}
            trace = Trace(life.name, days, truth, estimates[..., ahead], baselines).where(np.isfinite(truth))
            yield f"ahead {ahead + 1}", trace
        if life.is_whole:
            lived = (life.ages_s[0] + trace.at * DAY_S) / life.span_s
            for stage, (begins, ends) in STAGES.items():
                yield f"stage {stage}", trace.where((begins <= lived) & (lived < ends))
