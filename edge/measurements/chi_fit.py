"""The frozen map from a pass's features to its distance from healthy rail.

The selected features are logged, standardised and projected on their principal components. The
distance is Mahalanobis's, with each component weighted by its share of the variance:

    d² = Σ weight_j · score_j² / healthy_variance_j

Two things differ from the paper. The weights are outside the covariance, because inside it they would cancel.
And a feature counts only when it moves in the direction of damage. A distance has no sign, so rail that is
smoother than the baseline would otherwise read as damaged.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import PositiveFloat, model_validator

from railedge.edge.measurements.features import FEATURE_NAMES, FEATURES
from railedge.edge.rig import ANY_CAR, Rig
from railedge.edge.stored import Record
from railedge.firmware_bridge.blocks import Array

# Shape and spectral features mistake impacts for damage, so a fit without screening uses only levels.
LEVEL_FEATURES = {"mean_absolute": 1, "rms": 1, "root_amplitude": 1}
ANY_SIDE = "any"
SPEED_TOLERANCE = 0.1

_EXPLAINED_VARIANCE = 0.95
_RUN_SCATTER = 0.115  # 1 dB of gain between runs, which no single baseline run can show
USUAL_THRESHOLD = 4.0
_HIGHEST_THRESHOLD = 6.0
_THRESHOLD_RISE = 3.6  # in power, on usual healthy rail
_FEATURE_SCATTER = 0.03
_IS_LOGGED = np.array([feature.is_logged for feature in FEATURES])
_LOG_GAIN = np.array([feature.gain_power if feature.is_logged else 0 for feature in FEATURES])


class ChiFit(Record):
    signal: Literal["acceleration", "roughness"]
    shortest_mm: PositiveFloat | None  # of the roughness
    rig: Rig
    speed_range_mps: tuple[float, float] | None
    features: tuple[str, ...]
    directions: tuple[int, ...]  # +1 where damage raises the feature
    centres: dict[str, tuple[float, ...]]  # healthy values, by side of the car, whose gains differ
    scales: tuple[PositiveFloat, ...]
    components: tuple[tuple[float, ...], ...]
    weights: tuple[PositiveFloat, ...]
    variances: tuple[PositiveFloat, ...]
    threshold: PositiveFloat = USUAL_THRESHOLD  # standard deviations of healthy rail
    # Of acceleration: by how much the wheel would have raised the healthy passes. None if it was left in them.
    wheel_gain: PositiveFloat | None = None

    @model_validator(mode="after")
    def _check_shapes(self) -> "ChiFit":
        by_feature = [self.directions, self.scales, *self.centres.values(), *self.components]
        if not set(self.features) <= set(FEATURE_NAMES) or {len(row) for row in by_feature} != {len(self.features)}:
            raise ValueError("the features and their values do not match")
        if not len(self.components) == len(self.weights) == len(self.variances) > 0:
            raise ValueError("the components and their weights do not match")
        return self

    @cached_property
    def columns(self) -> list[int]:
        return [FEATURE_NAMES.index(name) for name in self.features]

    @cached_property
    def _projection(self) -> Array:
        gains = np.sqrt(np.divide(self.weights, self.variances))
        return np.asarray(np.array(self.components).T * gains * np.divide(self.directions, self.scales)[:, None])

    def serves(self, rig: Rig, side: str) -> bool:
        rig = rig.portable if self.shortest_mm else rig
        same_car = self.rig.car in (rig.car, ANY_CAR)
        return same_car and self.rig.layout.id == rig.layout.id and bool({side, ANY_SIDE} & set(self.centres))

    def covers(self, speed_mps: float | None) -> bool:
        return is_within(self.speed_range_mps, speed_mps)

    def distance(self, features: Array, side: str) -> Array:
        """Along the last axis of `features`."""
        centre = self.centres.get(side) or self.centres[ANY_SIDE]
        worse = np.maximum((log_features(features)[..., self.columns] - centre) * self.directions, 0.0)
        return np.asarray(np.sqrt(np.square(worse @ self._projection).sum(axis=-1)))


def log_features(features: Array) -> Array:
    return np.where(_IS_LOGGED, np.log(np.abs(features, dtype=np.float64) + 1e-20), features)


def is_within(speed_range_mps: tuple[float, float] | None, speed_mps: float | None) -> bool:
    """With no range, any speed will do, even an unknown one."""
    if speed_range_mps is None:
        return True
    return speed_mps is not None and speed_range_mps[0] <= speed_mps <= speed_range_mps[1]


def usual_speed_range(speeds_mps: Sequence[float | None]) -> tuple[float, float] | None:
    """Acceleration follows speed, so a fit holds only around the speed that most passes share."""
    known = np.sort([speed for speed in speeds_mps if speed])
    if not len(known):
        return None
    within_tolerance = np.searchsorted(known, known * (1 + SPEED_TOLERANCE), "right") - np.arange(len(known))
    first = int(within_tolerance.argmax())
    usual = float(np.median(known[first : first + within_tolerance[first]]))
    return usual * (1 - SPEED_TOLERANCE), usual * (1 + SPEED_TOLERANCE)


def without_wheel(fit: ChiFit, gains: Sequence[float | None]) -> ChiFit:
    """Takes a fit on acceleration, and each of its passes' gains: None for a pass that still holds its wheel."""
    known = [gain for gain in gains if gain]
    if len(known) <= len(gains) / 2:
        return fit
    gain = round(float(np.median(known)), 3)
    # Rail that is much smoother than the wheel must rise further before it is felt, and so before it matters.
    rise = 1 + (_THRESHOLD_RISE - 1) * gain**2
    threshold = min(USUAL_THRESHOLD * math.log(rise, _THRESHOLD_RISE), _HIGHEST_THRESHOLD)
    return fit.changed(wheel_gain=gain, threshold=round(threshold, 2))


