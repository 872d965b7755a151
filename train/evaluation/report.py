"""An evaluation as figures for scripts, and as tables for people."""

from collections.abc import Iterator
from typing import Any

from railedge.edge.runtimes.runner import rms
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.common.tables import table
from railedge.train.evaluation.protocols import Outcome
from railedge.train.evaluation.scores import NETWORK, STAGES, Trace, median_size, pooled, summarise

_TITLES = {
    "rul": "Life left: RMSE of the share",
    "rul_without_age": "The same with no known start",
    "rul_joined_halfway": "The same with no known start, and only the second half of each life",
    "rul_censored": "Censored lives: RMS shortfall below the share that they are known to have had",
    "days": "Life left in days, through the age so far: median error",
    "days_beside_growth": "The same where the growth curve gives a date",
    "days_set_by_network": "The same where the network sets days_to_limit. Elsewhere the growth curve does",
    "trend": "CHI one step ahead: RMSE",
    "trend_horizon": "CHI at the horizon: RMSE",
}
_BREAKDOWNS = {"trend_by_step": "CHI by steps ahead: RMSE", "trend_by_stage": "CHI at the horizon, by stage: RMSE"}
_BY_LIFE = ("rul", "days", "trend_horizon")
_PAPERS_R2 = 0.985


def figures(outcome: Outcome) -> dict[str, Any]:
    traces = outcome.traces
    report = {}
    by_step = [traces[part] for part in traces if part.startswith("ahead")]
    parts = {part: traces.get(part, []) for part in _TITLES}
    if by_step:
        parts |= {"trend": by_step[0], "trend_horizon": by_step[-1]}
    for part, chosen in parts.items():
        if part.startswith("days"):
            report[part] = summarise(chosen, "median_error", median_size)
        elif part == "rul_censored":
            report[part] = summarise(chosen, error=lambda errors: rms(errors.clip(max=0)))
        elif summary := summarise(chosen):
            report[part] = summary | {"pooled": pooled(chosen)}
    report["trend_by_step"] = _overall({str(step): each for step, each in enumerate(by_step, 1)})
    report["trend_by_stage"] = _overall({stage: traces.get(f"stage {stage}", []) for stage in STAGES})
    report = {part: summary for part, summary in report.items() if summary}
    if not report:
        raise RailedgeError(
            "nothing can be scored. The life network needs a life with a known start and end, and the trend network "
            "one of several steps."
        )
    return {"held_out": not outcome.leaks, "leaks": outcome.leaks} | report


def _overall(traces_by_key: dict[str, list[Trace]]) -> dict[str, Any]:
    """A summary for each key, without the figures of each life."""
    summaries = {key: summary for key, traces in traces_by_key.items() if (summary := summarise(traces))}
    for summary in summaries.values():
        del summary["lives"]
    return summaries


def tables(report: dict[str, Any]) -> Iterator[str]:
    yield f"Data: {report['data']}. Protocol: {report['protocol']}."
    yield from [f"LEAK. {leak}" for leak in report["leaks"]] or ["No model saw the life that it is scored on."]
    for part in [part for part in _TITLES if part in report]:
        summary = report[part]
        rows = (summary["lives"] if part in _BY_LIFE else {}) | {f"mean of {len(summary['lives'])}": _row(summary)}
        yield _table(_TITLES[part], rows)
        if summary["loses_to"]:
            yield f"The network LOSES to: {', '.join(summary['loses_to'])}."
        if summary["refused"]:
            yield "Passes that are far from the training data are refused, and are not scored."
        if part == "trend" and summary["pooled"]:
            r2 = {by: each["r2"] for by, each in summary["pooled"].items()} | {"the paper's claim": _PAPERS_R2}
            yield table("One step ahead, over all passes", ["", *r2], [["R²", *r2.values()]])
    for part, title in _BREAKDOWNS.items():
        if part in report:
            yield _table(title, {key: _row(summary) for key, summary in report[part].items()})
            lost = {key: ", ".join(each["loses_to"]) for key, each in report[part].items() if each["loses_to"]}
            if lost:
                yield "The network LOSES at: " + ", ".join(f"{key} ({names})" for key, names in lost.items()) + "."


def _row(summary: dict[str, Any]) -> dict[str, float | None]:
    own = summary["rmse"] if "rmse" in summary else summary["median_error"]
    return {NETWORK: own, **summary["baselines"], "coverage": summary["coverage"], "refused": summary["refused"]}


def _table(title: str, rows: dict[str, dict[str, float | None]]) -> str:
    shares = {"coverage": "in 80% interval", "refused": "refused"}
    cells = [
        [key, *(f"{value:.0%}" if name in shares and value is not None else value for name, value in row.items())]
        for key, row in rows.items()
    ]
    return table(title, ["", *(shares.get(name, name) for name in next(iter(rows.values())))], cells)
