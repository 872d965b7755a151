"""The car's commands, in the order that a technician meets them."""

import typer

from railedge.edge.commands import bench, history, measure, report, results, set_up, status
from railedge.edge.commands.calibrate import baseline, response, sensor, wheel

app = typer.Typer()
for command in (
    set_up.init,
    set_up.doctor,
    bench.bench,
    measure.run,
    measure.record,
    measure.locate,
    measure.analyze,
    status.status,
    results.results,
    report.report,
    history.mark,
    history.recompute,
    history.merge,
):
    app.command()(command)

calibrate = typer.Typer(
    help="Fit railedge to this car. Writes calibration.json beside the config.", no_args_is_help=True
)
for step in (sensor.sensor, wheel.wheel, response.response, baseline.baseline):
    calibrate.command()(step)
app.add_typer(calibrate, name="calibrate")
