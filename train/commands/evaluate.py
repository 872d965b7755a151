"""`evaluate`, `reproduce life` and `reproduce trend`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG, UnusedConfig
from railedge.train.commands.options import CapturesConfig, Data, IntervalDays, Seed

_PICTURES = (".png", ".svg", ".pdf")

reproduce = typer.Typer(help="Measure a paper's tables again, and print them beside its claims.", no_args_is_help=True)

_Full = Annotated[bool, typer.Option("--full", help="At the paper's own size, which takes many hours with no GPU.")]
_Epochs = Annotated[int | None, typer.Option(min=1, help="For every network.")]


_Protocol = Literal["held-out", "cross-validation", "paper"]


def evaluate(
    folder: Annotated[Path, typer.Argument(help="The folder that `train` wrote.")],
    data: Data,
    protocol: Annotated[
        _Protocol, typer.Option(help="The last two train anew on splits of the data, with the folder's settings.")
    ] = "held-out",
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
    if protocol == "held-out":
        outcome = protocols.held_out(models, dataset)
    else:
        split = protocols.papers_splits if protocol == "paper" else protocols.cross_validation
        outcome = split(dataset, life, trend, range(seeds))
        if any(settings and settings.tuned for settings in (life, trend)):
            outcome.add_leak(protocols.TUNED_LEAK)
    figures = {"data": dataset.domain, "protocol": protocol} | report.figures(outcome)
    typer.echo(json.dumps(figures, indent=2) if as_json else "\n".join(report.tables(figures)))
    if plot:
        from railedge.train.evaluation import plots

        title = " ".join([f"Data: {dataset.domain}. Protocol: {protocol}.", *outcome.leaks])
        plots.plot(outcome.traces, title, plot)
        logger.info(f"Wrote {plot}")


@reproduce.command()
def life(
    bearings: Annotated[Path | None, typer.Argument(help="The folder of PHM 2012 bearings, for Table 8.")] = None,
    condition: Annotated[
        list[int] | None, typer.Option(min=1, max=4, help="Of Tables 3 to 6. Repeat it. Default: all four.")
    ] = None,
    full: _Full = False,
    epochs: _Epochs = None,
    seed: Seed = 0,
    config: UnusedConfig = None,
) -> None:
    """CNN-BiLSTM-RSA: Tables 3 to 6 on simulated track, and Table 8 on the real bearings."""
    from railedge.train.papers.life import reproduce_life

    for text in reproduce_life(bearings, condition or [1, 2, 3, 4], full, epochs, seed):
        typer.echo(text)


@reproduce.command()
def trend(
    data: Annotated[Path | None, typer.Argument(help="One life. Default: a simulated one like the paper's.")] = None,
    trials: Annotated[int, typer.Option(min=1, help="Of each search.")] = 40,
    seeds: Annotated[int, typer.Option(min=1, help="For each network, and for each benchmark function.")] = 3,
    full: _Full = False,
    epochs: _Epochs = None,
    interval_days: IntervalDays = None,
    config: UnusedConfig = None,
) -> None:
    """SA-BiTCN-BiGRU: the health indicators, the stages, the ablation ladder and the optimisers."""
    from railedge.train.datasets.load import load_dataset
    from railedge.train.papers.trend import reproduce_trend

    for text in reproduce_trend(load_dataset([data], interval_days) if data else None, trials, seeds, full, epochs):
        typer.echo(text)
