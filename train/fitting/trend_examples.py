"""Lives as the trend network's examples, by the very code that the board runs."""

from dataclasses import dataclass

import numpy as np

from railedge.edge.measurements.chi_fit import ChiFit
from railedge.edge.predictions.steps import StepSeries
from railedge.firmware_bridge.blocks import Array
from railedge.train.datasets.life import Life
from railedge.train.settings import TrendSettings


@dataclass(frozen=True)
class Origins:
    """What the board would hold at the end of each of a life's steps, and the CHI of the steps after it."""

    life: Life
    steps: Array
    windows: Array
    futures: Array  # NaN for a step that was never visited

    def only(self, steps: tuple[float, float]) -> "Origins":
        """Keeps the future values from the first of these steps up to the second."""
        targets = self.steps[:, None] + np.arange(1, self.futures.shape[1] + 1)
        futures = np.where((steps[0] <= targets) & (targets < steps[1]), self.futures, np.nan)
        useful = np.isfinite(futures).any(axis=1)
        return Origins(self.life, self.steps[useful], self.windows[useful], futures[useful])

    def split(self, share: float) -> tuple["Origins", "Origins"]:
        """In time. No value that is forecast in the second part is an input or a target in the first."""
        cut = share * (self.steps.max(initial=0) + 2)
        return self.only((0, cut)), self.only((cut, np.inf))


def origins_of(lives: list[Life], fit: ChiFit, step_s: float, settings: TrendSettings) -> list[Origins]:
    origins = (_origins(life, fit, step_s, settings).only((0, np.inf)) for life in lives)
    return [each for each in origins if len(each.steps)]


def _origins(life: Life, fit: ChiFit, step_s: float, settings: TrendSettings) -> Origins:
    series, windows, by_step = StepSeries(), {}, {}
    for visit in life.visits:
        chi = series.add(visit.time_s, float(fit.distance(visit.features, visit.side)), step_s)
        by_step[series.steps[-1]], windows[series.steps[-1]] = chi, series.window(settings.window)
    futures = [[by_step.get(step + ahead + 1, np.nan) for ahead in range(settings.horizon)] for step in windows]
    return Origins(life, np.array(list(windows)), np.array(list(windows.values())), np.array(futures, np.float32))
