"""`run`, `record`, `locate`, `analyze` and `status`."""

import json
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from railedge.edge.commands.options import DEFAULT_LOG, BackendOption, GnssOption, LogOption, ModelsOption, StartsOption
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG, ConfigOption, UnusedConfig

if TYPE_CHECKING:
    from railedge.edge.log.runs import RunStatus


UNWELL = 3  # 1 is an error of the command itself, and 2 of its usage
Port = Annotated[str, typer.Option(help="The serial port, best as /dev/serial/by-id/...")]
StartM = Annotated[float | None, typer.Option(help="With a tachometer: where the car stands now.")]


def run(
    port: Port,
    models: ModelsOption = None,
    start_m: StartM = None,
    backend: BackendOption = "auto",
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
    run_status = run_daemon(
        installation, port, log, start_m, backend, wait_for_port=wait_for_port, trust_clock=trust_clock
    )
    _summarise(run_status, log)
    logger.info(f"Deadlines missed: {run_status.deadline_misses:,}. Passes dropped: {run_status.passes_dropped:,}.")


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
    facing: Annotated[
        Literal["up", "down"] | None, typer.Option(help="up: its front points toward higher chainage.")
    ] = None,
    log: LogOption = DEFAULT_LOG,
    config: UnusedConfig = None,
) -> None:
    """Tell the running daemon where the car is."""
    from railedge.edge.log.formats import LOG, existing_log
    from railedge.edge.log.runs import tell_daemon
    from railedge.edge.position.locator import Location

    with closing(LOG.open_as_it_is(existing_log(log))) as db:
        tell_daemon(db, Location(at_m, line, {"up": 1, "down": -1, None: None}[facing]))
    logger.info(f"The daemon has the position {at_m:g} m.")


def analyze(
    files: Annotated[
        list[Path], typer.Argument(help="CSV, xlsx, MATLAB, NumPy, Parquet, TDMS, frames, captures or bearings.")
    ],
    models: ModelsOption = None,
    time: Annotated[str | None, typer.Option(help="When an undated recording began, in ISO 8601.")] = None,
    start_m: StartsOption = None,
    gnss: GnssOption = None,
    backend: BackendOption = "auto",
    config: ConfigOption = DEFAULT_CONFIG,
    log: LogOption = DEFAULT_LOG,
) -> None:
    """Measure from recordings, just as `run` would have."""
    from railedge.edge.pipeline.files import analyze_runs
    from railedge.edge.pipeline.installation import load_installation
    from railedge.edge.pipeline.recorded_runs import open_runs
    from railedge.firmware_bridge.common.times import parse_time

    start_s = None if time is None else parse_time(time)
    installation = load_installation(config, models)
    runs = open_runs(files, installation.site.config, start_m or (), gnss or (), is_timed=time is not None)
    run_status = analyze_runs(installation, runs, log, start_s, backend)
    _summarise(run_status, log)
    if not run_status.passes:
        logger.warning("No whole pass was found. Check the config's [position], and the recording's length and time.")


def _summarise(run_status: "RunStatus", log: Path) -> None:
    logger.info(
        f"Logged {run_status.passes:,} passes to {log}. Samples: {run_status.samples_received:,} received, "
        f"{run_status.samples_lost:,} lost. Lines or frames rejected: {run_status.frames_rejected:,}."
    )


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
