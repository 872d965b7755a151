"""`calibrate sensor`."""

from pathlib import Path
from typing import Annotated

import typer

from railedge.edge.commands.calibrate.options import PortOption, UnusedLog, require_one, save
from railedge.firmware_bridge.common.messages import logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG, ConfigOption


def sensor(
    file: Annotated[Path | None, typer.Argument(help="A recording of the car at rest.")] = None,
    port: PortOption = None,
    seconds: Annotated[float, typer.Option(min=2, max=120, help="How long to measure.")] = 10.0,
    config: ConfigOption = DEFAULT_CONFIG,
    log: UnusedLog = None,
) -> None:
    """Check each accelerometer with the car at rest: offset, noise, gravity and the true rate."""
    from railedge.edge.calibration import sensor as at_rest
    from railedge.edge.commands.calibrate.live_port import live_arrivals
    from railedge.edge.config import load_config
    from railedge.firmware_bridge.recordings.recording import Recording
    from railedge.firmware_bridge.settings import STANDARD_GRAVITY

    require_one("a recording, or --port", file, port)
    settings = load_config(config)
    if file:
        found = at_rest.check_at_rest(
            ((block, None) for block in Recording(file, settings).blocks()), settings, seconds
        )
    else:
        logger.info(f"Keep the car still for {seconds:g} s, with its machinery off.")
        arrivals = live_arrivals(port or "", settings)
        found = at_rest.check_at_rest(((each.block, each.arrived_ns) for each in arrivals), settings, seconds)
    for channel in found.channels:
        in_g = channel.offset_ms2 / STANDARD_GRAVITY
        gravity = (
            f"gravity reads {in_g:.3f} g" if at_rest.sees_gravity(channel.offset_ms2) else "it does not see gravity"
        )
        noise = f"{channel.noise_ms2_per_root_hz / STANDARD_GRAVITY * 1e6:.0f} µg/√Hz"
        typer.echo(f"{channel.column}: offset {channel.offset_ms2:.3f} m/s², noise {noise}, {gravity}.")
    rate = (
        f"{found.measured_rate_hz:.1f} Hz" if found.measured_rate_hz else "not measured, which takes 5 s on a live port"
    )
    typer.echo(f"True rate: {rate}.\nGood is under 500 µg/√Hz, gravity within 5% of 1 g, and the rate within 0.5%.")
    save(config, sensor=found)
