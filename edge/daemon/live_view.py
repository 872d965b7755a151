"""The crew's live view."""

import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from railedge.edge import quality
from railedge.edge.daemon.status_text import facts, headline, printable
from railedge.edge.log.database import DatabaseError
from railedge.edge.log.formats import LOG, existing_log
from railedge.edge.log.results import COLUMNS, KEY_COLUMNS, latest_pass_ids, read_batches
from railedge.edge.log.runs import read_status
from railedge.edge.table import rows_of
from railedge.firmware_bridge.common.messages import RailedgeError

_EVERY_S = 0.5
_SEGMENTS, _EVENTS = 8, 3
_NUMBERS = {"speed_kmh": ("km/h", 0), "wavelength_mm": ("Wave mm", 0), "chi": ("CHI", 1), "days_to_limit": ("Days", 0)}
_BANDS = ("30_100", "100_300")


def watch(log_path: Path) -> None:
    """Until Ctrl-C. Into a pipe or a file, it writes a plain line each time that something has changed."""
    console = Console(highlight=False, markup=False, emoji=False)
    with suppress(KeyboardInterrupt):
        if not console.is_terminal:
            _write_lines(log_path)
        with Live(console=console, screen=True, auto_refresh=False) as live:
            while True:
                live.update(_screen(*_look(log_path)), refresh=True)
                time.sleep(_EVERY_S)


def _write_lines(log_path: Path) -> None:
    shown = ""
    while True:
        status, _ = _look(log_path)
        if isinstance(status, str):
            parts = [status]
        else:
            parts = [headline(status).partition(", last heard")[0], *status["problems"]]
            parts += [f"{name}: {text}" for name, text in facts(status).items()]
        if (line := printable(" | ".join(parts))) != shown:
            print(shown := line, flush=True)
        time.sleep(_EVERY_S)


def _look(log_path: Path) -> tuple[dict[str, Any] | str, list[dict[str, Any]]]:
    """Opens the log each time, since it may not be there yet, or may have been set aside."""
    try:
        with closing(LOG.open_as_it_is(existing_log(log_path))) as db:
            pass_ids = latest_pass_ids(db, _SEGMENTS) if db.format_version == LOG.version else []
            rows = list(rows_of(read_batches(db, COLUMNS | KEY_COLUMNS, pass_ids=pass_ids))) if pass_ids else []
            return read_status(db), rows[::-1]
    except (RailedgeError, DatabaseError) as error:
        return f"Waiting: {error}", []


def _screen(status: dict[str, Any] | str, rows: list[dict[str, Any]]) -> RenderableType:
    if isinstance(status, str):
        return _text(status)
    grid = Table.grid(padding=(0, 2))
    lines = facts(status)
    if status["latency_ms"]["p50"] is not None:
        lines["Latency"] = "{p50:.1f} ms at p50, {p99:.1f} at p99, {max:.1f} at worst".format(**status["latency_ms"])
    for name, text in lines.items():
        grid.add_row(_text(name, "bold"), _text(text))
    colour = "red" if status["problems"] else "green" if status["running"] else "yellow"
    problems = [_text(f"! {problem}", "bold red") for problem in status["problems"]]
    events = [_text(f"{event['time'][11:19]}  {event['message']}", "dim") for event in status["events"][-_EVENTS:]]
    return Group(_text(headline(status), f"bold reverse {colour}"), *problems, grid, _segments(rows), *reversed(events))


def _segments(rows: list[dict[str, Any]]) -> Table:
    is_rough = any(row[f"rms_{band}_um"] is not None for row in rows for band in _BANDS)
    name, unit = ("rms_{}_um", "µm") if is_rough else ("accel_{}_ms2", "m/s²")
    numbers = {name.format(band): (f"{band.replace('_', '–')} {unit}", 1) for band in _BANDS} | _NUMBERS
    table = Table("From m", "Rail", box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), show_edge=False)
    for heading, _ in numbers.values():
        table.add_column(heading, justify="right")
    table.add_column("")
    for row in rows:
        cells = ("" if row[column] is None else f"{row[column]:.{digits}f}" for column, (_, digits) in numbers.items())
        table.add_row(f"{row['start_m']:,.0f}", row["rail"], *cells, _verdict(row))
    return table


def _verdict(row: dict[str, Any]) -> Text:
    if row["days_to_limit"] == 0 and row["life_ended"]:
        return Text("over limit", "bold red")
    if row["corrugated"]:
        return Text("corrugated", "bold yellow")
    return Text("" if row["quality"] == quality.OK else row["quality"].replace("_", " "), "dim")


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
