"""A car that is fully commissioned for the made-up line, so that no stage is skipped and timed as free."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from railedge.edge.bench.made_up_line import MadeUpLine
from railedge.edge.calibration.calibration_file import Calibration
from railedge.edge.config import Config, Limits
from railedge.edge.measurements.chi_fit import ANY_SIDE, LEVEL_FEATURES, fit_chi
from railedge.edge.measurements.isolation import isolate_run
from railedge.edge.measurements.pass_facts import PassFacts, assess
from railedge.edge.measurements.roughness.response import Response, SideResponse
from railedge.edge.measurements.spectrum import BANDS_MM, KNOTS_PER_DECADE
from railedge.edge.passes.cutter import PassCutter
from railedge.edge.pipeline.installation import Installation, Site
from railedge.edge.position.locator import Location
from railedge.edge.position.survey import Survey
from railedge.edge.predictions.context import Rules
from railedge.edge.runtimes.bundle import Bundle
from railedge.firmware_bridge.common.messages import RailedgeError

Model = TypeVar("Model", bound=BaseModel)

_HEADROOM = 1.3  # of the limit over the last visit's level
_ANY = 1e9


def bench_config(config: Config) -> Config:
    """There are no fixes to place the made-up line, so a tachometer or a chainage does."""
    position: dict[str, Any] = {"stations_m": (), "facing": "up", "route": None}
    if config.position.source == "gnss":
        by_chainage = {"source": "column", "column": "chainage_m", "unit": "m"}
        position |= {"source": "tacho"} if config.position.has_tacho else by_chainage
    wire = "railedge" if config.sensor.format == "witmotion" else config.sensor.format
    return _with(
        config,
        sensor=_with(
            config.sensor, format=wire, columns=() if config.position.source == "gnss" else config.sensor.columns
        ),
        position=_with(config.position, **position),
        track=_with(config.track, forms=(), min_speed_kmh=1, simulated=True),
        latency=_with(config.latency, deadline_ms=config.deadline_ms),
    )


def commission(line: MadeUpLine, bundle: Bundle | None) -> Installation:
    config = line.config
    shortest_mm = (bundle and bundle.manifest.chi.shortest_mm) or BANDS_MM[line.band][0]
    responses = () if line.is_fixed else (_response(config, shortest_mm),)
    first, last = (_measured(line, number, responses) for number in (0, line.visits))
    shortest = bundle.manifest.chi.shortest_mm if bundle else None if line.is_fixed else shortest_mm
    healthy = [shape.features for facts in first if (shape := facts.shape(shortest))]
    if not healthy or not last:
        raise RailedgeError(
            f"this car can measure nothing at {3.6 * line.speed_mps:.0f} km/h. Give a lower --speed-kmh."
        )
    rig = config.rig.portable if shortest else config.rig
    fit = fit_chi({ANY_SIDE: np.array(healthy)}, LEVEL_FEATURES, rig, None, shortest)
    band = list(BANDS_MM).index(line.band)
    if worst_um := [facts.roughness.rms_um[band] for facts in last if facts.roughness]:
        limits = Limits.model_validate({"rms_um": {line.band: _HEADROOM * float(np.nanmax(worst_um))}})
    else:
        chis = (fit.distance(shape.features, ANY_SIDE) for facts in last if (shape := facts.shape(shortest)))
        limits = Limits(chi=_HEADROOM * float(max(chis)))
    if bundle:
        life, trend = bundle.manifest.life, bundle.manifest.trend
        if life:
            model = _with(life.model, limits=limits, familiar=_with(life.model.familiar, reach=_ANY))
            life = _with(life, model=model)
        trend = trend and _with(trend, model=_with(trend.model, highest_chi=_ANY, step_s=config.step_s))
        bundle = replace(bundle, manifest=_with(bundle.manifest, chi=fit, life=life, trend=trend, domain="rail"))
    rules = Rules(calibration_id=None, baseline=fit, responses=responses, limits=limits, step_s=config.step_s)
    return Installation(Site(config, Calibration(), Survey(config)), rules, bundle)


def _response(config: Config, shortest_mm: float) -> Response:
    """A wheel that follows the rail up to 70 Hz, and is isolated above."""
    frequency_hz = 10 ** (np.arange(5 * KNOTS_PER_DECADE) / KNOTS_PER_DECADE)
    side = SideResponse(
        lowest_hz=1,
        gain_db=tuple(-40 * np.log10(np.maximum(frequency_hz / 70, 1))),
        is_flat_below=True,
        noise_ms2_per_root_hz=0,
        wheel_diameter_m=0.92,
        wheel_load_kn=50,
    )
    sides: dict[str, SideResponse] = dict.fromkeys(config.sides, side)
    return Response(rig=config.rig, load=config.car.load, form="plain", sides=sides, shortest_mm=shortest_mm)


def _measured(line: MadeUpLine, number: int, responses: tuple[Response, ...]) -> list[PassFacts]:
    block = line.visit(number)
    cutter = PassCutter(Survey(line.config), block.stream)
    cutter.locator.locate(Location(line.start_m))
    measured = isolate_run(cutter.push(block, 0), line.config)
    return [assess(each, 0.0, line.config, responses) for each in measured if each.measurement]


def _with(model: Model, /, **changes: object) -> Model:
    """Unlike `model_copy`, it carries over nothing that was cached."""
    return type(model).model_validate({name: getattr(model, name) for name in type(model).model_fields} | changes)
