"""`calibrate sensor` and `calibrate wheel`, which check the car's instruments."""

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


def wheel(
    file: Annotated[Path | None, typer.Argument(help="A recording of the run.")] = None,
    port: PortOption = None,
    distance_m: Annotated[float | None, typer.Option(help="From the run's start to its end.")] = None,
    gnss: Annotated[Path | None, typer.Option(help="The recording's fixes. Live, the config's port serves.")] = None,
    config: ConfigOption = DEFAULT_CONFIG,
    log: UnusedLog = None,
) -> None:
    """Find the wheel's true diameter, over a known distance or by GNSS."""
    from collections.abc import Iterator

    from railedge.edge.calibration.wheel import by_distance, by_gnss, read_roll
    from railedge.edge.commands.calibrate.live_port import live_arrivals
    from railedge.edge.pipeline.installation import load_site
    from railedge.firmware_bridge.blocks import SampleBlock
    from railedge.firmware_bridge.captures.notes import notes_of
    from railedge.firmware_bridge.gnss import Fix, read_fixes
    from railedge.firmware_bridge.recordings.recording import Recording

    require_one("a recording, or --port", file, port)
    site = load_site(config)
    has_receiver = bool(port and site.config.position.gnss_port and not distance_m)
    require_one("--distance-m, --gnss with a recording, or position.gnss_port", distance_m, file and gnss, has_receiver)
    fixes: list[tuple[float, Fix]] = []

    def live() -> Iterator[SampleBlock]:
        route = f"the {distance_m:g} m" if distance_m else "a kilometre or more under open sky"
        logger.info(f"Drive {route} without wheel slip, stop, and press Ctrl-C.")
        for arrival in live_arrivals(port or "", site.config):
            fixes.extend(fix for note in notes_of(arrival.block) for fix in note.fixes)
            yield arrival.block

    roll = read_roll(Recording(file, site.config).blocks() if file else live(), site.config)
    if file and gnss:
        recorded = read_fixes(gnss)
        start_s = next(Recording(file, site.config).blocks()).stream.start_s or recorded[0].time_s
        fixes = [((fix.time_s - start_s) * site.config.sensor.rate_hz, fix) for fix in recorded]
    found = by_distance(roll, distance_m, site.config) if distance_m else by_gnss(roll, fixes, site.config)
    change = f"{found.diameter_m / found.nominal_m - 1:+.2%} from the config's {found.nominal_m * 1000:g} mm"
    typer.echo(f"The wheel is {found.diameter_m * 1000:.1f} mm across, {change}. Good runs repeat this within 1 mm.")
    save(config, wheel=found)
