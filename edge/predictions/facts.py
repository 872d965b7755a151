"""The stored facts that a segment's history is derived from."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from railedge.edge.health.chi_fit import Rig
from railedge.edge.measurements.measure import Measurement

MarkKind = Literal["ground", "renewed", "failed"]


class Mark(NamedTuple):
    time_s: float
    kind: MarkKind


@dataclass(frozen=True)
class PassFacts:
    time_s: float
    rig: Rig
    side: str
    ground_speed_mps: float | None
    faults: tuple[str, ...]
    measurement: Measurement | None
    bundle_id: str | None = None  # the bundle that was loaded when the pass was measured
    network_life: float | None = None  # that bundle's answer for this pass alone
