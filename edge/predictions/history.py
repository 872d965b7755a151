"""A segment's history: each pass in time order to its result, never looking ahead."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel, Field

from railedge.edge import quality
from railedge.edge.health.chi_fit import ChiFit
from railedge.edge.measurements.measure import Shape
from railedge.edge.predictions.basis import Basis
from railedge.edge.predictions.facts import Mark, PassFacts
from railedge.edge.predictions.levels import Days, LevelHistory, pass_levels
from railedge.edge.predictions.steps import StepSeries

# Corrugation is periodic. A level that rose with no peak in its spectrum is something else.
_PERIODIC_DB = 6.0


@dataclass
class Result:
    reasons: list[str]
    unavailable: list[str] = field(default_factory=list)
    life: int = 0
    life_ended: bool = False
    chi_pass: float | None = None
    chi: float | None = None
    corrugated: bool | None = None
    life_left: float | None = None
    forecast: list[float] | None = None
    days_to_limit: Days | None = None


class Life(BaseModel):
    """From one grinding or renewal to the next."""

    number: int = 0
    has_failed: bool = False
    chi: StepSeries = Field(default_factory=StepSeries)
    network_life: StepSeries = Field(default_factory=lambda: StepSeries(smoothed_kept=2))
    levels: LevelHistory = Field(default_factory=LevelHistory)


class History(BaseModel):
    """All that the next pass needs of the earlier ones. Its size does not grow with their number."""

    latest_s: float = -1.0
    lives_begun: int = 0
    life: Life = Field(default_factory=Life)
    before_drop: Life | None = None  # kept until a second pass confirms that the rail was ground

    def advance(self, facts: PassFacts, marks: Sequence[Mark], basis: Basis) -> Result:
        for mark in marks:
            if self.latest_s < mark.time_s <= facts.time_s:
                self._apply(mark)
        self.latest_s = facts.time_s
        result = Result([*facts.faults, *[quality.CAR_CHANGED] * facts.car_changed])
        if not result.reasons:
            self._add_measured(result, facts, basis)
        result.life, result.life_ended = self.life.number, result.life_ended or self.life.has_failed
        return result

    def _apply(self, mark: Mark) -> None:
        if mark.kind == "failed":
            self.life.has_failed = True
        else:
            self._begin_life(before_drop=None)

    def _begin_life(self, before_drop: Life | None) -> None:
        self.lives_begun += 1
        self.life, self.before_drop = Life(number=self.lives_begun), before_drop

    def _add_measured(self, result: Result, facts: PassFacts, basis: Basis) -> None:
        if facts.roughness is None:
            (result.reasons if basis.rules.responses else result.unavailable).append(quality.NO_RESPONSE)
        fit = basis.fit
        shape = shape_for(fit, facts)
        if isinstance(shape, str):
            result.reasons.append(shape)
        elif fit:
            result.chi_pass = float(fit.distance(shape.features, facts.side))
        levels = pass_levels(result.chi_pass, facts.roughness, basis.limits_db)
        if levels and facts.rig.layout.spacing_mm:  # no one grinds a test rig unrecorded
            self._notice_grinding(levels)
        if fit and result.chi_pass is not None and isinstance(shape, Shape):
            result.chi = self.life.chi.add(facts.time_s, result.chi_pass, basis.step_s)
            result.corrugated = (
                min(result.chi, result.chi_pass) >= fit.threshold and shape.prominence_db >= _PERIODIC_DB
            )
        self._add_days(result, facts.time_s, levels, basis)
        self._add_life_left(result, facts, basis)
        self._add_forecast(result, basis)

    def _notice_grinding(self, levels: Mapping[str, float]) -> None:
        if self.before_drop is not None:
            if not self.before_drop.levels.has_dropped(levels, share=0.5):
                self.life = self.before_drop
            self.before_drop = None
        elif self.life.levels.has_dropped(levels):
            self._begin_life(before_drop=self.life)

    def _add_days(self, result: Result, time_s: float, levels: Mapping[str, float], basis: Basis) -> None:
        history = self.life.levels
        history.add(time_s, levels, basis.limits_db, basis.step_s)
        if not basis.limits_db:
            result.unavailable.append(quality.NO_LIMIT)
        elif not basis.limits_db.keys() & levels.keys():
            result.unavailable.append(quality.LIMIT_UNMEASURED)
        elif history.is_over(basis.limits_db):
            result.life_ended, result.days_to_limit = True, (0.0, 0.0, 0.0)
        else:
            result.days_to_limit = history.days_to_limit(time_s, basis.limits_db, basis.step_s)
            result.unavailable += [quality.NO_GROWTH] * (result.days_to_limit is None)

    def _add_life_left(self, result: Result, facts: PassFacts, basis: Basis) -> None:
        bundle = basis.bundle
        if bundle is None or bundle.life is None or facts.bundle_id != bundle.id:
            result.unavailable.append(quality.NO_LIFE_MODEL)
        elif result.life_ended or self.life.has_failed:
            result.life_left = 0.0
        elif facts.network_life is not None:
            result.life_left = self.life.network_life.add(facts.time_s, facts.network_life, basis.step_s)
        else:
            shape = shape_for(bundle.chi, facts)
            result.reasons.append(shape if isinstance(shape, str) else quality.NETWORK_FAILED)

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


def shape_for(fit: ChiFit | None, facts: PassFacts) -> Shape | str:
    """The signal that a fit, or a network trained beside it, may judge; or the reason why there is none."""
    if fit is None:
        return quality.NO_BASELINE
    if not fit.serves(facts.rig, facts.side):
        return quality.OTHER_SENSORS
    if fit.shortest_mm and facts.roughness is None:
        return quality.NO_RESPONSE
    shape = facts.shape(fit.shortest_mm)
    return shape if shape and fit.covers(facts.ground_speed_mps) else quality.UNCALIBRATED_SPEED
