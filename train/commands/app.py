"""Mounts the workstation's commands."""

import typer

from railedge.train.commands import evaluate, fit
from railedge.train.simulation.command import simulate

app = typer.Typer()
app.command()(simulate)
app.add_typer(fit.app, name="train")
app.command()(evaluate.evaluate)
app.command()(fit.tune)
app.add_typer(evaluate.reproduce, name="reproduce")
