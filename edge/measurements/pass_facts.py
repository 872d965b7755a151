"""The facts that can be known of one pass alone. A segment's history is derived from them and from the marks."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from railedge.edge import quality
from railedge.edge.config import Config
from railedge.edge.measurements.chi_fit import ChiFit
from railedge.edge.measurements.crossing import RailSignal
from railedge.edge.measurements.features import with_gain
from railedge.edge.measurements.measure import Measurement, Shape, fuse
from railedge.edge.measurements.rail_signal import impact_mask, rail_lines
from railedge.edge.measurements.roughness.estimate import Correction, Roughness, carry_depth
from railedge.edge.measurements.roughness.response import Response, response_for
from railedge.edge.measurements.spectrum import bin_power, line_power
from railedge.edge.rig import Rig
from railedge.firmware_bridge.blocks import Array

SPOIL_THE_CHI = set(quality.DOUBTS) - {quality.CONTACT_LOSS}  # rail that throws the wheel off is corrugated for sure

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
        if doubts := [word for word in (self.roughness.doubts if self.roughness else ()) if word in SPOIL_THE_CHI]:
            return doubts[0]
        shape = self.shape(fit.shortest_mm)
        if not (shape and fit.covers(self.ground_speed_mps)):
            return quality.UNCALIBRATED_SPEED
        gain = 1.0 if fit.shortest_mm else self._wheel_gain_for(fit)
        return shape if gain == 1 else replace(shape, features=with_gain(shape.features, gain))

    def _wheel_gain_for(self, fit: ChiFit) -> float:
        """Release 0.1.0 left the wheel in, so a pass and its fit may differ in that. The fit sets the scale."""
        assert self.measurement
        if own_gain := self.measurement.wheel_gain:
            return own_gain if fit.wheel_gain is None else 1.0
        return 1 / (fit.wheel_gain or 1.0)

    def response_among(self, responses: tuple[Response, ...]) -> Response | None:
        if self.measurement is None or self.measurement.rail_spectrum is None:
            return None
        return response_for(responses, self.rig, self.load, self.form, self.side)

    def correction(self, response: Response) -> Correction:
        assert self.ground_speed_mps and self.measurement
        return Correction(
            response, self.side, self.measurement, self.rig.layout, self.ground_speed_mps, self.speed_spread
        )


def assess(measured: RailSignal, time_s: float, config: Config, responses: tuple[Response, ...]) -> PassFacts:
    rail_pass = measured.rail_pass
    facts = PassFacts(
        time_s=time_s,
        rig=config.rig,
        side=rail_pass.side,
        load=config.car.load,
        form=rail_pass.form,
        ground_speed_mps=rail_pass.ground_speed_mps,
        speed_spread=rail_pass.speed_spread,
        faults=rail_pass.faults,
        measurement=measured.measurement,
    )
    response = facts.response_among(responses)
    if response is None:
        return facts
    return replace(facts, response_id=response.id, roughness=facts.correction(response).estimate(measured.lines))


def reassess(facts: PassFacts, response: Response, waveform: Array | None) -> PassFacts:
    """A logged pass under another response. Its RMS is exact. Its depth and CHI are best with its waveform."""
    correction = facts.correction(response)
    if waveform is None:
        roughness = carry_depth(facts.roughness, correction.estimate(None))
    else:
        layout = facts.rig.layout
        signal = fuse(waveform[layout.vertical])
        spacing_m = layout.length_m / layout.points
        lines, share = rail_lines(signal, spacing_m, impact_mask(signal, spacing_m))
        bins = bin_power(line_power(lines, layout.points, share), layout.length_m, math.inf)
        roughness = correction.estimate((lines, share), bins)
    return replace(facts, response_id=response.id, roughness=roughness)