def fit_chi(
    healthy: Mapping[Any, Array],
    directions: dict[str, int],
    rig: Rig,
    speed_range_mps: tuple[float, float] | None,
    shortest_mm: float | None = None,
    whole_lives: Array | None = None,
) -> ChiFit:
    """`healthy` holds pass × feature by side. The components come from `whole_lives` if given."""
    columns = [FEATURE_NAMES.index(name) for name in directions]
    logged = {side: log_features(features)[:, columns] for side, features in healthy.items()}
    centres = {side: np.median(values, axis=0) for side, values in logged.items()}
    deviations = np.concatenate([values - centres[side] for side, values in logged.items()])
    # A few joints or a bad patch inside the baseline must not widen what counts as healthy.
    reach = 3 * 1.4826 * np.median(np.abs(deviations), axis=0)
    deviations = np.clip(deviations, -reach, reach)
    gain = _LOG_GAIN[columns] * _RUN_SCATTER
    scatter = np.outer(gain, gain) + _FEATURE_SCATTER**2 * np.eye(len(columns))
    healthy_covariance = deviations.T @ deviations / len(deviations) + scatter
    covariance = healthy_covariance
    if whole_lives is not None:
        covariance = np.cov(log_features(whole_lives)[:, columns], rowvar=False) + scatter
    scales = np.sqrt(np.diag(covariance))
    spreads, vectors = np.linalg.eigh(covariance / np.outer(scales, scales))
    spreads, vectors = spreads[::-1], vectors[:, ::-1]
    kept = int(np.searchsorted(np.cumsum(spreads) / spreads.sum(), _EXPLAINED_VARIANCE)) + 1
    components = vectors[:, :kept].T
    return ChiFit(
        signal="roughness" if shortest_mm else "acceleration",
        shortest_mm=shortest_mm,
        rig=rig,
        speed_range_mps=speed_range_mps,
        features=tuple(directions),
        directions=tuple(directions.values()),
        centres={side: tuple(centre) for side, centre in centres.items()},
        scales=tuple(scales),
        components=tuple(map(tuple, components)),
        weights=tuple(spreads[:kept] / spreads[:kept].sum()),
        variances=tuple(np.diag(components @ (healthy_covariance / np.outer(scales, scales)) @ components.T)),
    )
