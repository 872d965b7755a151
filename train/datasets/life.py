"""The unit of training and testing: one whole life."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from railedge.edge.health.chi_fit import ChiFit, is_within
from railedge.edge.passes.layout import Rig
from railedge.edge.predictions.steps import StepSeries
from railedge.edge.runtimes.bundle import Domain
from railedge.firmware_bridge.blocks import Array


@dataclass(frozen=True)
class Visit:
    time_s: float
    side: str
    speed_mps: float | None
    features: Array
    waveform: Array | None  # None where the store has thinned it


@dataclass(frozen=True)
class Life:
    name: str
    visits: list[Visit]
    start_s: float | None  # None when the log began in mid-life
    end_s: float | None  # None when it is censored: ground early, or still going

    @property
    def key(self) -> str:
        """Recognises the life under another name, and after it has grown."""
        return hashlib.sha256(self.visits[0].features[:3].tobytes()).hexdigest()[:16]

    @property
    def duration_s(self) -> float | None:
        if self.start_s is None or self.end_s is None or self.end_s <= self.start_s:
            return None
        return self.end_s - self.start_s

    @property
    def features(self) -> Array:
        return np.array([visit.features for visit in self.visits])

    def labelled(self) -> list[tuple[Visit, float]]:
        """Each visit with a waveform, and the share of life then left. Empty unless both ends are known."""
        duration_s, end_s = self.duration_s, self.end_s
        if duration_s is None or end_s is None:
            return []
        kept = [visit for visit in self.visits if visit.waveform is not None and visit.time_s <= end_s]
        return [(visit, (end_s - visit.time_s) / duration_s) for visit in kept]

    def chi_windows(self, fit: ChiFit, step_s: float, window: int, horizon: int) -> tuple[Array, Array]:
        """What the board would hold at the end of each step, and the CHI of the steps after it.

        A later step that was never visited is NaN.
        """
        series, windows, by_step = StepSeries(), {}, {}
        for visit in self.visits:
            chi = series.add(visit.time_s, float(fit.distance(visit.features, visit.side)), step_s)
            by_step[series.steps[-1]], windows[series.steps[-1]] = chi, series.window(window)
        futures = [[by_step.get(step + ahead, np.nan) for ahead in range(1, horizon + 1)] for step in windows]
        return np.array(list(windows.values())), np.array(futures, np.float32)


@dataclass(frozen=True)
class Dataset:
    lives: list[Life]
    rig: Rig
    domain: Domain
    step_s: float
    shortest_mm: float | None = None  # where its signal is roughness and not acceleration

    @property
    def kind(self) -> str:
        car = f"car {self.rig.car!r}, " * bool(self.rig.car)
        signal = f"roughness down to {self.shortest_mm:g} mm" if self.shortest_mm else "acceleration"
        return f"{self.domain}, {car}{signal}, steps of {self.step_s:g} s, {self.rig.layout}"

    def within(self, speed_range_mps: tuple[float, float] | None) -> "Dataset":
        lives = [
            replace(life, visits=[visit for visit in life.visits if is_within(speed_range_mps, visit.speed_mps)])
            for life in self.lives
        ]
        return replace(self, lives=[life for life in lives if life.visits])
