"""Lives as the life network's examples, by the very code that the board runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from railedge.edge.predictions.life_memory import AGE_ROWS, LifeMemory, with_margin
from railedge.edge.predictions.life_model import LifeModel
from railedge.firmware_bridge.blocks import Array
from railedge.train.datasets.life import Life, Visit
from railedge.train.settings import LifeSettings

_MOST_VIEWS, _MOST_EXAMPLES = 10, 120_000
_STRETCH = 0.5  # the standard deviation of the logarithm of a life's pace
_LATEST_JOIN = 0.8
_JOINED_EVERY = 5


def network_inputs(model: LifeModel, visits: Sequence[Visit], start_s: float | None, pace: float = 1.0) -> Array:
    if model.input == "waveform":
        return np.array([visit.waveform for visit in visits])
    memory, inputs = LifeMemory(), []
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
    rng, views = np.random.default_rng([seed, 5]), []
    copies = int(np.clip(_MOST_EXAMPLES // sum(len(life.visits) for life in lives), 2, _MOST_VIEWS))
    for number, life in enumerate(lives):
        for copy in range(copies if settings.input == "history" else 1):
            # Most logs begin in mid-life, and their first pass must not be taken for new rail.
            is_joined, is_stretched = copy % _JOINED_EVERY == 1, copy > 1 and settings.augment
            first = int(rng.uniform(0, _LATEST_JOIN) * len(life.visits)) * is_joined
            pace = float(np.exp(rng.normal(0, _STRETCH) * is_stretched))
            seen = replace(life, visits=life.visits[first:])
            inputs = network_inputs(model, seen.visits, life.start_s, pace)
            views.append(View(number, seen, inputs, is_joined, is_stretched))
    return views
