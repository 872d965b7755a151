"""`run` and `analyze`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from railedge.edge.commands.options import DEFAULT_LOG, BackendChoice, BackendOption, LogOption, ModelsOption
from railedge.firmware_bridge.options import DEFAULT_CONFIG, ConfigOption, tell

if TYPE_CHECKING:
    from railedge.edge.log.runs import RunStatus


def run(
    port: Annotated[str, typer.Option(help="The serial port, best as /dev/serial/by-id/...")],
    models: ModelsOption = None,
    backend: BackendOption = BackendChoice.AUTO,
    config: ConfigOption = DEFAULT_CONFIG,
    log: LogOption = DEFAULT_LOG,
) -> None:
    """Measure from a serial port until stopped by SIGTERM or Ctrl-C."""
    from railedge.edge.service.installation import load_installation
    from railedge.edge.service.start import run_daemon

    _summarise(run_daemon(load_installation(config, models), port, log, backend.value), log)


def analyze(
    files: Annotated[list[Path], typer.Argument(help="CSV files, railedge recordings or bearing folders.")],
    models: ModelsOption = None,
    time: Annotated[str | None, typer.Option(help="When an undated recording began, in ISO 8601.")] = None,
    backend: BackendOption = BackendChoice.AUTO,
    config: ConfigOption = DEFAULT_CONFIG,
    log: LogOption = DEFAULT_LOG,
) -> None:
    """Measure from recordings, just as `run` would have."""
    from railedge.edge.service.installation import load_installation
    from railedge.edge.service.start import analyze_files
    from railedge.edge.times import parse_time

    start_s = None if time is None else parse_time(time)
    status = analyze_files(load_installation(config, models), files, log, start_s, backend.value)
    _summarise(status, log)
    if not status.passes:
        tell("No whole pass was found. Check position.column and position.unit, or the recording's length.")


def _summarise(status: "RunStatus", log: Path) -> None:
    tell(
        f"Logged {status.passes:,} passes to {log}. Samples: {status.samples_received:,} received, "
        f"{status.samples_lost:,} lost. Lines or frames rejected: {status.frames_rejected:,}. "
        f"Deadlines missed: {status.deadline_misses:,}."
    )
