"""`init`, `doctor` and `bench`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from railedge.edge.commands.options import DEFAULT_LOG, LogOption, ModelsOption
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG, ConfigOption

PortOption = Annotated[Path | None, typer.Option(readable=False, help="The sensor's serial port.")]


def init(
    service: Annotated[bool, typer.Option("--service", help="Also write a systemd unit and a udev rule.")] = False,
    port: PortOption = None,
    models: ModelsOption = None,
    user: Annotated[str | None, typer.Option(help="Who runs the service. Default: you, and never root.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier unit and rule.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
    log: LogOption = DEFAULT_LOG,
) -> None:
    """Write a commented config file, and the files that start the daemon at boot."""
    from railedge.edge.install.files import write_config, write_service

    if service and port:
        typer.echo(write_service(config, port, log, models, user, overwrite))
    elif service:
        raise RailedgeError("--service needs --port. `railedge doctor` lists the ports.")
    elif port or models or user or overwrite:
        raise RailedgeError("--port, --models, --user and --overwrite are for the service. Add --service.")
    else:
        write_config(config)


def doctor(
    port: PortOption = None,
    models: ModelsOption = None,
    speed_kmh: Annotated[float | None, typer.Option(min=1, max=720, help="The speed of measurement.")] = None,
    seconds: Annotated[float, typer.Option(min=0.5, max=120, help="How long to listen to the port.")] = 3.0,
    as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
    log: LogOption = DEFAULT_LOG,
) -> None:
    """Check the set-up, and say how to mend it. Fails only for what would stop or falsify measurement."""
    from railedge.edge.doctor.examination import Examination

    findings = []
    for check, finding in Examination(config, log, port, models, speed_kmh, seconds).findings():
        findings.append({"check": check, **asdict(finding)})
        if not as_json:
            typer.echo(finding.describe(check))
    failed = list(dict.fromkeys(each["check"] for each in findings if each["verdict"] == "failed"))
    if as_json:
        typer.echo(json.dumps({"ok": not failed, "checks": findings}, indent=1))
    if failed:
        raise RailedgeError(f"these checks failed: {', '.join(failed)}.")


def bench(
    models: ModelsOption = None,
    passes: Annotated[int, typer.Option(min=8, max=100_000, help="For each backend and precision.")] = 200,
    speed_kmh: Annotated[float | None, typer.Option(min=5, max=400, help="Default: 80, if the rate allows.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False,
    config: Annotated[Path | None, typer.Option(help="Default: railedge.toml, or else what `init` writes.")] = None,
    log: Annotated[Path, typer.Option(help="Its disk is timed. The log itself is not touched.")] = DEFAULT_LOG,
) -> None:
    """Time each stage and the whole chain on this board, and say how fast the car may run."""
    from importlib import resources

    from railedge.edge.bench.trials import describe, run_trials
    from railedge.edge.config import load_config
    from railedge.edge.runtimes.bundle import load_bundle

    if config is None and not DEFAULT_CONFIG.exists():
        logger.info(f"There is no {DEFAULT_CONFIG}, so the config that `railedge init` writes is timed.")
        config = Path(str(resources.files("railedge.edge") / "config_template.toml"))
    bundle = load_bundle(models) if models else None
    found = run_trials(load_config(config or DEFAULT_CONFIG), bundle, passes, speed_kmh, log.resolve().parent)
    typer.echo(json.dumps(found, indent=2) if as_json else describe(found))
