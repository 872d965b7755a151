"""Which lives a model is trained on, and which it is scored on."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.train.datasets.life import Dataset, Life, unseen_lives
from railedge.train.evaluation.scores import Trace, life_traces, trend_traces
from railedge.train.fitting.checkpoints import Models
from railedge.train.fitting.chi import make_chi
from railedge.train.fitting.examples import origins_of
from railedge.train.fitting.life import fit_life
from railedge.train.fitting.loop import splits
from railedge.train.fitting.trend import fit_on_origins, fit_trend
from railedge.train.settings import LifeSettings, TrendSettings

TRAINING_SHARE = 0.7
_MOST_FOLDS = 8
SAME_LIFE_LEAK = (
    "Life: forward passes train and reverse passes test, so the network has seen every stage of the very life "
    "that it is scored on."
)
TREND_LEAK = (
    "Trend: the first 70% of a life trains and the rest tests, but the CHI's features and components are chosen on "
    "the whole of it, the test part included."
)
TUNED_LEAK = "The settings came from `tune`. If it was given these lives, they have helped to choose them."


@dataclass
class Outcome:
    traces: dict[str, list[Trace]] = field(default_factory=lambda: defaultdict(list))
    leaks: list[str] = field(default_factory=list)

    def add(self, traces: Iterable[tuple[str, Trace]]) -> None:
        for part, trace in traces:
            self.traces[part].append(trace)

    def add_scores(self, models: Models, lives: list[Life]) -> None:
        if models.life:
            self.add(life_traces(models.life, lives))
        if models.trend:
            notes = models.trend.notes
            self.add(trend_traces(models.trend, origins_of(lives, models.chi.fit, notes.model.step_s, notes.settings)))

    def add_leak(self, leak: str) -> None:
        if leak not in self.leaks:
            self.leaks.append(leak)


def held_out(models: Models, dataset: Dataset) -> Outcome:
    """The models as they are, on the lives that they never saw."""
    lives = models.chi.select(dataset).lives
    outcome = Outcome()
    unseen = unseen_lives(lives, models.seen)
    outcome.add_scores(models, unseen)
    if len(unseen) < len(lives):
        if any(len(trace.truth) for traces in outcome.traces.values() for trace in traces):
            logger.info(f"Leaving out {len(lives) - len(unseen)} lives that the models were trained on.")
        else:
            outcome.add_leak("These are the lives that the models were TRAINED on, so the figures flatter them.")
            outcome.add_scores(models, lives)
    return outcome


def cross_validation(
    dataset: Dataset, life: LifeSettings | None, trend: TrendSettings | None, seeds: Iterable[int]
) -> Outcome:
    """Leaves out each life, or each run of neighbouring lives, and fits everything on the others of its condition."""
    outcome = Outcome()
    for seed in seeds:
        for training, test in _each_left_out(dataset, whole_only=life is not None):
            neighbours = " and its neighbours" if len(test.lives) > 1 else ""
            logger.info(f"Seed {seed}: training without {test.lives[0].name}{neighbours}")
            chi = make_chi(training)
            life_model = fit_life(training, chi, life, seed) if life else None
            trend_model = fit_trend(training, chi, trend, seed) if trend else None
            outcome.add_scores(Models(chi, life_model, trend_model), chi.select(test).lives)
    return outcome


def papers_splits(
    dataset: Dataset, life: LifeSettings | None, trend: TrendSettings | None, seeds: Iterable[int]
) -> Outcome:
    """With no directions, as for bearings, the life paper leaves each life out in turn."""
    has_directions = {visit.direction for each in dataset.lives for visit in each.visits} >= {1, -1}
    outcome = cross_validation(dataset, life, None, seeds) if life and not has_directions else Outcome()
    for seed in seeds:
        for group in _groups(dataset, lambda each: (each.condition, each.damage)):
            chi = make_chi(group)
            if life and has_directions:
                checkpoint = fit_life(group.in_direction(1), chi, life, seed)
                outcome.add(life_traces(checkpoint, chi.select(group.in_direction(-1)).lives))
                outcome.add_leak(SAME_LIFE_LEAK)
            if trend:
                origins = origins_of(chi.select(group).lives, chi.fit, group.step_s, trend)
                past, future = ([each.split(TRAINING_SHARE)[part] for each in origins] for part in (0, 1))
                outcome.add(trend_traces(fit_on_origins(past, chi, group.step_s, trend, seed), future))
                outcome.add_leak(TREND_LEAK)
    return outcome


def _groups(dataset: Dataset, key: Callable[[Life], object]) -> list[Dataset]:
    kinds = dict.fromkeys(map(key, dataset.lives))
    return [dataset.of([life for life in dataset.lives if key(life) == kind]) for kind in kinds]


def _each_left_out(dataset: Dataset, *, whole_only: bool) -> list[tuple[Dataset, Dataset]]:
    pairs = []
    for group in _groups(dataset, lambda life: life.condition):
        counts = [life.is_whole or not whole_only for life in group.lives]
        if sum(counts) < 2:
            condition = f" of condition {group.lives[0].condition}" if group.lives[0].condition else ""
            lives = "whole lives" if whole_only else "lives"
            raise RailedgeError(
                f"leaving a life out takes 2 {lives}{condition}, and there are {sum(counts)}. "
                "Give more. For the life paper's split of a single life, give each pass its direction."
            )
        pairs += [(group.of(training), group.of(test)) for training, test in splits(group.lives, counts, _MOST_FOLDS)]
    return pairs
