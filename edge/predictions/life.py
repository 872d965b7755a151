"""The state of one life, and the result of one pass in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from railedge.edge.measurements.roughness.estimate import Roughness
from railedge.edge.predictions.joint_levels import CarLevels, has_dropped_across
from railedge.edge.predictions.levels import Days, LevelHistory
from railedge.edge.predictions.life_memory import LifeMemory
from railedge.edge.predictions.place import Place
from railedge.edge.predictions.steps import StepSeries
from railedge.firmware_bridge.blocks import Array


@dataclass
class Result:
    reasons: list[str]
    unavailable: list[str] = field(default_factory=list)
    settled: Roughness | None = None  # only where it differs from that of the pass alone
    life: int = 0
    life_ended: bool = False
    chi_pass: float | None = None
    chi: float | None = None
    corrugated: bool | None = None
    life_left: Array | None = None  # low, expected and high
    forecast: Array | None = None  # the same, by step ahead
    curve_days: Days | None = None
    network_days: Days | None = None  # only where they are the better


class Seen(BaseModel):
    """What one car has seen of a life. It is on that car's scales, and no other car adds to it."""

    step_s: float = 0.0
    is_without_wheel: bool = False  # False while its levels are those of release 0.1.0, which left the wheel in
    place: Place = Field(default_factory=Place)
    chi: StepSeries = Field(default_factory=StepSeries)
    levels: LevelHistory = Field(default_factory=LevelHistory)
    memory: LifeMemory = Field(default_factory=LifeMemory)
    network_life: StepSeries = Field(default_factory=lambda: StepSeries(smoothed_kept=2))


class Life(Seen):
    """From one grinding or renewal to the next, as the car of its latest pass has seen it."""

    number: int = 0
    start_s: float | None = None  # known only from a mark
    has_failed: bool = False
    car: str = ""  # only an office names it
    others: dict[str, Seen] = Field(default_factory=dict)

    def turn_to(self, car: str) -> None:
        if car == self.car:
            return
        if self.levels.series:
            self.others[self.car] = Seen(**{name: getattr(self, name) for name in Seen.model_fields})
        self.car = car
        for name, value in self.others.pop(car, None) or Seen():
            setattr(self, name, value)

    @property
    def levels_by_car(self) -> list[CarLevels]:
        return [CarLevels(seen.levels, seen.step_s) for seen in (self, *self.others.values())]

    def has_dropped(self, levels: Mapping[str, float], share: float = 1.0) -> bool:
        if self.levels.has_dropped(levels, share):
            return True
        return bool(self.others) and has_dropped_across(self.levels_by_car, levels, share)
