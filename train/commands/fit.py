"""`train chi`, `train rul`, `train trend` and `tune`."""

from typing import Annotated, Any, Literal

import typer

from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG
from railedge.train.commands.options import Assignments, CapturesConfig, Data, Epochs, IntervalDays, Out, Seed

app = typer.Typer(help="Fit the CHI and the networks on whole lives.", no_args_is_help=True)
_Sampler = Literal["micpo", "cpo", "tpe", "random"]


@app.command()
def chi(data: Data, out: Out, interval_days: IntervalDays = None, config: CapturesConfig = DEFAULT_CONFIG) -> None:
    """Screen the 26 features over whole lives, and fit the CHI on the best."""
    from railedge.firmware_bridge.common.tables import table
    from railedge.train.datasets.load import load_dataset
    from railedge.train.fitting.chi import make_chi, save_chi

    checkpoint = make_chi(load_dataset(data, interval_days, config))
    save_chi(checkpoint, out)
    rows = [
        [name, *each.row, "kept" if name in checkpoint.fit.features else ""]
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


def tune(
    data: Data,
    out: Out,
    network: Annotated[Literal["trend", "rul"], typer.Option(help="rul searches a grid.")] = "trend",
    trials: Annotated[int, typer.Option(min=1, help="In all, over every process and every resumption.")] = 40,
    sampler: Annotated[_Sampler | None, typer.Option(help="For trend. Default: micpo.")] = None,
    storage: Annotated[str | None, typer.Option(help="Optuna's database URL. Default: tuning.db in --out.")] = None,
    preset: Annotated[str | None, typer.Option(help="The network to tune, as for `train`.")] = None,
    assignments: Assignments = None,
    epochs: Epochs = None,
    seed: Seed = 0,
    interval_days: IntervalDays = None,
    config: CapturesConfig = DEFAULT_CONFIG,
) -> None:
    """Search for a network's settings on validation lives. Run it again to resume, or at once to share the work."""
    from railedge.train.datasets.load import load_dataset
    from railedge.train.fitting.chi import chi_for, save_chi
    from railedge.train.fitting.examples import origins_of
    from railedge.train.fitting.folder import choose_settings, save_tuned
    from railedge.train.search.tuning import life_job, trend_job
    from railedge.train.settings import LifeSettings, TrendSettings, parse_assignments

    job: Any
    if network == "rul":
        if sampler:
            raise RailedgeError("the life network is searched on a grid. Leave out --sampler.")
        life = choose_settings(LifeSettings, None, preset, epochs, assignments or ())
        dataset = load_dataset(data, interval_days, config, waveforms=life.input == "waveform")
        chi = chi_for(dataset, out)
        job = life_job(dataset, chi, life, seed)
    else:
        trend = choose_settings(TrendSettings, None, preset, epochs, assignments or ())
        dataset = load_dataset(data, interval_days, config)
        chi = chi_for(dataset, out)
        origins = origins_of(chi.select(dataset).lives, chi.fit, dataset.step_s, trend)
        job = trend_job(origins, chi, dataset.step_s, trend, seed)
    save_chi(chi, out)
    job = job.fixing(parse_assignments(assignments or ()))
    storage = storage or f"sqlite:///{out / 'tuning.db'}"
    best, study = job.search(storage, trials, "grid" if network == "rul" else sampler or "micpo", seed)
    untuned = job.error_of(job.settings)
    found = ", ".join(f"{key} = {value:.3g}" for key, value in study.best_params.items())
    typer.echo(f"Best validation RMSE: {study.best_value:.4f}, with {found}. Untuned: {untuned:.4f}.")
    if study.best_value >= untuned:
        typer.echo("No trial beat the untuned settings, so those are kept.")
    path = save_tuned(out, best if study.best_value < untuned else job.settings)
    logger.info(f"Wrote {path}. `railedge train` will use it for this folder, with any --epochs and --set given here.")
