"""`simulate`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer

from railedge.firmware_bridge.common.messages import RailedgeError, logger, progress
from railedge.firmware_bridge.wire import WireFormat
from railedge.train.simulation import DamageKind, FormName, Growth, WheelFault

_Source = Literal["column", "tacho", "gnss"]
_Physics = Literal["quick", "full"]
_WELDS_EVERY_M = 25.0
_UNEVEN_DB = 1.5
_SUPPORT_VARIATION = 0.2
_DEFAULT_OUT = Path("simulated")


def simulate(
    out: Annotated[Path, typer.Option(help="A new folder, for the config, the runs and the truth.")] = _DEFAULT_OUT,
    length_m: Annotated[float, typer.Option(min=50, max=20_000, help="Of the line.")] = 1000,
    healthy_m: Annotated[float, typer.Option(min=0, help="The line's start has no damage this far.")] = 250,
    runs: Annotated[int, typer.Option(min=1, max=1000, help="How many times it is driven.")] = 12,
    every_days: Annotated[float, typer.Option(min=0.01, max=365, help="Between runs.")] = 7,
    start: Annotated[str, typer.Option(help="The first run's time, in ISO 8601.")] = "2026-01-05",
    speed_kmh: Annotated[
        list[float] | None, typer.Option(min=15, max=200, help="Repeat it to vary. Default: 60.")
    ] = None,
    condition: Annotated[int | None, typer.Option(min=1, max=4, help="Slow or fast, each empty or laden.")] = None,
    damage: Annotated[DamageKind, typer.Option(help="What the rail suffers from.")] = "corrugation",
    growth: Annotated[Growth, typer.Option(help="How it grows.")] = "s_curve",
    grind_day: Annotated[list[float] | None, typer.Option(help="The whole line is ground on this day.")] = None,
    scatter_db: Annotated[float, typer.Option(min=0, max=6, help="Between runs.")] = 1.0,
    position: Annotated[_Source, typer.Option(help="How the car knows where it is.")] = "column",
    rate_hz: Annotated[float, typer.Option(min=100, max=26_000, help="The sample rate.")] = 2000,
    wire: Annotated[WireFormat, typer.Option("--format", help="Of the recordings.")] = "railedge",
    seed: Annotated[int, typer.Option(min=0, help="Chooses the track.")] = 0,
    car: Annotated[int, typer.Option(min=0, help="Chooses the car.")] = 0,
    physics: Annotated[_Physics | None, typer.Option(help="Default: quick, unless an option needs the full.")] = None,
    wheel: Annotated[WheelFault, typer.Option(help="What the left wheel gains after the calibration.")] = "none",
    squats: Annotated[int, typer.Option(min=0, max=1000, help="On each rail.")] = 0,
    form: Annotated[FormName | None, typer.Option(help="Full physics: of the track. Default: ballast.")] = None,
    other_form: Annotated[FormName | None, typer.Option(help="Full physics: of the line's last third.")] = None,
    winter_pads: Annotated[float, typer.Option(min=1, max=3, help="Full physics: how much stiffer in January.")] = 1,
    gear_kn: Annotated[float, typer.Option(min=0, max=20, help="Full physics: the gear mesh's force.")] = 0,
    live: Annotated[bool, typer.Option("--live", help="Serve the last run on a port, which it prints.")] = False,
    config: Annotated[Path | None, typer.Option(help="Take the sensors, position and format from this config.")] = None,
) -> None:
    """Simulate a car on a wearing line, with the true roughness beside its recordings."""
    from dataclasses import replace
    from datetime import datetime, timezone

    from railedge.edge.config import load_config
    from railedge.firmware_bridge.common.times import parse_time
    from railedge.firmware_bridge.link.pseudo_terminal import serve
    from railedge.train.simulation.campaign import Campaign, write_config
    from railedge.train.simulation.car import CONDITIONS, Car
    from railedge.train.simulation.ride import Ride
    from railedge.train.simulation.track import Grinding, Track, scatter_patches
    from railedge.train.simulation.tread import FAULTS, Tread

    needs_full = bool(form or other_form or winter_pads > 1 or gear_kn)
    if needs_full and physics == "quick":
        raise RailedgeError("--form, --other-form, --winter-pads and --gear-kn need --physics full.")
    is_full = needs_full or physics == "full"
    if is_full and not find_spec("numba"):
        raise RailedgeError("the full physics needs Numba. Install it with: pip install 'railedge[simulate]'")
    began_s = parse_time(start)
    given = load_config(config) if config else None
    if given and given.position.source == "fixed":
        raise RailedgeError("the simulator drives along a line, and this config is of a fixed site.")
    if wire == "witmotion" and not given:
        raise RailedgeError("WitMotion frames carry no position. Use --format csv or railedge.")
    if out.exists() and any(out.iterdir()):
        raise RailedgeError(f"{out} holds other files. Give a new or empty folder with --out.")
    out.mkdir(parents=True, exist_ok=True)
    usual_kmh, load_kn = CONDITIONS.get(condition or 0, (60.0, given.car.wheel_load_kn if given else 50.0))
    vehicle = replace(Car.random(car), load_kn=load_kn)
    if given and given.position.wheel_diameter_m:
        vehicle = replace(vehicle, wheel_diameter_m=given.position.wheel_diameter_m)
    settings = given or load_config(write_config(out, vehicle.wheel_diameter_m, position, wire, rate_hz, load_kn))
    patches = scatter_patches(length_m, seed, damage, growth, healthy_m)
    grindings = [Grinding(day, 0, length_m) for day in grind_day or ()]
    if is_full:
        from railedge.train.simulation.dynamics.ride import DynamicRide, Gear
        from railedge.train.simulation.dynamics.supports import Section, Supports

        track = Track(length_m, seed, patches, grindings, _WELDS_EVERY_M, squats=squats, uneven_db=_UNEVEN_DB)
        sections = [Section(other_form, 2 / 3 * length_m, 2 * length_m)] if other_form else []
        first_day = datetime.fromtimestamp(began_s, timezone.utc).timetuple().tm_yday
        supports = Supports(seed, form or "ballast", sections, _SUPPORT_VARIATION, 1, winter_pads, first_day)
        ride: Ride = DynamicRide(track, vehicle, settings, scatter_db, supports, Gear(1000 * gear_kn))
    else:
        ride = Ride(Track(length_m, seed, patches, grindings, squats=squats), vehicle, settings, scatter_db)
    calibration = Campaign(ride, out, began_s, seed)
    campaign = replace(calibration, ride=replace(ride, car=replace(vehicle, treads=(FAULTS[wheel], Tread()))))
    days = [number * every_days for number in range(runs)]
    speeds_kmh = speed_kmh or [usual_kmh]
    if live:
        blocks = campaign.ride.blocks(campaign.trip(length_m, speeds_kmh[0]), days[-1], seed)
        serve(blocks, settings, settings.sensor.format, speedup=1.0)
        return
    for path in calibration.write_calibration_runs():
        logger.info(f"Wrote {path}")
    with progress("Simulating the runs") as show:
        for count, path in enumerate(campaign.write_runs(days, speeds_kmh), 1):
            logger.info(f"Wrote {path}")
            show(count / runs)
    logger.info(f"Wrote {campaign.write_truth(days)}. All of this is simulated.")
