"""Lives as examples for both networks. They are made by the same code that the board runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from railedge.edge.measurements.chi_fit import ChiFit
from railedge.edge.predictions.life_memory import AGE_ROWS, LifeMemory, with_margin
from railedge.edge.predictions.life_model import LifeModel
from railedge.edge.predictions.steps import StepSeries
from railedge.firmware_bridge.blocks import Array
from railedge.train.datasets.life import Life, Visit
from railedge.train.settings import LifeSettings, TrendSettings

_MOST_VIEWS, _MOST_EXAMPLES = 10, 120_000
_STRETCH = 0.5  # the standard deviation of the logarithm of a life's pace
_LATEST_JOIN = 0.8
_JOINED_EVERY = 5

_SAMPLE_EXAMPLES, _SAMPLE_WAVEFORMS, _SAMPLE_LIVES = 1024, 64, 100


def network_inputs(model: LifeModel, visits: Sequence[Visit], start_s: float | None, pace: float = 1.0) -> Array:
    if model.input == "waveform":
        return np.array([visit.waveform for visit in visits])
    memory = LifeMemory()
    inputs = []
    for visit in visits:
        signature = with_margin(visit.signature, visit.roughness, model.limits)
        inputs.append(memory.add(visit.time_s, signature, start_s, model.step_s, model.typical_s * pace))
    return np.array(inputs)


def without_age(inputs: Array) -> Array:
    """As `network_inputs` gives them for a history with no known start."""
    return np.concatenate([inputs[:, :-AGE_ROWS], np.zeros_like(inputs[:, -AGE_ROWS:])], axis=1)


@dataclass(frozen=True)
class View:
    """A life as the network might have met it: from a later pass on, or lived at another pace."""

    number: int  # of the life
    life: Life
    inputs: Array
    is_joined: bool
    is_stretched: bool


def views_of(lives: list[Life], settings: LifeSettings, model: LifeModel, seed: int) -> list[View]:
    rng = np.random.default_rng([seed, 5])
    views = []
    copies = int(np.clip(_MOST_EXAMPLES // sum(len(life.visits) for life in lives), 2, _MOST_VIEWS))
    for number, life in enumerate(lives):
        for copy in range(copies if settings.input == "history" else 1):
            # Most logs begin in mid-life, and their first pass must not be taken for new rail.
            is_joined, is_stretched = copy % _JOINED_EVERY == 1, copy > 1 and settings.augment
            first = int(rng.uniform(0, _LATEST_JOIN) * len(life.visits))
            pace = float(np.exp(rng.normal(0, _STRETCH)))
            seen = replace(life, visits=life.visits[first:] if is_joined else life.visits)
            inputs = network_inputs(model, seen.visits, life.start_s, pace if is_stretched else 1.0)
            views.append(View(number, seen, inputs, is_joined, is_stretched))
    return views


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
    series = StepSeries()
    windows = {}
    by_step = {}
    for visit in life.visits:
        chi = series.add(visit.time_s, float(fit.distance(visit.features, visit.side)), step_s)
        by_step[series.steps[-1]] = chi
        windows[series.steps[-1]] = series.window(settings.window)
    futures = [[by_step.get(step + ahead + 1, np.nan) for ahead in range(settings.horizon)] for step in windows]
    return Origins(life, np.array(list(windows)), np.array(list(windows.values())), np.array(futures, np.float32))


class Sample(NamedTuple):
    """Real inputs with their truths. `export` calibrates each precision on some, and checks it on others."""

    inputs: Array
    truths: Array  # example × output; NaN where it is not known
    ages_s: Array  # infinite where it is not known

    def part(self, rows: Array | slice) -> "Sample":
        return Sample(*(array[rows] for array in self))

    def spread(self, most: int) -> "Sample":
        return self.part(_evenly(len(self.inputs), most))


def life_sample(model: LifeModel, lives: list[Life]) -> Sample:
    """Histories come with their age, and again without."""
    whole = [life for life in lives if life.is_whole]
    censored = [life for life in lives if not life.is_whole]
    parts = []
    for life in (group[row] for group in (whole, censored) for row in _evenly(len(group), _SAMPLE_LIVES)):
        inputs, truths = network_inputs(model, life.visits, life.start_s), life.shares[:, None]
        aged = Sample(inputs, truths if life.is_whole else truths * np.nan, life.ages_s)
        parts.append(aged.part(np.flatnonzero(life.ages_s <= model.oldest_s)))
        if model.input == "history":
            parts.append(Sample(without_age(inputs), aged.truths, np.full(len(inputs), np.inf)))
    return _joined(parts).spread(_SAMPLE_EXAMPLES if model.input == "history" else _SAMPLE_WAVEFORMS)


def trend_sample(origins: list[Origins]) -> Sample:
    parts = [Sample(each.windows, each.futures, np.full(len(each.steps), np.inf)) for each in origins]
    return _joined(parts).spread(_SAMPLE_EXAMPLES)


def _joined(parts: list[Sample]) -> Sample:
    return Sample(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def _evenly(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
