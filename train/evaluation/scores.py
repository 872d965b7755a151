"""Predictions beside the truth, and the figures that sum them up."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from railedge.edge.runtimes.runner import rms
from railedge.firmware_bridge.blocks import Array

NETWORK = "network"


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
        return replace(
            self, at=self.at[kept], truth=self.truth[kept], estimates=self.estimates[:, kept], baselines=baselines
        )

    def answered(self) -> "Trace":
        return self.where(np.isfinite(self.estimates[1]))


def mean_size(errors: Array) -> float:
    return float(np.abs(errors).mean())


def median_size(errors: Array) -> float:
    return float(np.median(np.abs(errors)))


def summarise(traces: list[Trace], name: str = "rmse", error: Callable[[Array], float] = rms) -> dict[str, Any] | None:
    """Each life counts once. One that comes once for each seed is averaged first."""
    traces, rows = [trace for trace in traces if len(trace.truth)], defaultdict(list)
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
