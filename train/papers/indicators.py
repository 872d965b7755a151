"""The health indicators that the trend paper compares, and the three stages that it reads from its own."""

from itertools import combinations, pairwise

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import LocallyLinearEmbedding
from sklearn.preprocessing import StandardScaler

from railedge.edge.measurements.chi_fit import ChiFit, log_features
from railedge.edge.measurements.features import FEATURE_NAMES
from railedge.edge.predictions.steps import StepSeries
from railedge.firmware_bridge.blocks import Array
from railedge.train.datasets.life import Life

_NEIGHBOURS = 10
_KNOT_PLACES = 100


def indicators(life: Life, fit: ChiFit) -> dict[str, Array]:
    """Each is smoothed alike, and runs from 0 to 1, because the score R changes with an offset."""
    selected = StandardScaler().fit_transform(log_features(life.features)[:, fit.columns])
    embedding = LocallyLinearEmbedding(n_neighbors=_NEIGHBOURS, n_components=1, eigen_solver="dense")
    raw = {
        "RMS": life.features[:, FEATURE_NAMES.index("rms")],
        "PCA": PCA(1, svd_solver="full").fit_transform(selected)[:, 0],
        "LLE": embedding.fit_transform(selected)[:, 0],
        "CHI": fit.distance(life.features, life.visits[0].side),
    }
    rising = {
        name: smoothed(values * np.sign(np.cov(values, np.arange(len(values)))[0, 1])) for name, values in raw.items()
    }
    return {name: (values - values.min()) / (np.ptp(values) or 1) for name, values in rising.items()}


def smoothed(values: Array) -> Array:
    series = StepSeries()
    return np.array([series.add(step, float(value), 1) for step, value in enumerate(values)])


def stages(chi: Array) -> list[tuple[int, int, float]]:
    """The first pass, the last pass and the rise of each of the three joined lines that fit best, with hindsight."""
    at = np.arange(len(chi))

    def fitted(knots: tuple[int, ...]) -> Array:
        basis = np.column_stack([np.ones(len(at)), *(np.maximum(at - knot, 0) for knot in (0, *knots))])
        return np.asarray(basis @ np.linalg.lstsq(basis, chi, rcond=None)[0])

    places = range(3, len(chi) - 3, -(-len(chi) // _KNOT_PLACES))
    knots = min(combinations(places, 2), key=lambda knots: float(np.square(fitted(knots) - chi).sum()))
    line, ends = fitted(knots), (0, *knots, len(chi) - 1)
    return [(a + 1 + (a > 0), b + 1, float(line[b] - line[a])) for a, b in pairwise(ends)]
