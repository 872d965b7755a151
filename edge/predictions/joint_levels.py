"""The roughness that several calibrated cars have measured in one life, as one history.

Two calibrations differ by a dB or two, and a change of cars would read as growth or as grinding. So each
car's offset is fitted beside a smooth curve through all their levels, and taken out. The offsets sum to
nothing, which leaves the history on the mean of the calibrations.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from railedge.edge.predictions.growth import HISTORY_STEPS
from railedge.edge.predictions.levels import LevelHistory
from railedge.edge.predictions.steps import SMOOTHING, StepSeries
from railedge.firmware_bridge.blocks import Array

_OFFSET_DB, _SCATTER_DB = 2.0, 1.0  # the prior spread of a car's offset, and of a step about the curve
_WIDER_DROP = 1 / 3  # of the drop that grinding makes: 2 dB
_STEPS_PER_DEGREE, _HIGHEST_DEGREE = 8, 2


class CarLevels(NamedTuple):
    history: LevelHistory
    step_s: float

    def dated(self, name: str) -> tuple[Array, list[float]]:
        """The times and the levels of its steps."""
        series = self.history.series.get(name) or StepSeries()
        return series.origin_s + np.array(series.steps) * self.step_s, series.medians


def _is_roughness(name: str) -> bool:
    return name.startswith(("rms", "depth"))


def has_dropped_across(cars: Sequence[CarLevels], levels: Mapping[str, float], share: float) -> bool:
    """Against the latest roughness of any car, by a margin that no difference of calibrations makes up."""
    latest = {}
    for name in filter(_is_roughness, levels):
        series = [car.dated(name) for car in cars]
        dated = sorted(pair for times_s, seen in series for pair in zip(times_s[-3:], seen[-3:], strict=True))
        if dated:
            latest[name] = StepSeries(medians=[level for _, level in dated])
    return LevelHistory(series=latest).has_dropped(levels, share + _WIDER_DROP)


def joint_levels(cars: Sequence[CarLevels]) -> LevelHistory:
    """In the steps of the first, which has just passed. Its CHI stays its own."""
    own = cars[0].history.series
    return LevelHistory(series=own | {name: _joined(name, cars) for name in filter(_is_roughness, own)})


def _joined(name: str, fleet: Sequence[CarLevels]) -> StepSeries:
    own = fleet[0].history.series[name]
    times_s, seen_db = zip(*(car.dated(name) for car in fleet), strict=True)
    cars = np.repeat(range(len(fleet)), [len(each) for each in seen_db])
    at = (np.concatenate(times_s) - own.origin_s) / fleet[0].step_s
    levels_db = np.concatenate(seen_db)
    steps = np.minimum(at.round(), own.steps[-1]).astype(int)
    kept = steps > own.steps[-1] - HISTORY_STEPS
    steps, into = np.unique(steps[kept], return_inverse=True)
    levels_db = levels_db[kept] - _offsets_db(at[kept], cars[kept], levels_db[kept], len(steps))
    means_db = np.bincount(into, levels_db) / np.bincount(into)
    weights = -np.diff((1 - SMOOTHING) ** (steps[-1] - steps[::-1]), append=0)  # those of StepSeries's own EWMA
    smoothed = [float(weights @ means_db[::-1])]
    return StepSeries(origin_s=own.origin_s, steps=steps.tolist(), medians=means_db.tolist(), smoothed=smoothed)


def _offsets_db(at: Array, cars: Array, levels_db: Array, step_count: int) -> Array:
    degree = min(step_count // _STEPS_PER_DEGREE + (step_count > 2), _HIGHEST_DEGREE)
    curve = np.vander((at - at.mean()) / (np.ptp(at) + 1), degree + 1)
    by_car = np.eye(cars.max() + 1)[cars]
    terms = np.hstack([curve, by_car])
    prior = np.diag([1e-9] * curve.shape[1] + [(_SCATTER_DB / _OFFSET_DB) ** 2] * by_car.shape[1])
    return np.asarray(by_car @ np.linalg.solve(terms.T @ terms + prior, terms.T @ levels_db)[curve.shape[1] :])
