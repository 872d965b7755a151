"""The car's commands, in the order that a technician meets them."""

import typer

from railedge.edge.commands import history, measure, results, set_up
from railedge.edge.commands.calibrate import instruments, on_track

app = typer.Typer()
for command in (
    set_up.init,
    set_up.doctor,
    set_up.bench,
    measure.run,
    measure.record,
    measure.locate,
    measure.analyze,
    measure.status,
    results.results,
    results.report,
    history.mark,
    history.recompute,
    history.merge,
):
    app.command()(command)

calibrate = typer.Typer(
    help="Fit railedge to this car. Writes calibration.json beside the config.", no_args_is_help=True
)
for stage in (instruments.sensor, instruments.wheel, on_track.response, on_track.baseline):
    calibrate.command()(stage)
app.add_typer(calibrate, name="calibrate")
