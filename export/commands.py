"""`export`, `compile` and `demo`."""

from pathlib import Path
from typing import Annotated

import typer

from railedge.firmware_bridge.options import UnusedConfig, tell

app = typer.Typer()


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(help="The folder that `train` wrote.")],
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    config: UnusedConfig = None,
) -> None:
    """Turn checkpoints into a bundle of ONNX graphs, which the board runs with no torch."""
    from railedge.export.bundling import export_bundle

    for network, (size, error) in export_bundle(folder, out).items():
        typer.echo(f"{network}: FP32, {size / 1000:.0f} kB, within {error:.1e} of PyTorch")
    tell(f"Wrote {out}. On a board with TensorRT, run `railedge compile {out}`.")


@app.command("compile")
def compile_engines(
    bundle: Annotated[Path, typer.Argument(help="A bundle from `export`.")], config: UnusedConfig = None
) -> None:
    """Build and check a bundle's TensorRT engines, on the board that will run them."""
    from railedge.edge.runtimes.bundle import load_bundle
    from railedge.edge.runtimes.gpu import find_gpu
    from railedge.export.engines import compile_bundle

    for line in compile_bundle(load_bundle(bundle), find_gpu()):
        typer.echo(line)


@app.command()
def demo(out: Annotated[Path, typer.Option(help="Where the demo's files go.")] = Path("demo")) -> None:
    """Show the whole path on simulated track: train, export, and run the daemon."""
    from railedge.export.demo import run_demo

    run_demo(out)
