"""The two searches: the trend paper's five hyperparameters, and the life paper's grid."""

import hashlib
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.datasets.life import Dataset, Life, labelled
from railedge.train.evaluation.scores import Trace, life_traces, summarise, trend_traces
from railedge.train.fitting.chi import ChiCheckpoint
from railedge.train.fitting.examples import Origins
from railedge.train.fitting.life import fit_life
from railedge.train.fitting.loop import Diverged, splits
from railedge.train.fitting.trend import BEFORE_VALIDATION, fit_on_origins
from railedge.train.search.study import SamplerName, Space, run_search
from railedge.train.settings import LifeSettings, Settings, TrendSettings, changed

# The paper gives the last three ranges. Those of the two rates are lost from our copy.
TREND_SPACE: Space = {
    "learning_rate": FloatDistribution(1e-4, 1e-2, log=True),
    "dropout": FloatDistribution(0, 0.5),
    "kernel": IntDistribution(2, 7),
    "filters": IntDistribution(8, 128, log=True),
    "hidden": IntDistribution(8, 128, log=True),
}
# The life paper does not list its grid. This one surrounds the values that it chose.
LIFE_GRID: Space = {
    "learning_rate": CategoricalDistribution((1e-3, 5e-3)),
    "batch": CategoricalDistribution((16, 64)),
    "filters": CategoricalDistribution((16, 32, 64)),
    "hidden": CategoricalDistribution((16, 32)),
}
_FOLDS = 3


@dataclass(frozen=True)
class Job(Generic[Settings]):
    settings: Settings
    space: Space
    errors: Callable[[Settings], Iterator[float]]  # on each part of the validation data in turn
    identity: str

    def search(self, storage: str, trials: int, sampler: SamplerName, seed: int) -> tuple[Settings, optuna.Study]:
        """The study is named by all that its figures depend on, so only the same job resumes it."""
        job = f"{self.identity} {self.settings!r} {[*self.space]} {seed}"
        name = f"{sampler}-{hashlib.sha256(job.encode()).hexdigest()[:12]}"
        study = run_search(
            self._objective, self.space, storage=storage, name=name, trials=trials, sampler=sampler, seed=seed
        )
        if not math.isfinite(study.best_value):
            raise RailedgeError("no trial gave a forecast for the validation data. Give more lives, or more trials.")
        return changed(self.settings, **study.best_params, tuned=True), study

    def fixing(self, names: Collection[str]) -> "Job[Settings]":
        space = {name: values for name, values in self.space.items() if name not in names}
        if not space:
            raise RailedgeError("--set fixes all that there is to search. Leave one of them out.")
        return replace(self, space=space)

    def error_of(self, settings: Settings) -> float:
        return float(np.mean(list(self.errors(changed(settings, members=1, folds=0)))))

    def _objective(self, trial: optuna.Trial) -> float:
        errors: list[float] = []
        try:
            for error in self.errors(changed(self.settings, **trial.params, members=1, folds=0)):
                errors.append(error)
                trial.report(float(np.mean(errors)), len(errors))
                if trial.should_prune():
                    raise optuna.TrialPruned
        except Diverged:
            return math.inf
        return float(np.mean(errors))


def trend_job(
    origins: list[Origins], chi: ChiCheckpoint, step_s: float, settings: TrendSettings, seed: int
) -> Job[TrendSettings]:
    """It validates on whole lives. A single life has only its last quarter to offer."""
    if len(origins) > 1:
        pairs = splits(origins, [True] * len(origins), _FOLDS)
    else:
        parts = [each.split(BEFORE_VALIDATION) for each in origins]
        pairs = [([past for past, _ in parts], [future for _, future in parts])]

    def errors(tried: TrendSettings) -> Iterator[float]:
        for training, validation in pairs:
            traces = trend_traces(fit_on_origins(training, chi, step_s, tried, seed), validation, guarded=False)
            yield _error([trace for part, trace in traces if part.startswith("ahead")])

    return Job(settings, TREND_SPACE, errors, _identity(chi, [each.life for each in origins]))


def life_job(dataset: Dataset, chi: ChiCheckpoint, settings: LifeSettings, seed: int) -> Job[LifeSettings]:
    lives = labelled(chi.select(dataset).lives)
    counts = [life.is_whole for life in lives]
    if sum(counts) < 2:
        raise RailedgeError(
            f"the search holds out whole lives, so it needs 2 with a known start and end. There are {sum(counts)}."
        )

    def errors(tried: LifeSettings) -> Iterator[float]:
        for training, validation in splits(lives, counts, _FOLDS):
            traces = life_traces(fit_life(dataset.of(training), chi, tried, seed), validation, guarded=False)
            yield _error([trace for part, trace in traces if part == "rul"])

    return Job(settings, LIFE_GRID, errors, _identity(chi, lives))


def _error(traces: list[Trace]) -> float:
    summary = summarise(traces)
    return math.inf if summary is None or summary["rmse"] is None else float(summary["rmse"])


def _identity(chi: ChiCheckpoint, lives: list[Life]) -> str:
    """Not by the fit's numbers, whose last digits differ between machines."""
    return str([chi.fit.features, *((len(life.visits), f"{life.features[:, 0].mean():.3g}") for life in lives)])
