"""`export`, `compile` and `demo`."""

from pathlib import Path
from typing import Annotated

import typer

from railedge.firmware_bridge.common.messages import logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG
from railedge.train.commands.options import CapturesConfig, IntervalDays

app = typer.Typer()


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(help="The folder that `train` wrote.")],
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    held_out: Annotated[
        list[Path] | None, typer.Option(help="Lives that the models never saw, for the accuracy gate. Repeat it.")
    ] = None,
    interval_days: IntervalDays = None,
    config: CapturesConfig = DEFAULT_CONFIG,
) -> None:
    """Turn checkpoints into a bundle of ONNX graphs in FP32, FP16 and INT8, which the board runs with no torch."""
    from railedge.edge.runtimes.bundle import load_bundle
    from railedge.edge.runtimes.gpu import find_gpu
    from railedge.edge.runtimes.runner import RuntimeFailure
    from railedge.export.bundling import export_bundle
    from railedge.export.engines import compile_bundle
    from railedge.train.datasets.load import load_dataset
    from railedge.train.fitting.checkpoints import load_models

    models = load_models(folder)
    dataset = load_dataset(held_out, interval_days, config, waveforms=models.reads_waveforms) if held_out else None
    typer.echo(export_bundle(models, out, dataset))
    logger.info(f"Wrote {out}.")
    if models.life or models.trend:
        try:
            for text in compile_bundle(load_bundle(out), find_gpu()):
                typer.echo(text)
        except RuntimeFailure as failure:
            logger.warning(f"No engines for this machine: {failure}")
        logger.info(f"On the board, run `railedge compile {out}`.")


@app.command("compile")
def compile_engines(
    folder: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A bundle from `export`.")],
    config: Annotated[
        Path | None, typer.Option(help="The sensors that it must suit. Default: railedge.toml, if there is one.")
    ] = None,
) -> None:
    """Build, check and time a bundle's TensorRT engines, on the board that will run them."""
    from railedge.edge.config import load_config
    from railedge.edge.runtimes.bundle import load_bundle
    from railedge.edge.runtimes.gpu import find_gpu
    from railedge.export.engines import compile_bundle

    bundle = load_bundle(folder)
    if config or DEFAULT_CONFIG.exists():
        bundle.require_sensors(load_config(config or DEFAULT_CONFIG))
    if not bundle.manifest.networks:
        typer.echo("The bundle has no network, so there is nothing to build.")
        return
    for text in compile_bundle(bundle, find_gpu()):
        typer.echo(text)


@app.command()
def demo(out: Annotated[Path, typer.Option(help="Where the demo's files go.")] = Path("demo")) -> None:
    """Show the whole story on simulated track: training, a year in service, a live run and the report."""
    from railedge.export.demo.story import run_demo

    run_demo(out)
