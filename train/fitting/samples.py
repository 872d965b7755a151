"""Real inputs with their truths. `export` calibrates each precision on some, and checks it on others."""

from typing import NamedTuple

import numpy as np

from railedge.edge.predictions.life_model import LifeModel
from railedge.firmware_bridge.blocks import Array
from railedge.train.datasets.life import Life
from railedge.train.fitting.life_examples import network_inputs, without_age
from railedge.train.fitting.trend_examples import Origins

_MOST_EXAMPLES, _MOST_WAVEFORMS, _MOST_LIVES = 1024, 64, 100


class Sample(NamedTuple):
    inputs: Array
    truths: Array  # example × output; NaN where it is not known
    ages_s: Array  # infinite where it is not known

    def part(self, rows: Array | slice) -> "Sample":
        return Sample(*(array[rows] for array in self))

    def spread(self, most: int) -> "Sample":
        return self.part(_evenly(len(self.inputs), most))


def life_sample(model: LifeModel, lives: list[Life]) -> Sample:
    """Histories come with their age, and again without."""
    parts, whole, censored = [], *([life for life in lives if life.is_whole == side] for side in (True, False))
    for life in (group[row] for group in (whole, censored) for row in _evenly(len(group), _MOST_LIVES)):
        inputs, truths = network_inputs(model, life.visits, life.start_s), life.shares[:, None]
        aged = Sample(inputs, truths if life.is_whole else truths * np.nan, life.ages_s)
        parts.append(aged.part(np.flatnonzero(life.ages_s <= model.oldest_s)))
        if model.input == "history":
            parts.append(Sample(without_age(inputs), aged.truths, np.full(len(inputs), np.inf)))
    return _joined(parts).spread(_MOST_EXAMPLES if model.input == "history" else _MOST_WAVEFORMS)


def trend_sample(origins: list[Origins]) -> Sample:
    parts = [Sample(each.windows, each.futures, np.full(len(each.steps), np.inf)) for each in origins]
    return _joined(parts).spread(_MOST_EXAMPLES)


def _joined(parts: list[Sample]) -> Sample:
    return Sample(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def _evenly(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
