"""`report`."""

from pathlib import Path
from typing import Annotated

import typer

from railedge.edge.commands import options
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG


def report(
    out: Annotated[Path, typer.Option(help="One HTML file, which works offline.")] = Path("report.html"),
    line: options.LineOption = None,
    rail: options.RailOption = None,
    from_m: options.FromOption = None,
    to_m: options.ToOption = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    within_days: options.WithinOption = 365,
    route: options.RouteOption = None,
    log: options.LogOption = options.DEFAULT_LOG,
    config: Annotated[Path, typer.Option(help="Optional, as the source of the route.")] = DEFAULT_CONFIG,
) -> None:
    """Write the grinding list, with the charts and the evidence behind it, as a web page."""
    from railedge.edge.history.catch_up import read_log
    from railedge.edge.log.database import is_database
    from railedge.edge.log.selection import Selection, lines_in
    from railedge.edge.office.planning.routes import load_routes
    from railedge.edge.office.report.document import render
    from railedge.edge.office.report.measures import configured_limits
    from railedge.edge.office.report.summary import Budget, summarise
    from railedge.edge.stored import replace_file

    if is_database(out):
        raise RailedgeError(f"--out {out} would overwrite a database. Name another file.")
    if out.suffix.lower() not in (".html", ".htm"):
        raise RailedgeError(f"the report is a web page, so --out must end in .html, not {out}. Print it for a PDF.")
    selection = Selection.of(line, rail, from_m, to_m, since, until)
    with read_log(log, selection) as db:
        routes = load_routes(lines_in(db), route, config)
        summary = summarise(db, selection, routes, within_days, configured_limits(config), Budget())
    if route and (unplaced := [each for each in summary.lines if each not in routes]):
        logger.warning(f"{route} has no line named {unplaced[0]!r}, so it is left out of the plan.")
    replace_file(out, render(summary).encode())
    logger.info(f"Wrote {out}. Open it in a web browser.")
