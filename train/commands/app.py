"""The workstation's commands."""

import json
from pathlib import Path
from typing import Annotated

import typer

from railedge.firmware_bridge.options import UnusedConfig
from railedge.train.simulation.command import simulate

app = typer.Typer()
app.command()(simulate)
train = typer.Typer(help="Fit the CHI and the networks on whole lives.", no_args_is_help=True)
app.add_typer(train, name="train")

_Data = Annotated[list[Path], typer.Argument(help="Logs, or PHM 2012 bearing folders.")]
_Out = Annotated[Path, typer.Option(help="The folder of checkpoints.")]
_Epochs = Annotated[int, typer.Option(min=1)]
_Seed = Annotated[int, typer.Option(min=0)]
_TITLES = {"rul": "Life left", "trend": "CHI one step ahead", "trend_horizon": "CHI at the horizon"}


@train.command()
def chi(data: _Data, out: _Out, config: UnusedConfig = None) -> None:
    """Screen the 26 features over whole lives, and fit the CHI on the best."""
    from railedge.train.datasets.load import load_dataset
    from railedge.train.fitting.chi import train_chi

    checkpoint = train_chi(load_dataset(data), out)
    typer.echo(f"{'feature':25}{'M':>7}{'S':>7}{'R':>7}{'C':>7}")
    for name, each in sorted(checkpoint.scores.items(), key=lambda item: -item[1].combined):
        values = (each.monotonicity, abs(each.spearman), each.robustness, each.combined)
        typer.echo(
            f"{name:25}" + "".join(f"{value:7.3f}" for value in values) + "  kept" * (name in checkpoint.fit.features)
        )


@train.command()
def rul(data: _Data, out: _Out, epochs: _Epochs = 30, seed: _Seed = 0, config: UnusedConfig = None) -> None:
    """Train CNN-BiLSTM-RSA, which gives life_left."""
    from railedge.train.datasets.load import load_dataset
    from railedge.train.fitting.networks import train_life

    train_life(load_dataset(data), out, epochs, seed)


@train.command()
def trend(data: _Data, out: _Out, epochs: _Epochs = 30, seed: _Seed = 0, config: UnusedConfig = None) -> None:
    """Train SA-BiTCN-BiGRU, which gives chi_forecast."""
    from railedge.train.datasets.load import load_dataset
    from railedge.train.fitting.networks import train_trend

    train_trend(load_dataset(data), out, epochs, seed)


@app.command()
def evaluate(
    folder: Annotated[Path, typer.Argument(help="The folder that `train` wrote.")],
    data: _Data,
    as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False,
    config: UnusedConfig = None,
) -> None:
    """Score the networks on other lives, beside the naive baselines."""
    from railedge.train import evaluation
    from railedge.train.datasets.load import load_dataset

    report = evaluation.evaluate(folder, load_dataset(data))
    if as_json:
        typer.echo(json.dumps(report, indent=2))
        return
    lives = (
        "that the models never saw" if report["held_out"] else "that the models were TRAINED on, so it flatters them"
    )
    typer.echo(f"RMSE on lives ({report['data']}) {lives}.")
    for key in filter(report.__contains__, _TITLES):
        summary = report[key]
        rows = summary["lives"] | {"mean": {"network": summary["rmse"], **summary["baselines"]}}
        typer.echo(f"\n{_TITLES[key]:36}" + "".join(f"{name:>12}" for name in rows["mean"]))
        for name, row in rows.items():
            typer.echo(f"{name:36}" + "".join(f"{rmse:12.4f}" for rmse in row.values()))
        if summary["loses_to"]:
            typer.echo(f"The network loses to: {', '.join(summary['loses_to'])}.")
