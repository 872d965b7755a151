"""`calibrate`."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from railedge.firmware_bridge.errors import RailedgeError
from railedge.firmware_bridge.options import DEFAULT_CONFIG, ConfigOption, tell

if TYPE_CHECKING:
    from railedge.edge.passes.rail_pass import Pass

app = typer.Typer(help="Fit railedge to this car. Writes calibration.json beside the config.", no_args_is_help=True)

_LIVE_PASSES = 20


@app.command()
def baseline(
    files: Annotated[list[Path] | None, typer.Argument(help="Recordings of healthy rail.")] = None,
    from_m: Annotated[float, typer.Option(help="Use only segments beyond this.", show_default=False)] = -math.inf,
    to_m: Annotated[float, typer.Option(help="Use only segments before this.", show_default=False)] = math.inf,
    passes: Annotated[
        int | None, typer.Option(min=1, help=f"Use only each rail's first passes. Live: {_LIVE_PASSES}.")
    ] = None,
    port: Annotated[str | None, typer.Option(help="Measure live from this serial port.")] = None,
    models: Annotated[Path | None, typer.Option(help="Adopt this bundle's CHI fit.")] = None,
    config: ConfigOption = DEFAULT_CONFIG,
    log: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Fit the CHI on healthy rail, driven at the usual speed."""
    from railedge.edge.calibration.baseline import fit_baseline
    from railedge.edge.calibration.calibration_file import update_calibration
    from railedge.edge.calibration.sources import cut_passes, live_blocks
    from railedge.edge.config import load_config
    from railedge.edge.runtimes.bundle import load_bundle
    from railedge.edge.service.files import open_recordings

    if sum(map(bool, (files, port, models))) != 1:
        raise RailedgeError("give one source for the baseline: recordings, --port or --models.")
    settings = load_config(config)
    if models:
        bundle = load_bundle(models)
        bundle.require_fit_for(settings)
        fit = bundle.manifest.chi
        typer.echo(f"Adopted the CHI fit of {models}.")
    else:
        if port:
            passes = passes or (None if math.isfinite(to_m - from_m) else _LIVE_PASSES)
            tell("Drive over healthy plain line at the usual speed. Ctrl-C ends the measurement early.")
            blocks = live_blocks(port, settings)
        else:
            blocks = (block for recording in open_recordings(files or [], settings) for block in recording.blocks())
        span_m = (min(from_m, to_m), max(from_m, to_m))
        most = passes and passes * len(settings.sides)
        fitted = fit_baseline(_chosen(cut_passes(blocks, settings), span_m, most, is_live=bool(port)), settings)
        fit = fitted.fit
        typer.echo(f"Baseline from {fitted.passes} passes, whose level varies by {fitted.spread_db:.1f} dB.")
    if fit.speed_range_mps:
        typer.echo("The CHI holds from {:.0f} to {:.0f} km/h.".format(*(3.6 * mps for mps in fit.speed_range_mps)))
    tell(f"Wrote {update_calibration(config, baseline=fit)}. Apply it to logged passes with `railedge recompute`.")


def _chosen(
    passes: Iterable["Pass"], span_m: tuple[float, float], most: int | None, *, is_live: bool
) -> Iterator["Pass"]:
    taken = 0
    for rail_pass in passes:
        segment = rail_pass.segment
        if span_m[0] <= segment.start_m and segment.end_m <= span_m[1]:
            yield rail_pass
            taken += not rail_pass.faults
            if is_live:
                tell(f"{segment.start_m:g} m, {segment.rail}: {', '.join(rail_pass.faults) or f'pass {taken}'}")
            if taken == most:
                return
        elif is_live and taken:
            return
