"""The state of one life, and the result of one pass in it."""

from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from railedge.edge.predictions.levels import Days, LevelHistory
from railedge.edge.predictions.life_memory import LifeMemory
from railedge.edge.predictions.steps import StepSeries
from railedge.firmware_bridge.blocks import Array


@dataclass
class Result:
    reasons: list[str]
    unavailable: list[str] = field(default_factory=list)
    life: int = 0
    life_ended: bool = False
    chi_pass: float | None = None
    chi: float | None = None
    corrugated: bool | None = None
    life_left: Array | None = None  # low, expected and high
    forecast: Array | None = None  # the same, by step ahead
    curve_days: Days | None = None
    network_days: Days | None = None  # only where they are the better


class Life(BaseModel):
    """From one grinding or renewal to the next."""

    number: int = 0
    start_s: float | None = None  # known only from a mark
    has_failed: bool = False
    chi: StepSeries = Field(default_factory=StepSeries)
    levels: LevelHistory = Field(default_factory=LevelHistory)
    memory: LifeMemory = Field(default_factory=LifeMemory)
    network_life: StepSeries = Field(default_factory=lambda: StepSeries(smoothed_kept=2))
