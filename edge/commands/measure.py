"""`run`, `record`, `locate` and `analyze`."""

import signal
import sys
from contextlib import closing
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from railedge.edge.commands.options import (
    DEFAULT_LOG,
    BackendChoice,
    BackendOption,
    GnssOption,
    LogOption,
    ModelsOption,
    StartsOption,
)
from railedge.firmware_bridge.common.messages import logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG, ConfigOption, UnusedConfig

if TYPE_CHECKING:
    from railedge.edge.log.runs import RunStatus


class Facing(str, Enum):
    UP = "up"
    DOWN = "down"


Port = Annotated[str, typer.Option(help="The serial port, best as /dev/serial/by-id/...")]
StartM = Annotated[float | None, typer.Option(help="With a tachometer: where the car stands now.")]


def run(
    port: Port,
    models: ModelsOption = None,
    start_m: StartM = None,
    backend: BackendOption = BackendChoice.AUTO,
    wait_for_port: Annotated[bool, typer.Option("--wait-for-port", help="Start even if a port is missing.")] = False,
    trust_clock: Annotated[bool, typer.Option("--trust-clock", help="Even if the log contradicts it.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
    log: LogOption = DEFAULT_LOG,
) -> None:
    """Measure from a serial port until stopped by SIGTERM or Ctrl-C."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until the port is open, there is nothing to finish
    from railedge.edge.daemon.daemon import run_daemon
    from railedge.edge.pipeline.installation import load_installation

    installation = load_installation(config, models)
    status = run_daemon(
        installation, port, log, start_m, backend.value, wait_for_port=wait_for_port, trust_clock=trust_clock
    )
    _summarise(status, log)
    logger.info(f"Deadlines missed: {status.deadline_misses:,}. Passes dropped: {status.passes_dropped:,}.")


def record(
    port: Port,
    out: Annotated[Path, typer.Option(help="A new file, for `analyze`, `calibrate` and `replay`.")],
    seconds: Annotated[
        float | None, typer.Option(min=0.001, max=1e8, help="Of samples. Default: until Ctrl-C.")
    ] = None,
    start_m: StartM = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Capture a feed, with its time and its GNSS fixes, and measure nothing."""
    from railedge.edge.config import load_config
    from railedge.edge.daemon.recording import record_feed

    record_feed(port, load_config(config), out, seconds, start_m)


def locate(
    at_m: Annotated[float, typer.Option(help="The chainage at which the car stands.")],
    line: Annotated[str | None, typer.Option(help="Default: the line that it was on.")] = None,
    facing: Annotated[Facing | None, typer.Option(help="up: its front points toward higher chainage.")] = None,
    log: LogOption = DEFAULT_LOG,
    config: UnusedConfig = None,
) -> None:
    """Tell the running daemon where the car is."""
    from railedge.edge.log.formats import LOG, existing_log
    from railedge.edge.log.runs import tell_daemon
    from railedge.edge.position.locator import Location

    with closing(LOG.open_as_it_is(existing_log(log))) as db:
        tell_daemon(db, Location(at_m, line, {Facing.UP: 1, Facing.DOWN: -1, None: None}[facing]))
    logger.info(f"The daemon has the position {at_m:g} m.")


def analyze(
    files: Annotated[
        list[Path], typer.Argument(help="CSV, xlsx, MATLAB, NumPy, Parquet, TDMS, frames, captures or bearings.")
    ],
    models: ModelsOption = None,
    time: Annotated[str | None, typer.Option(help="When an undated recording began, in ISO 8601.")] = None,
    start_m: StartsOption = None,
    gnss: GnssOption = None,
    backend: BackendOption = BackendChoice.AUTO,
    config: ConfigOption = DEFAULT_CONFIG,
    log: LogOption = DEFAULT_LOG,
) -> None:
    """Measure from recordings, just as `run` would have."""
    from railedge.edge.pipeline.installation import load_installation
    from railedge.edge.pipeline.recorded_runs import open_runs
    from railedge.edge.pipeline.start import analyze_runs
    from railedge.firmware_bridge.common.times import parse_time

    start_s = None if time is None else parse_time(time)
    installation = load_installation(config, models)
    runs = open_runs(files, installation.site.config, start_m or (), gnss or (), is_timed=time is not None)
    status = analyze_runs(installation, runs, log, start_s, backend.value)
    _summarise(status, log)
    if not status.passes:
        logger.warning("No whole pass was found. Check the config's [position], and the recording's length and time.")


def _summarise(status: "RunStatus", log: Path) -> None:
    logger.info(
        f"Logged {status.passes:,} passes to {log}. Samples: {status.samples_received:,} received, "
        f"{status.samples_lost:,} lost. Lines or frames rejected: {status.frames_rejected:,}."
    )
