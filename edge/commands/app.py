"""The car's commands, in the order that a technician meets them."""

import typer

from railedge.edge.commands import calibrate, history, measure, read, set_up

app = typer.Typer()
for command in (set_up.init, measure.run, measure.analyze, read.status, read.results, history.mark, history.recompute):
    app.command()(command)
app.add_typer(calibrate.app, name="calibrate")
