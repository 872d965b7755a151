"""The porcupine optimisers as an Optuna sampler."""

import math
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from railedge.train.search.porcupine import Porcupines

_ATTEMPTS = 20
_Range = FloatDistribution | IntDistribution


class PorcupineSampler(BaseSampler):
    """MICPO if `improved`, else CPO. Categorical parameters, and any outside `space`, are drawn at random.

    It keeps no state. The population is rebuilt from the study for each trial, so a search can be resumed or shared.
    """

    def __init__(self, space: dict[str, BaseDistribution], budget: int, *, seed: int, improved: bool = True) -> None:
        self._ranges = {
            name: each for name, each in sorted(space.items()) if isinstance(each, _Range) and not each.single()
        }
        self._budget, self._seed, self._improved = budget, seed, improved

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return dict(self._ranges)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not self._ranges:
            return {}
        porcupines = Porcupines(len(self._ranges), self._budget, seed=self._seed, improved=self._improved)
        sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
        tried = []
        for past in study.get_trials(deepcopy=False):
            if any(past.distributions.get(name) != each for name, each in self._ranges.items()):
                continue
            tried.append(past.params)
            # Optuna gives a pruned trial its last report as a value, which need not be on the objective's scale.
            if past.state == TrialState.COMPLETE and past.value is not None:
                point = np.array([_to_unit(past.params[name], each) for name, each in self._ranges.items()])
                porcupines.tell(past.number, point, sign * past.value)
        for attempt in range(_ATTEMPTS):  # a short move often rounds back to integers that were tried
            shares = porcupines.ask(trial.number, attempt).tolist()
            params = {name: _from_unit(shares[axis], each) for axis, (name, each) in enumerate(self._ranges.items())}
            if not any(all(math.isclose(params[name], old[name]) for name in params) for old in tried):
                break
        return params

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        sampler = RandomSampler(mixed_seed(self._seed, trial.number, *param_name.encode()))
        return sampler.sample_independent(study, trial, param_name, param_distribution)


def mixed_seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


def _ends(span: _Range) -> tuple[float, float]:
    """Half a step beyond the bounds, so that the end values are as likely as the rest."""
    margin = (span.step or 0) / 2
    low, high = span.low - margin, span.high + margin
    return (math.log(low), math.log(high)) if span.log else (low, high)


def _to_unit(value: float, span: _Range) -> float:
    low, high = _ends(span)
    return ((math.log(value) if span.log else value) - low) / (high - low)


def _from_unit(share: float, span: _Range) -> float:
    low, high = _ends(span)
    value = low + share * (high - low)
    value = math.exp(value) if span.log else value
    if span.step:
        value = span.low + round((value - span.low) / span.step) * span.step
    return min(max(value, span.low), span.high)
