"""A segment's history: each pass in time order to its result, never looking ahead."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic import BaseModel, Field

from railedge.edge import quality
from railedge.edge.measurements.chi_fit import USUAL_THRESHOLD
from railedge.edge.measurements.measure import Shape
from railedge.edge.measurements.pass_facts import Mark, PassFacts
from railedge.edge.predictions.context import DerivationContext
from railedge.edge.predictions.joint_levels import joint_levels
from railedge.edge.predictions.learned import add_forecast, add_life_left
from railedge.edge.predictions.levels import pass_levels
from railedge.edge.predictions.life import Life, Result

# Corrugation is periodic. A level that rose with no peak in its spectrum is something else.
_PERIODIC_DB = 6.0


class History(BaseModel):
    """All that the next pass needs of the earlier ones. Its size does not grow with their number."""

    latest_s: float = -1.0
    lives_begun: int = 0
    life: Life = Field(default_factory=Life)
    before_drop: Life | None = None  # kept until a second pass confirms that the rail was ground

    def advance(
        self, facts: PassFacts, marks: Sequence[Mark], context: DerivationContext, *, predict: bool = True
    ) -> Result:
        """Without `predict` the state moves on just the same, and the costly part of the result is left out."""
        for mark in marks:
            if self.latest_s < mark.time_s <= facts.time_s:
                self._apply(mark)
        self.latest_s = facts.time_s
        for life in filter(None, (self.life, self.before_drop)):
            life.turn_to(context.car)
        result = Result(list(filter(None, [*facts.faults, facts.car_fault])))
        if not result.reasons:
            self._add_measured(result, facts, context, predict)
        result.life = self.life.number
        result.life_ended = result.life_ended or self.life.has_failed
        return result

    def _apply(self, mark: Mark) -> None:
        if mark.kind == "failed":
            self.life.has_failed = True
        else:
            self._begin_life(mark.time_s, before_drop=None)

    def _begin_life(self, start_s: float | None, before_drop: Life | None) -> None:
        self.lives_begun += 1
        self.life = Life(
            number=self.lives_begun, start_s=start_s, car=self.life.car, is_without_wheel=self.life.is_without_wheel
        )
        self.before_drop = before_drop

    def _add_measured(self, result: Result, facts: PassFacts, context: DerivationContext, predict: bool) -> None:
        if facts.roughness is None:
            causes = result.reasons if context.rules.responses else result.unavailable
            causes.append(quality.NO_RESPONSE)
        elif (settled := self.life.place.settle(facts)) is not facts.roughness:
            result.settled = settled
            facts = replace(facts, roughness=settled)
        doubts = facts.roughness.doubts if facts.roughness else ()
        result.reasons += doubts
        fit = context.fit
        shape = facts.shape_for(fit)
        if isinstance(shape, str):
            result.reasons.append(shape)
        elif fit:
            result.chi_pass = float(fit.distance(shape.features, facts.side))
        levels = pass_levels(result.chi_pass, facts.roughness, context.limits_db)
        if levels and facts.rig.layout.spacing_mm:  # no one grinds a test rig unrecorded
            levels = self._in_one_method(levels, facts, is_doubted=bool(doubts))
            if not doubts:
                self._notice_grinding(levels)
        if fit and result.chi_pass is not None and isinstance(shape, Shape):
            result.chi = self.life.chi.add(facts.time_s, result.chi_pass, context.step_s)
            is_high = result.chi_pass >= fit.threshold and result.chi >= min(fit.threshold, USUAL_THRESHOLD)
            result.corrugated = is_high and shape.prominence_db >= _PERIODIC_DB
        self._add_days(result, facts.time_s, levels, context, predict)
        add_life_left(result, self.life, facts, context, predict=predict)
        if predict:
            add_forecast(result, self.life, context)

    def _in_one_method(self, levels: dict[str, float], facts: PassFacts, *, is_doubted: bool) -> dict[str, float]:
        """Release 0.1.0 left the wheel and the other rail in. A doubted level cannot show by how much."""
        history = self.life.levels
        is_without_wheel = bool(facts.measurement and facts.measurement.isolated)
        if is_without_wheel != self.life.is_without_wheel:
            history.change_method()
        self.life.is_without_wheel = is_without_wheel
        if not is_doubted:
            history.meet(levels)
        return {name: level for name, level in levels.items() if name not in history.unmet}

    def _notice_grinding(self, levels: Mapping[str, float]) -> None:
        if self.before_drop is not None:
            if not self.before_drop.has_dropped(levels, share=0.5):
                self.life = self.before_drop
            self.before_drop = None
        elif self.life.has_dropped(levels):
            self._begin_life(None, before_drop=self.life)

    def _add_days(
        self, result: Result, time_s: float, levels: Mapping[str, float], context: DerivationContext, predict: bool
    ) -> None:
        self.life.step_s = context.step_s
        history = self.life.levels
        history.add(time_s, levels, context.limits_db, context.step_s)
        if self.life.others and context.limits_db and (predict or context.bundle):  # a life's end stops its memory
            history = joint_levels(self.life.levels_by_car)
        if not context.limits_db:
            result.unavailable.append(quality.NO_LIMIT)
        elif not context.limits_db.keys() & levels.keys():
            result.unavailable.append(quality.LIMIT_UNMEASURED)
        elif history.is_over(context.limits_db):
            result.life_ended = True
            result.curve_days = (0.0, 0.0, 0.0)
        elif predict:
            result.curve_days = history.days_to_limit(time_s, context.limits_db, context.step_s)
            if result.curve_days is None:
                result.unavailable.append(quality.NO_GROWTH)
