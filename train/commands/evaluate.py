"""`evaluate`."""

import json
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG
from railedge.train.commands.options import CapturesConfig, Data, IntervalDays

_PICTURES = (".png", ".svg", ".pdf")


class Protocol(str, Enum):
    HELD_OUT = "held-out"
    CROSS_VALIDATION = "cross-validation"
    PAPER = "paper"


def evaluate(
    folder: Annotated[Path, typer.Argument(help="The folder that `train` wrote.")],
    data: Data,
    protocol: Annotated[
        Protocol, typer.Option(help="The last two train anew on splits of the data, with the folder's settings.")
    ] = Protocol.HELD_OUT,
    seeds: Annotated[int, typer.Option(min=1, help="How many times those two do so.")] = 1,
    plot: Annotated[Path | None, typer.Option(help="Also draw it, into this .png, .svg or .pdf file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False,
    interval_days: IntervalDays = None,
    config: CapturesConfig = DEFAULT_CONFIG,
) -> None:
    """Score the networks on other lives, beside the naive baselines."""
    if plot and (plot.suffix.lower() not in _PICTURES or not plot.parent.is_dir()):
        raise RailedgeError(f"--plot needs a {', '.join(_PICTURES)} file in a folder that exists, not {plot}.")
    from railedge.train.datasets.load import load_dataset
    from railedge.train.evaluation import protocols, report
    from railedge.train.fitting.checkpoints import load_models

    models = load_models(folder)
    life = models.life.notes.settings if models.life else None
    trend = models.trend.notes.settings if models.trend else None
    if not life and not trend:
        raise RailedgeError(f"{folder} has no network. Run `railedge train rul` or `train trend` first.")
    dataset = load_dataset(data, interval_days, config, waveforms=models.reads_waveforms)
    if protocol is Protocol.HELD_OUT:
        outcome = protocols.held_out(models, dataset)
    else:
        split = protocols.papers_splits if protocol is Protocol.PAPER else protocols.cross_validation
        outcome = split(dataset, life, trend, range(seeds))
        if any(settings and settings.tuned for settings in (life, trend)):
            outcome.add_leak(protocols.TUNED_LEAK)
    figures = {"data": dataset.domain, "protocol": protocol.value} | report.figures(outcome)
    typer.echo(json.dumps(figures, indent=2) if as_json else "\n".join(report.tables(figures)))
    if plot:
        from railedge.train.evaluation import plots

        plots.plot(
            outcome.traces, " ".join([f"Data: {dataset.domain}. Protocol: {protocol.value}.", *outcome.leaks]), plot
        )
        logger.info(f"Wrote {plot}")
