"""The corrugation paper's scores of how well a series follows a life."""

import numpy as np
from scipy import ndimage, stats

from railedge.edge.measurements.features import FEATURE_NAMES
from railedge.edge.stored import Record
from railedge.firmware_bridge.blocks import Array

_FEWEST_FEATURES = 3
_TREND_PASSES = 5


class Scores(Record):
    monotonicity: float
    spearman: float  # signed: negative for a series that falls
    robustness: float

    @property
    def combined(self) -> float:
        return (self.monotonicity + abs(self.spearman) + self.robustness) / 3

    @property
    def row(self) -> tuple[float, float, float, float]:
        """M, S, R and C."""
        return self.monotonicity, abs(self.spearman), self.robustness, self.combined


def score(lives: list[Array]) -> Scores:
    """The mean over lives. A series that rises in some and falls in others has no correlation."""
    monotonicity, spearman, robustness = np.mean([_score_one(life.astype(np.float64)) for life in lives], axis=0)
    return Scores(monotonicity=monotonicity, spearman=spearman, robustness=robustness)


def _score_one(series: Array) -> tuple[float, float, float]:
    if not np.ptp(series):
        return 0.0, 0.0, 0.0
    residual = series - ndimage.uniform_filter1d(series, _TREND_PASSES, mode="nearest")
    return (
        abs(float(np.sign(np.diff(series)).mean())),
        float(np.corrcoef(stats.rankdata(series), np.arange(len(series)))[0, 1]),
        float(np.exp(-np.abs(residual) / np.maximum(np.abs(series), 1e-30)).mean()),
    )


def screen(lives: list[Array]) -> tuple[dict[str, Scores], dict[str, int]]:
    """Takes pass × feature for each life. Gives all scores, and the direction of each feature kept."""
    # The CHI takes the size of the minimum, so that is what is scored.
    scores = {
        name: score([-life[:, column] if name == "minimum" else life[:, column] for life in lives])
        for column, name in enumerate(FEATURE_NAMES)
    }
    ranked = sorted((each.combined for each in scores.values()), reverse=True)
    bar = min(float(np.mean(ranked)), ranked[_FEWEST_FEATURES - 1])
    return scores, {name: 1 if each.spearman >= 0 else -1 for name, each in scores.items() if each.combined >= bar}
