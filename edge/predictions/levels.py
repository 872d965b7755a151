"""The levels that limits are set on, all in decibels, and what their histories say."""

import math
from collections.abc import Mapping
from statistics import median_low

import numpy as np
from pydantic import BaseModel, Field

from railedge.edge.config import DAY_S, Limits
from railedge.edge.measurements.medians import median_of_three
from railedge.edge.measurements.roughness.estimate import Roughness
from railedge.edge.measurements.spectrum import BANDS_MM
from railedge.edge.predictions.growth import HISTORY_STEPS, steps_to_limit
from railedge.edge.predictions.steps import StepSeries
from railedge.firmware_bridge.blocks import Array

_CHI = "chi"
_DB_PER_CHI = 1.2  # the CHI is a logarithm already, in units of healthy rail's scatter
_CALIBRATION_DB = 0.4
_GRINDING_SHOWS_IN = (_CHI, "rms 30-100", "rms 100-300")
_GRINDING_DROP_DB = 6.0
_OTHER_METHOD_DB = 3.0
_STEADYING = ("rms 30-100", "rms 100-300", "rms 300-1000")
_FEWEST_TO_STEADY = 8
_OUTLIER_DB = 4.0
_DRIFT_SIGMAS, _DRIFT_SHARE = 2.5, 0.35

Days = tuple[float, float, float]  # low, median, high


def limit_levels(limits: Limits) -> dict[str, float]:
    levels = {_CHI: limits.chi * _DB_PER_CHI} if limits.chi else {}
    for kind, by_band in (("rms", limits.rms_um), ("depth", limits.depth_um)):
        levels |= {f"{kind} {band}": 20 * math.log10(um) for band, um in by_band.items()}
    return levels


def pass_levels(chi: float | None, roughness: Roughness | None, limits: Mapping[str, float]) -> dict[str, float]:
    levels = {} if chi is None else {_CHI: chi * _DB_PER_CHI}
    for kind, values in (("rms", roughness.rms_um), ("depth", roughness.depth_um)) if roughness else ():
        levels |= {f"{kind} {band}": 20 * math.log10(um) for band, um in zip(BANDS_MM, values, strict=True) if um > 0}
    wanted = {*limits, *_GRINDING_SHOWS_IN, *(_STEADYING if limits else ())}
    return {name: round(level, 3) for name, level in levels.items() if name in wanted}


class LevelHistory(BaseModel):
    series: dict[str, StepSeries] = Field(default_factory=dict)
    # The series that were measured in an earlier way, and that `meet` has not yet moved to the new one.
    unmet: list[str] = Field(default_factory=list)

    def has_dropped(self, levels: Mapping[str, float], share: float = 1.0) -> bool:
        """Whether a level lies as far below its past as grinding would put it. One high pass is no such past."""
        return any(
            median_low(self.series[name].medians[-3:]) - levels[name] >= share * _GRINDING_DROP_DB
            for name in _GRINDING_SHOWS_IN
            if name in levels and name in self.series
        )

    def change_method(self) -> None:
        """Later levels are measured in another way. Each past is held against nothing until `meet` has moved it."""
        self.unmet = sorted(self.series)

    def meet(self, levels: Mapping[str, float]) -> None:
        """Moves each such past to its first new level, if they differ by more than passes do."""
        for name in levels.keys() & self.unmet:
            self.unmet.remove(name)
            series = self.series[name]
            if abs(step_db := levels[name] - series.medians[-1]) > _OTHER_METHOD_DB:
                series.shift(step_db)

    def add(self, time_s: float, levels: Mapping[str, float], limits: Mapping[str, float], step_s: float) -> None:
        for name, level in levels.items():
            if name not in self.series:
                self.series[name] = StepSeries(medians_kept=HISTORY_STEPS if limits else 3, smoothed_kept=2)
            self.series[name].add(time_s, level, step_s)

    def is_over(self, limits: Mapping[str, float]) -> bool:
        """By the latest step, or by the smoothed level, so that one low pass does not undo it."""
        limited = ((self.series[name], limit) for name, limit in limits.items() if name in self.series)
        return any(max(series.medians[-1], series.smoothed[-1]) >= limit for series, limit in limited)

    def days_to_limit(self, time_s: float, limits: Mapping[str, float], step_s: float) -> Days | None:
        """To the first limit that will be reached. None where no level is shown to grow."""
        dates = []
        used = self.series.keys() & {*limits, *_STEADYING}
        cleaned_db = {name: _without_outliers(self.series[name].medians) for name in used}
        for name in limits.keys() & self.series.keys():
            series = self.series[name]
            levels_db, shared_db = self._steadied(name, cleaned_db)
            bias_db = math.hypot(shared_db, 0.0 if name == _CHI else _CALIBRATION_DB)
            # A test rig's steps of seconds say nothing of weeks, so it is timed by them alone.
            week = 7 * DAY_S / step_s if step_s >= 3600 else 1.0
            steps = steps_to_limit(series.steps, levels_db, limits[name], bias_db, week)
            if steps is not None:
                dates.append(np.maximum(series.origin_s + (series.steps[-1] + steps) * step_s - time_s, 0) / DAY_S)
        if not dates:
            return None
        low, median, high = np.min(dates, axis=0).tolist()
        return low, median, high

    def _steadied(self, name: str, cleaned_db: Mapping[str, Array]) -> tuple[Array, float]:
        """A level less the scatter that it shares with the steadiest other band, and the error left in its mean.

        Load and temperature move every band of a run alike. How far they do is learned from the bends of
        the two histories, in which growth plays next to no part.
        """
        own = self.series[name]
        band = name.partition(" ")[2]
        levels_db = cleaned_db[name]
        count = len(own.medians)
        others = (other for other in _STEADYING if band and other != f"rms {band}" and other in self.series)
        alike = [other for other in others if self.series[other].has_steps_of(own)]
        if not alike or count < _FEWEST_TO_STEADY:
            return levels_db, 0.0
        steadiest_db = min((cleaned_db[other] for other in alike), key=_deviation)
        # If that band may be growing too, taking it out would take out the growth.
        at = np.array(own.steps) - sum(own.steps) / len(own.steps)
        drift, growth = (at @ each / (at @ at) for each in (steadiest_db, levels_db))
        drift_error = _deviation(steadiest_db - drift * at) * math.sqrt(count / (count - 2) / (at @ at))
        if abs(drift) > min(_DRIFT_SIGMAS * drift_error, _DRIFT_SHARE * abs(growth)):
            return levels_db, 0.0
        bends, own_bends = (each[2:] - 2 * each[1:-1] + each[:-2] for each in (steadiest_db, levels_db))
        share = min(1.0, max(0.0, own_bends @ bends / (bends @ bends + 1e-9) * count / (count + 2)))
        shared_db = share * (steadiest_db - steadiest_db.sum() / count)
        return levels_db - shared_db, _deviation(shared_db) / math.sqrt(count)


def _deviation(values: Array) -> float:
    centred = values - values.sum() / len(values)
    return math.sqrt(centred @ centred / len(values))


def _without_outliers(medians: list[float]) -> Array:
    """A step far from both of its neighbours takes the nearer one's level. The latest has only one, and stays."""
    levels_db = np.array(medians)
    between_db = median_of_three(levels_db[:-2], levels_db[1:-1], levels_db[2:])
    levels_db[1:-1] = np.where(np.abs(levels_db[1:-1] - between_db) > _OUTLIER_DB, between_db, levels_db[1:-1])
    return levels_db
