"""`calibrate response`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from railedge.edge.commands.calibrate.baseline import describe
from railedge.edge.commands.calibrate.options import LogOption, apply_to_log, save
from railedge.edge.commands.options import DEFAULT_LOG, GnssOption, StartsOption
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG, ConfigOption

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
    from railedge.edge.measurements.roughness.response import KNOTS_PER_DECADE

    side = report.response
    peak_db = max(side.gain_db)
    knots = (0, len(side.gain_db) - 1, side.gain_db.index(peak_db))
    lowest, highest, peak = (side.lowest_hz * 10 ** (knot / KNOTS_PER_DECADE) for knot in knots)
    wheel = "no wheel roughness found"
    if report.comb_diameter_m:
        wheel = f"a {report.comb_diameter_m * 1000:.0f} mm wheel with {sum(side.wheel_um2) ** 0.5:.1f} µm of roughness"
    return (
        f"{report.side}: {report.segments} segments, {lowest:.0f}–{highest:.0f} Hz, misfit {report.misfit_db:.1f} dB, "
        f"strongest gain {peak_db:+.0f} dB at {peak:.0f} Hz, {wheel}."
    )
