"""A pass: one segment of one rail, crossed once."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from railedge.firmware_bridge.blocks import Array


class Segment(NamedTuple):
    line: str
    rail: str
    start_m: float
    end_m: float


@dataclass(frozen=True)
class Pass:
    segment: Segment
    side: str  # of the car; it differs from the rail when the car has been turned
    first_index: int
    direction: int  # +1 toward higher chainage, −1 toward lower, 0 at a fixed site
    speed_mps: float | None  # as the car reports it
    ground_speed_mps: float | None  # by position, which ties frequency to wavelength
    arrived_ns: int
    faults: tuple[str, ...]
    waveform: Array | None  # channel × point, m/s², in order of chainage; None with any fault
    speed_spread: float = 0.0  # from the slowest to the fastest, as a share of the mean
    form: str = ""  # of the track
    offset_ms2: float | None = None  # the mean of its vertical channels along a line: gravity, if they pass it

    def with_fault(self, fault: str) -> "Pass":
        """One that has a fault already keeps it."""
        return self if self.faults else replace(self, faults=(fault,), waveform=None)
