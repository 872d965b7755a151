"""`train chi`, `train rul` and `train trend`."""

from typing import Annotated

import typer

from railedge.firmware_bridge.common.options import DEFAULT_CONFIG
from railedge.train.commands.options import Assignments, CapturesConfig, Data, Epochs, IntervalDays, Out, Seed

app = typer.Typer(help="Fit the CHI and the networks on whole lives.", no_args_is_help=True)


@app.command()
def chi(data: Data, out: Out, interval_days: IntervalDays = None, config: CapturesConfig = DEFAULT_CONFIG) -> None:
    """Screen the 26 features over whole lives, and fit the CHI on the best."""
    from railedge.firmware_bridge.common.tables import table
    from railedge.train.datasets.load import load_dataset
    from railedge.train.fitting.chi import make_chi, save_chi

    checkpoint = make_chi(load_dataset(data, interval_days, config))
    save_chi(checkpoint, out)
    rows = [
        [name, *each.row, "kept" * (name in checkpoint.fit.features)]
        for name, each in sorted(checkpoint.scores.items(), key=lambda item: -item[1].combined)
    ]
    typer.echo(table("How well each feature follows a life", ["feature", *"MSRC", ""], rows))


@app.command()
def rul(
    data: Data,
    out: Out,
    preset: Annotated[
        str | None, typer.Option(help="default, paper, cnn, lstm, cnn-lstm, cnn-bilstm or cnn-bilstm-sa.")
    ] = None,
    assignments: Assignments = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    interval_days: IntervalDays = None,
    config: CapturesConfig = DEFAULT_CONFIG,
) -> None:
    """Train CNN-BiLSTM-RSA, which gives life_left. If it is stopped, the same command carries on."""
    from railedge.train.datasets.load import load_dataset
    from railedge.train.fitting.folder import choose_settings, train_into
    from railedge.train.settings import LifeSettings

    settings = choose_settings(LifeSettings, out, preset, epochs, assignments or ())
    train_into(out, load_dataset(data, interval_days, config, waveforms=settings.input == "waveform"), settings, seed)


@app.command()
def trend(
    data: Data,
    out: Out,
    preset: Annotated[str | None, typer.Option(help="default, paper, tcn, tcn-gru or bitcn-bigru.")] = None,
    assignments: Assignments = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    interval_days: IntervalDays = None,
    config: CapturesConfig = DEFAULT_CONFIG,
) -> None:
    """Train SA-BiTCN-BiGRU, which gives chi_forecast. If it is stopped, the same command carries on."""
    from railedge.train.datasets.load import load_dataset
    from railedge.train.fitting.folder import choose_settings, train_into
    from railedge.train.settings import TrendSettings

    settings = choose_settings(TrendSettings, out, preset, epochs, assignments or ())
    train_into(out, load_dataset(data, interval_days, config), settings, seed)
