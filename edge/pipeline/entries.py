"""What the pipeline hands to the log. Passes are measured first, so an entry is plain data that can wait."""

import math
import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from railedge.edge.log.acquisitions import Origin
from railedge.edge.log.runs import Timing
from railedge.edge.measurements.crossing import RailSignal
from railedge.edge.measurements.pass_facts import PassFacts, assess
from railedge.edge.measurements.wheel.condition import WheelState
from railedge.edge.passes.rail_pass import Pass
from railedge.edge.pipeline.installation import Installation

if TYPE_CHECKING:
    from railedge.edge.runtimes.networks import Networks


class Stopwatch:
    def __init__(self) -> None:
        self.now_ns = time.monotonic_ns()

    def lap_ms(self) -> float:
        before_ns = self.now_ns
        self.now_ns = time.monotonic_ns()
        return (self.now_ns - before_ns) / 1e6


@dataclass(frozen=True)
class MeasuredPass:
    rail_pass: Pass
    facts: PassFacts  # its time counts from the start of its stream, whose date may yet change
    timing: Timing
    wheel: WheelState | None
    is_revision: bool  # of a live pass that was stored already


@dataclass(frozen=True)
class PassBatch:
    origin: Origin
    passes: list[MeasuredPass]


@dataclass(frozen=True)
class Event:
    time_s: float
    kind: str
    message: str


@dataclass(frozen=True)
class WrongRate:
    """What a stream measured from this sample on is void."""

    origin: Origin
    from_sample: int


Entry = PassBatch | Event | WrongRate | Origin  # an origin alone dates its stream better


def measure_pass(
    measured: RailSignal, elapsed_s: float, timing: Timing, installation: Installation, networks: "Networks | None"
) -> MeasuredPass:
    """`timing` has the stages before this one."""
    watch = Stopwatch()
    rail_pass = measured.rail_pass
    facts = assess(measured, elapsed_s, installation.site.config, installation.rules.responses)
    measure_ms = timing.measure_ms + watch.lap_ms()
    if networks:
        life_left = _life_from_waveform(rail_pass, facts, installation, networks)
        facts = replace(facts, bundle_id=networks.bundle.manifest.id, network_life=life_left)
    timing = replace(timing, measure_ms=measure_ms, life_ms=watch.lap_ms())
    return MeasuredPass(rail_pass, facts, timing, measured.wheel, measured.is_revision)


def _life_from_waveform(
    rail_pass: Pass, facts: PassFacts, installation: Installation, networks: "Networks"
) -> float | None:
    manifest = networks.bundle.manifest
    waveform = rail_pass.waveform
    if not manifest.reads_waveforms or waveform is None or isinstance(facts.shape_for(manifest.chi), str):
        return None
    if manifest.chi.shortest_mm and (response := facts.response_among(installation.rules.responses)):
        waveform = facts.correction(response).channels(waveform)
    life_left = float(networks.run("life", waveform)[0])
    return life_left if math.isfinite(life_left) else None
