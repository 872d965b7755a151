"""The facts that can be known of one pass alone. A segment's history is derived from them and from the marks."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from railedge.edge import quality
from railedge.edge.config import Config
from railedge.edge.measurements.chi_fit import ChiFit
from railedge.edge.measurements.measure import Measurement, Shape, measure
from railedge.edge.measurements.roughness.estimate import Correction, Roughness, carry_depth
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.passes.rail_pass import Pass
from railedge.edge.rig import Rig
from railedge.firmware_bridge.blocks import Array

MarkKind = Literal["ground", "renewed", "failed"]


class Mark(NamedTuple):
    time_s: float
    kind: MarkKind


@dataclass(frozen=True)
class PassFacts:
    time_s: float
    rig: Rig
    side: str
    load: str
    form: str
    ground_speed_mps: float | None
    speed_spread: float
    faults: tuple[str, ...]
    measurement: Measurement | None
    response_id: str | None = None
    roughness: Roughness | None = None  # under that response
    car_fault: str | None = None  # that the review of the car found at its time
    bundle_id: str | None = None  # the bundle that was loaded when the pass was measured
    network_life: float | None = None  # that bundle's answer for this pass alone, if it reads waveforms

    @property
    def is_comparable(self) -> bool:
        """With its segment's past, in the review of the car."""
        return not self.faults and self.measurement is not None and self.measurement.rail_spectrum is not None

    def shape(self, shortest_mm: float | None) -> Shape | None:
        """Of the roughness down to that wavelength, or of the acceleration for None."""
        if shortest_mm is None:
            return self.measurement.shape if self.measurement else None
        return self.roughness.shape if self.roughness and self.roughness.shortest_mm == shortest_mm else None

    def signature(self, shortest_mm: float | None) -> Array | None:
        source = self.roughness if shortest_mm else self.measurement
        return source.signature if source else None

    def shape_for(self, fit: ChiFit | None) -> Shape | str:
        """The signal that a fit, or a network trained beside it, may judge; or the reason why there is none."""
        if fit is None:
            return quality.NO_BASELINE
        if not fit.serves(self.rig, self.side):
            return quality.OTHER_SENSORS
        if fit.shortest_mm and self.roughness is None:
            return quality.NO_RESPONSE
        shape = self.shape(fit.shortest_mm)
        return shape if shape and fit.covers(self.ground_speed_mps) else quality.UNCALIBRATED_SPEED

    def response_among(self, responses: tuple[Response, ...]) -> Response | None:
        own = (self.rig.id, self.load, self.form)
        suited = (each for each in responses if (each.rig.id, each.load, each.form) == own and self.side in each.sides)
        return next(suited, None) if self.measurement and self.measurement.rail_spectrum is not None else None

    def correction(self, response: Response) -> Correction:
        assert self.ground_speed_mps
        side = response.sides[self.side]
        return Correction(side, response.shortest_mm, self.rig.layout, self.ground_speed_mps, self.speed_spread)


def assess(rail_pass: Pass, time_s: float, config: Config, responses: tuple[Response, ...]) -> PassFacts:
    measurement = lines = None
    if rail_pass.waveform is not None:
        measurement, lines = measure(rail_pass.waveform, config.layout, rail_pass.ground_speed_mps)
    facts = PassFacts(
        time_s=time_s,
        rig=config.rig,
        side=rail_pass.side,
        load=config.car.load,
        form=rail_pass.form,
        ground_speed_mps=rail_pass.ground_speed_mps,
        speed_spread=rail_pass.speed_spread,
        faults=rail_pass.faults,
        measurement=measurement,
    )
    response = facts.response_among(responses)
    if response is None or measurement is None:
        return facts
    return replace(facts, response_id=response.id, roughness=facts.correction(response).estimate(measurement, lines))


def reassess(facts: PassFacts, response: Response, waveform: Array | None) -> PassFacts:
    """A logged pass under another response: exactly from its waveform, or else from its spectrum."""
    assert facts.measurement
    lines = None if waveform is None else measure(waveform, facts.rig.layout, facts.ground_speed_mps)[1]
    roughness = facts.correction(response).estimate(facts.measurement, lines)
    roughness = roughness if lines else carry_depth(facts.roughness, roughness)
    return replace(facts, response_id=response.id, roughness=roughness)
