"""Both models' predictions for whole lives, as the board would give them, and their scores against the truth."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from railedge.edge.config import DAY_S
from railedge.edge.predictions.life_model import days_left
from railedge.edge.predictions.steps import StepSeries
from railedge.edge.runtimes.runner import rms
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.datasets.life import Life, Visit, labelled
from railedge.train.fitting.checkpoints import Checkpoint, LifeNotes, TrendNotes
from railedge.train.fitting.examples import Origins, network_inputs, without_age
from railedge.train.fitting.loop import predict

NETWORK = "network"

# The paper's stages end at its passes 40, 85 and 98.
STAGES = {"early": (0, 40 / 98), "middle": (40 / 98, 85 / 98), "late": (85 / 98, np.inf)}


@dataclass(frozen=True)
class Trace:
    """One life, or part of one. Where the network gave no prediction, no baseline is scored either."""

    life: str
    at: Array
    truth: Array
    estimates: Array  # the network's: low, expected and high
    baselines: dict[str, Array]

    @property
    def predictions(self) -> dict[str, Array]:
        return {NETWORK: self.estimates[1], **self.baselines}

    def where(self, kept: Array) -> "Trace":
        baselines = {name: values[kept] for name, values in self.baselines.items()}
        return Trace(self.life, self.at[kept], self.truth[kept], self.estimates[:, kept], baselines)

    def answered(self) -> "Trace":
        return self.where(np.isfinite(self.estimates[1]))


def mean_size(errors: Array) -> float:
    return float(np.abs(errors).mean())


def median_size(errors: Array) -> float:
    return float(np.median(np.abs(errors)))


def summarise(traces: list[Trace], name: str = "rmse", error: Callable[[Array], float] = rms) -> dict[str, Any] | None:
    """Each life counts once. If it was scored with several seeds, those are averaged first."""
    traces = [trace for trace in traces if len(trace.truth)]
    rows = defaultdict(list)
    if not traces:
        return None
    for trace in traces:
        answered = trace.answered()
        row = dict.fromkeys([*trace.predictions, "coverage"], np.nan)
        if len(answered.truth):
            row |= {by: error(values - answered.truth) for by, values in answered.predictions.items()}
            low, _, high = answered.estimates
            row["coverage"] = np.where(np.isnan(low), np.nan, (low <= answered.truth) & (answered.truth <= high)).mean()
        rows[trace.life].append(row | {"refused": 1 - len(answered.truth) / len(trace.truth)})
    lives = {life: _means(by_seed) for life, by_seed in rows.items()}
    means = _means(list(lives.values()))
    own, baselines = means[NETWORK], {by: means[by] for by in traces[0].baselines}
    return {
        name: own,
        "baselines": baselines,
        "loses_to": [by for by, value in baselines.items() if own is not None and value is not None and value < own],
        "coverage": means["coverage"],
        "refused": means["refused"],
        "lives": lives,
    }


def pooled(traces: list[Trace]) -> dict[str, dict[str, float | None]]:
    """Over all passes at once, as the papers score."""
    answered = [trace.answered() for trace in traces]
    truth = np.concatenate([trace.truth for trace in answered])
    figures: dict[str, dict[str, float | None]] = {}
    for by in traces[0].predictions if len(truth) else ():
        errors = np.concatenate([trace.predictions[by] for trace in answered]) - truth
        r2 = 1 - rms(errors) ** 2 / float(truth.var()) if np.ptp(truth) else None
        figures[by] = {"rmse": rms(errors), "mae": mean_size(errors), "r2": r2}
    return figures


def _means(rows: list[dict[str, Any]]) -> dict[str, float | None]:
    columns = {name: np.array([row[name] for row in rows], float) for name in rows[0]}
    return {name: float(np.nanmean(column)) if np.isfinite(column).any() else None for name, column in columns.items()}


def predict_life(
    checkpoint: Checkpoint[LifeNotes], visits: list[Visit], start_s: float | None, guarded: bool = True
) -> Array:
    """Low, expected and high, by visit. NaN for a pass that is unfamiliar."""
    model = checkpoint.notes.model
    estimates = np.full((3, len(visits)), np.nan)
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
            series = StepSeries()
            raw = predict(checkpoint.network, inputs)[:, 0]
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
        if guarded:
            estimates[:, ~model.knows(windows)] = np.nan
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
