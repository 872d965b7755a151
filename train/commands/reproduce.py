"""`reproduce life` and `reproduce trend`."""

from pathlib import Path
from typing import Annotated

import typer

from railedge.firmware_bridge.common.options import UnusedConfig
from railedge.train.commands.options import IntervalDays, Seed

app = typer.Typer(help="Measure a paper's tables again, and print them beside its claims.", no_args_is_help=True)

_Full = Annotated[bool, typer.Option("--full", help="At the paper's own size, which takes many hours with no GPU.")]
_Epochs = Annotated[int | None, typer.Option(min=1, help="For every network.")]


@app.command()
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


@app.command()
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
