"""`calibrate baseline` and `calibrate response`, which decide the log's rows and so apply themselves to it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from railedge.edge.commands.calibrate.options import LogOption, PortOption, apply_to_log, require_one, save
from railedge.edge.commands.options import DEFAULT_LOG, GnssOption, StartsOption
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG, ConfigOption

if TYPE_CHECKING:
    from railedge.edge.calibration.baseline import Baseline
    from railedge.edge.passes.rail_pass import Pass

_LIVE_PASSES = 20


def baseline(
    files: Annotated[list[Path] | None, typer.Argument(help="Recordings of healthy rail.")] = None,
    from_m: Annotated[float, typer.Option(help="Use only segments beyond this.", show_default=False)] = -math.inf,
    to_m: Annotated[float, typer.Option(help="Use only segments before this.", show_default=False)] = math.inf,
    passes: Annotated[
        int | None, typer.Option(min=1, help=f"Use only each rail's first. Live: {_LIVE_PASSES}.")
    ] = None,
    port: PortOption = None,
    models: Annotated[Path | None, typer.Option(help="Adopt this bundle's CHI fit.")] = None,
    start_m: StartsOption = None,
    gnss: GnssOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    log: LogOption = DEFAULT_LOG,
) -> None:
    """Fit the CHI on healthy rail."""
    from railedge.edge.calibration.baseline import fit_baseline
    from railedge.edge.commands.calibrate.live_port import live_passes
    from railedge.edge.measurements.isolation import isolate_run
    from railedge.edge.pipeline.installation import load_site
    from railedge.edge.pipeline.recorded_runs import open_runs, recorded_passes
    from railedge.edge.runtimes.bundle import load_bundle

    require_one("recordings, --port, or --models", files, port, models)
    site = load_site(config)
    if models:
        bundle = load_bundle(models)
        bundle.require_fit_for(site.config, site.responses)
        typer.echo(f"Adopted the CHI fit of {models}.")
        save(config, baseline=bundle.manifest.chi, healthy_passes=())
        apply_to_log(config, log)
        return
    if port:
        passes = passes or (None if math.isfinite(to_m - from_m) else _LIVE_PASSES)
        logger.info("Drive over healthy plain line at the usual speed. Ctrl-C ends the measurement early.")
        found = live_passes(port, site.survey, start_m[0] if start_m else None)
    else:
        runs = open_runs(files or [], site.config, start_m or (), gnss or ())
        found = (each for run in runs for each in recorded_passes(run, site.survey))
    span_m = (min(from_m, to_m), max(from_m, to_m))
    most = passes and passes * len(site.config.sides)
    chosen = _chosen(found, span_m, most, is_live=bool(port))
    fitted = fit_baseline(isolate_run(chosen, site.config), site.config, site.responses)
    describe(fitted)
    save(config, baseline=fitted.fit, healthy_passes=fitted.kept)
    apply_to_log(config, log)


def describe(fitted: "Baseline") -> None:
    typer.echo(
        f"Baseline on the {fitted.fit.signal} of {fitted.passes} passes, whose level varies by "
        f"{fitted.spread_db:.1f} dB. Good is under 5."
    )
    if speeds := fitted.fit.speed_range_mps:
        typer.echo(f"The CHI holds from {3.6 * speeds[0]:.0f} to {3.6 * speeds[1]:.0f} km/h.")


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
                logger.info(f"{segment.start_m:g} m, {segment.rail}: {', '.join(rail_pass.faults) or f'pass {taken}'}")
            if taken == most:
                return
        elif is_live and taken:
            return


if TYPE_CHECKING:
    from railedge.edge.calibration.response import SideReport


def response(
    files: Annotated[list[Path], typer.Argument(help="Runs over one 500 m stretch, at about 30, 60 and 80 km/h.")],
    trolley: Annotated[Path | None, typer.Option(help="A trolley's profile or spectrum of the stretch.")] = None,
    start_m: StartsOption = None,
    gnss: GnssOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    log: LogOption = DEFAULT_LOG,
) -> None:
    """Fit how this car answers roughness, which gives micrometres and a CHI at any speed."""
    from railedge.edge.calibration.baseline import refit_baseline
    from railedge.edge.calibration.response import fit_responses, for_calibration, merge_responses
    from railedge.edge.calibration.sensor import noise_by_side
    from railedge.edge.calibration.trolley import Trolley
    from railedge.edge.pipeline.installation import load_site
    from railedge.edge.pipeline.recorded_runs import open_runs, recorded_passes

    site = load_site(config)
    survey = replace(site.survey, config=for_calibration(site.config))
    runs = [recorded_passes(run, survey) for run in open_runs(files, site.config, start_m or (), gnss or ())]
    noise = noise_by_side(site.calibration.sensor, site.config)
    fitted = fit_responses(runs, site.config, noise, Trolley(trolley) if trolley else None)
    for each, reports in fitted:
        typer.echo(f"Track form {each.form!r}, load {each.load!r}:")
        for report in reports:
            typer.echo(f"  {_describe_side(report)}")
            for warning in report.warnings:
                logger.warning(warning)
    typer.echo("Good is a misfit under 1.5 dB, and the strongest gain (the P2 resonance) at 40–120 Hz.")
    responses = merge_responses(site.responses, [each for each, _ in fitted])
    parts: dict[str, object] = {"responses": responses}
    baseline = site.calibration.baseline
    if any(
        not old.is_like(new)
        for old in site.responses
        for new in responses
        if (old.load, old.form) == (new.load, new.form)
    ):
        logger.warning(
            "The car has changed since its last response. Logged passes keep theirs, and the baseline stands."
        )
        parts["healthy_passes"] = ()  # they are the old car's
    elif site.calibration.healthy_passes:
        try:
            refitted = refit_baseline(site.calibration.healthy_passes, site.config, responses)
        except RailedgeError as error:
            logger.warning(f"The baseline could not be refitted: {error} Run `railedge calibrate baseline` again.")
        else:
            describe(refitted)
            parts["baseline"] = refitted.fit
    elif baseline and baseline.shortest_mm != responses[0].shortest_mm:
        logger.warning(
            "The baseline is not on this roughness, and cannot be refitted. Run `railedge calibrate baseline` again."
        )
    save(config, **parts)
    apply_to_log(config, log)


def _describe_side(report: "SideReport") -> str:
    from railedge.edge.measurements.spectrum import KNOTS_PER_DECADE

    side = report.response
    peak_db = max(side.gain_db)
    knots = (0, len(side.gain_db) - 1, side.gain_db.index(peak_db))
    lowest, highest, peak = (side.lowest_hz * 10 ** (knot / KNOTS_PER_DECADE) for knot in knots)
    wheel = f"a {report.wheel.circumference_m / math.pi * 1000:.0f} mm wheel" if report.wheel else "a smooth wheel"
    return (
        f"{report.side}: {report.segments} segments, {lowest:.0f}–{highest:.0f} Hz, misfit {report.misfit_db:.1f} dB, "
        f"strongest gain {peak_db:+.0f} dB at {peak:.0f} Hz, {wheel}."
    )
