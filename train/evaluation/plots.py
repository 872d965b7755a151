"""An evaluation as one picture."""

import math
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from railedge.edge.runtimes.runner import rms
from railedge.edge.stored import replacing
from railedge.train.evaluation.scores import Trace, summarise

_MOST_LIVES, _COLUMNS = 8, 4


def plot(traces: dict[str, list[Trace]], title: str, path: Path) -> None:
    by_step = [traces[part] for part in traces if part.startswith("ahead")]
    panels = [("Life left", trace) for trace in _best_to_worst(traces.get("rul", []))]
    panels += [(f"CHI, {len(by_step)} ahead", trace) for trace in _best_to_worst(by_step[-1] if by_step else [])]
    count = len(panels) + 1 if by_step else len(panels)
    columns, rows = max(1, min(count, _COLUMNS)), max(1, math.ceil(count / _COLUMNS))
    with rc_context({"text.parse_math": False, "font.size": 8}):  # a line's name is plain text
        figure = Figure(figsize=(max(4 * columns, 7), 2.8 * rows + 0.4), layout="constrained")
        figure.suptitle(title, wrap=True)
        for number, (label, trace) in enumerate(panels):
            axes = figure.add_subplot(rows, columns, number + 1, title=trace.life, xlabel="Days", ylabel=label)
            _draw_life(axes, trace, legend=number == 0 or panels[number - 1][0] != label)
        if by_step:
            _draw_steps(figure.add_subplot(rows, columns, count, xlabel="Steps ahead", ylabel="RMSE"), by_step)
        with replacing(path) as draft:
            figure.savefig(draft, format=path.suffix[1:].lower())


def _best_to_worst(traces: list[Trace]) -> list[Trace]:
    """A few lives, evenly spread from the best to the worst."""
    lives = {trace.life: trace for trace in traces if len(trace.answered().truth)}.values()
    ranked = sorted(lives, key=lambda trace: rms(trace.answered().estimates[1] - trace.answered().truth))
    return [ranked[round(rank)] for rank in np.linspace(0, len(ranked) - 1, min(len(ranked), _MOST_LIVES))]


def _draw_life(axes: Axes, trace: Trace, *, legend: bool) -> None:
    axes.plot(trace.at, trace.truth, "k", linewidth=1.2, label="truth")
    for number, (name, values) in enumerate(trace.predictions.items()):
        axes.plot(trace.at, values, "--" if number else "-", linewidth=0.8 if number else 1.2, label=name)
    if np.isfinite(trace.estimates[0]).any():
        axes.fill_between(trace.at, *trace.estimates[::2], color="C0", alpha=0.2, linewidth=0, label="80% interval")
    axes.locator_params("x", nbins=5)
    if legend:
        axes.legend()


def _draw_steps(axes: Axes, by_step: list[list[Trace]]) -> None:
    summaries = {step: summary for step, traces in enumerate(by_step, 1) if (summary := summarise(traces))}
    rows = [{"network": summary["rmse"], **summary["baselines"]} for summary in summaries.values()]
    for name in rows[0] if rows else ():
        axes.plot(list(summaries), np.array([row[name] for row in rows], float), ".-", label=name)
    axes.set(title="CHI, mean over lives", ylim=(0, None))
    axes.legend()
