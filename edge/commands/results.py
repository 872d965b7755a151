"""`results` and `report`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, TextIO

import typer

from railedge.edge.commands import options
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG

TableName = Literal["passes", "wheels"]
TableFormat = Literal["csv", "parquet", "geojson"]
# Any other name could be the config's, a recording's or the log's journal's.
_SUFFIXES: dict[TableFormat, tuple[str, str]] = {
    "csv": (".csv", ".txt"),
    "parquet": (".parquet", ".pq"),
    "geojson": (".geojson", ".json"),
}


def results(
    table: Annotated[TableName, typer.Option(help="A row for each pass, or for each wheel in each run.")] = "passes",
    table_format: Annotated[TableFormat | None, typer.Option("--format", help="Default: by --out, or csv.")] = None,
    out: Annotated[Path | None, typer.Option(help="Default: stdout.")] = None,
    latest: Annotated[bool, typer.Option("--latest", help="Only the pass that each segment is judged by.")] = False,
    grinding_list: Annotated[bool, typer.Option("--grinding-list", help="The stretches to grind, in order.")] = False,
    spectrum: Annotated[bool, typer.Option("--spectrum", help="Add the third-octave roughness.")] = False,
    partition: Annotated[bool, typer.Option("--partition", help="A folder of Parquet, by line and month.")] = False,
    line: options.LineOption = None,
    rail: options.RailOption = None,
    from_m: options.FromOption = None,
    to_m: options.ToOption = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    within_days: options.WithinOption = 365,
    route: options.RouteOption = None,
    log: options.LogOption = options.DEFAULT_LOG,
    config: Annotated[Path, typer.Option(help="Only for GeoJSON, as the source of the route.")] = DEFAULT_CONFIG,
) -> None:
    """Write the results as a table, of passes or of wheels; or the grinding list."""
    from railedge.edge.history.catch_up import read_log
    from railedge.edge.log.database import is_database
    from railedge.edge.log.selection import Selection, lines_in
    from railedge.edge.office.planning.tables import grinding_table, passes_table, wheels_table
    from railedge.edge.office.tables.text import write_csv, write_geojson
    from railedge.edge.stored import replacing

    by_suffix = {f".{each}": each for each in _SUFFIXES}.get(out.suffix.lower() if out else "")
    table_format = table_format or ("parquet" if partition else by_suffix) or "csv"
    inputs = {path.resolve() for path in (route, config.with_name("calibration.json")) if path}
    if out and (is_database(out) or out.resolve() in inputs):
        raise RailedgeError(f"--out {out} would overwrite a database or an input. Name another file.")
    if out and not partition and out.suffix.lower() not in _SUFFIXES[table_format] and (out.suffix or out.exists()):
        raise RailedgeError(f"--out {out} is no name for {table_format}. End it in .{table_format}.")
    if table_format == "parquet" and out is None:
        raise RailedgeError(f"--format parquet needs --out {'FOLDER' if partition else 'FILE'}.")
    if partition and (table_format != "parquet" or grinding_list):
        raise RailedgeError("--partition is for passes, as Parquet.")
    if grinding_list and (latest or spectrum):
        raise RailedgeError("--latest and --spectrum are for passes, and do not go with --grinding-list.")
    if table != "passes" and (grinding_list or latest or spectrum or partition):
        raise RailedgeError(f"--grinding-list, --latest, --spectrum and --partition do not go with --table {table}.")
    selection = Selection.of(line, rail, from_m, to_m, since, until)
    with read_log(log, selection) as db:
        if table == "wheels":
            columns, batches = wheels_table(db, selection)
        elif grinding_list:
            columns, batches = grinding_table(db, selection, within_days)
        else:
            columns, batches = passes_table(db, selection, latest=latest, spectrum=spectrum)
        if table_format == "csv":
            with _text_to(out) as file:
                write_csv(batches, columns, file)
        elif table_format == "geojson":
            from railedge.edge.office.planning.routes import load_routes

            routes = load_routes(lines_in(db), route, config)
            if unplaced := [each for each in ([line] if line else lines_in(db)) if each not in routes]:
                logger.warning(f"Line {unplaced[0]!r} has no route, so its rows have no geometry. Give --route.")
            with _text_to(out) as file:
                write_geojson(batches, routes, file)
        elif out:
            from railedge.edge.office.tables.parquet import write_parquet, write_partitioned

            if partition:
                write_partitioned(batches, columns, out)
            else:
                with replacing(out) as draft:
                    write_parquet(batches, columns, draft)


@contextmanager
def _text_to(out: Path | None) -> Iterator[TextIO]:
    from railedge.edge.stored import replacing

    if out is None:
        yield sys.stdout
        return
    with replacing(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        yield file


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
