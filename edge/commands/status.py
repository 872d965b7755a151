"""`status`."""

import json
from contextlib import closing
from typing import Annotated

import typer

from railedge.edge.commands.options import DEFAULT_LOG, LogOption
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.common.options import UnusedConfig

UNWELL = 3  # 1 is an error of the command itself, and 2 of its usage


def status(
    as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="A live view, until Ctrl-C.")] = False,
    expect_running: Annotated[bool, typer.Option("--expect-running", help="A clean stop is unwell too.")] = False,
    log: LogOption = DEFAULT_LOG,
    config: UnusedConfig = None,
) -> None:
    """Show how the daemon is doing, or how the latest run went. Exits with 3 if the daemon is unwell."""
    if watch:
        from railedge.edge.daemon import live_view

        if as_json:
            raise RailedgeError("--watch does not go with --json. Call `status --json` as often as you like.")
        live_view.watch(log)
        return
    from railedge.edge.daemon.status_text import describe
    from railedge.edge.log.formats import LOG, existing_log
    from railedge.edge.log.runs import read_status

    with closing(LOG.open_as_it_is(existing_log(log))) as db:
        report = read_status(db, expect_running=expect_running)
    typer.echo(json.dumps(report, indent=2) if as_json else describe(report))
    if report["problems"]:
        raise typer.Exit(UNWELL)
