import numpy as np
import pytest

from railedge.edge.config import DAY_S
from railedge.edge.predictions.growth import steps_to_limit
from railedge.edge.predictions.levels import LevelHistory

LIMITED, OTHER = "rms 100-300", "rms 300-1000"


def dated(seed, every_days=7, passes=16, other_grows=0.0, outlier_db=0.0):
    """Doubling in 90 days with 1 dB of scatter, until 60 days before the limit."""
    days, history = every_days * np.arange(passes), LevelHistory()
    scatter_db = np.random.default_rng(seed).normal(0, 1, passes)
    limits = {LIMITED: (days[-1] + 60) * 6.02 / 90}
    for day, error_db in zip(days, scatter_db, strict=True):
        true_db = day * 6.02 / 90
        levels = {LIMITED: true_db + error_db + outlier_db * (day == days[-3]), OTHER: other_grows * true_db + error_db}
        history.add(day * DAY_S, levels, limits, every_days * DAY_S)
    return history.days_to_limit(days[-1] * DAY_S, limits, every_days * DAY_S) or (np.inf,) * 3


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"other_grows": 1.0},
        {"outlier_db": 10},
        {"every_days": 0.25, "passes": 448},
        {"every_days": 30, "passes": 9},
    ],
    ids=["weekly", "another band grows too", "one wild pass", "four steps a day", "monthly"],
)
def test_steady_growth_gets_its_date(case):
    low, median, high = np.array([dated(seed, **case) for seed in range(40)]).T
    assert np.median(median) == pytest.approx(60, rel=0.2)
    assert np.mean((low <= 60) & (high >= 60)) >= 0.7


def test_a_date_needs_growth_and_allows_for_uneven_visits():
    steps = np.array([0, 1, 2, 6, 7, 12, 13, 14, 22, 25])
    low, median, high = steps_to_limit(steps, 0.5 * steps, limit_db=0.5 * 33, bias_db=0)
    assert low < 8 < high
    assert median == pytest.approx(8, rel=0.1)
    assert steps_to_limit(steps, -0.1 * steps, limit_db=3, bias_db=0) is None
    flat = np.random.default_rng(0).normal(size=(300, 20))
    assert sum(steps_to_limit(range(20), levels, limit_db=8, bias_db=0.4) is not None for levels in flat) <= 1


def test_coming_down_from_one_high_pass_is_no_grinding():
    history = LevelHistory()
    for month, level_db in enumerate((28, 29, 41)):
        history.add(30 * month * DAY_S, {LIMITED: level_db}, {}, 7 * DAY_S)
    assert not history.has_dropped({LIMITED: 31})
    assert history.has_dropped({LIMITED: 20})
