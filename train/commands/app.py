"""Mounts the workstation's commands."""

import typer

from railedge.train.commands import fit, reproduce
from railedge.train.commands.evaluate import evaluate
from railedge.train.commands.tune import tune
from railedge.train.simulation.command import simulate

app = typer.Typer()
app.command()(simulate)
app.add_typer(fit.app, name="train")
app.command()(evaluate)
app.command()(tune)
app.add_typer(reproduce.app, name="reproduce")
