"""A segment's history: each pass in time order to its result, never looking ahead."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from pydantic import BaseModel, Field

from railedge.edge import quality
from railedge.edge.config import Limits
from railedge.edge.health.chi_fit import ChiFit
from railedge.edge.predictions.facts import Mark, PassFacts
from railedge.edge.predictions.steps import StepSeries
from railedge.edge.runtimes.bundle import Manifest
from railedge.edge.stored import Record
from railedge.firmware_bridge.blocks import Array

# Corrugation is periodic. A level that rose with no peak in its spectrum is something else.
_PERIODIC_DB = 6.0


class Rules(Record):
    """What a history is derived under, apart from a bundle. A change rebuilds it."""

    calibration_id: str | None
    baseline: ChiFit | None
    limits: Limits
    step_s: float


@dataclass(frozen=True)
class Basis:
    rules: Rules
    bundle: Manifest | None = None
    forecast: Callable[[Array], Array] | None = None

    @cached_property
    def id(self) -> str:
        return f"{self.rules.id}/{self.bundle.id if self.bundle else ''}"

    @property
    def fit(self) -> ChiFit | None:
        return self.rules.baseline or (self.bundle.chi if self.bundle else None)

    @property
    def step_s(self) -> float:
        """The trend network knows only the step that it was trained on."""
        return self.bundle.trend.step_s if self.bundle and self.bundle.trend else self.rules.step_s


@dataclass
class Result:
    life: int
    reasons: list[str]
    unavailable: list[str] = field(default_factory=list)
    life_ended: bool = False
    chi_pass: float | None = None
    chi: float | None = None
    corrugated: bool | None = None
    life_left: float | None = None
    forecast: list[float] | None = None
    days_to_limit: tuple[float, float, float] | None = None  # low, median, high


class Life(BaseModel):
    """From one grinding or renewal to the next."""

    number: int = 0
    ended: bool = False
    chi: StepSeries = Field(default_factory=StepSeries)
    network_life: StepSeries = Field(default_factory=StepSeries)


class History(BaseModel):
    """All that the next pass needs of the earlier ones. Its size does not grow with their number."""

    latest_s: float = -1.0
    life: Life = Field(default_factory=Life)

    def advance(self, facts: PassFacts, marks: Sequence[Mark], basis: Basis) -> Result:
        for mark in marks:
            if self.latest_s < mark.time_s <= facts.time_s:
                self._apply(mark)
        self.latest_s = facts.time_s
        result = Result(self.life.number, list(facts.faults))
        if facts.measurement is not None:
            self._add_chi(result, facts, basis)
            self._add_limit(result, basis.rules.limits)
            self._add_life_left(result, facts, basis)
            self._add_forecast(result, basis)
        result.life_ended = self.life.ended
        return result

    def _apply(self, mark: Mark) -> None:
        if mark.kind == "failed":
            self.life.ended = True
        else:
            self.life = Life(number=self.life.number + 1)

    def _add_chi(self, result: Result, facts: PassFacts, basis: Basis) -> None:
        fit = basis.fit
        if fit is None:
            result.reasons.append(quality.NO_BASELINE)
        elif not fit.serves(facts.rig, facts.side):
            result.reasons.append(quality.OTHER_SENSORS)
        elif not fit.covers(facts.ground_speed_mps):
            result.reasons.append(quality.UNCALIBRATED_SPEED)
        elif facts.measurement is not None:
            result.chi_pass = float(fit.distance(facts.measurement.features, facts.side))
            result.chi = self.life.chi.add(facts.time_s, result.chi_pass, basis.step_s)
            is_high = min(result.chi, result.chi_pass) >= fit.threshold
            result.corrugated = is_high and facts.measurement.prominence_db >= _PERIODIC_DB

    def _add_limit(self, result: Result, limits: Limits) -> None:
        if limits.chi is None:
            result.unavailable.append(quality.NO_LIMIT)
        elif result.chi is not None and result.chi >= limits.chi:
            self.life.ended = True
            result.days_to_limit = (0.0, 0.0, 0.0)

    def _add_life_left(self, result: Result, facts: PassFacts, basis: Basis) -> None:
        bundle = basis.bundle
        if bundle is None or bundle.life is None or facts.bundle_id != bundle.id:
            result.unavailable.append(quality.NO_LIFE_MODEL)
        elif self.life.ended:
            result.life_left = 0.0
        elif facts.network_life is not None:
            result.life_left = self.life.network_life.add(facts.time_s, facts.network_life, basis.step_s)
        else:
            is_covered = bundle.chi.covers(facts.ground_speed_mps)
            result.reasons.append(quality.NETWORK_FAILED if is_covered else quality.UNTRAINED_SPEED)

    def _add_forecast(self, result: Result, basis: Basis) -> None:
        bundle = basis.bundle
        if bundle is None or bundle.trend is None or basis.forecast is None:
            result.unavailable.append(quality.NO_TREND_MODEL)
        elif basis.fit is None or basis.fit.id != bundle.chi.id:
            result.unavailable.append(quality.OTHER_CHI_FIT)
        elif result.chi is not None:
            forecast = basis.forecast(self.life.chi.window(bundle.trend.window))
            if np.isfinite(forecast).all():
                result.forecast = forecast.tolist()
            else:
                result.reasons.append(quality.NETWORK_FAILED)
