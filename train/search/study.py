"""A search that processes share through a database, with no leader.

Each process starts a trial while the finished and the running ones fall short of the budget, and otherwise
waits. A running trial sends a heartbeat. Once that stops, another process fails the trial and takes its place.
"""

import itertools
import math
import random
import re
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.exceptions import ExperimentalWarning, StorageInternalError, UpdateFinishedTrialError
from optuna.storages import RDBStorage
from optuna.trial import TrialState
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.train.search.sampler import PorcupineSampler, mixed_seed

SamplerName = Literal["micpo", "cpo", "tpe", "random", "grid"]
Space = dict[str, BaseDistribution]

_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
_LIVE = (*_FINISHED, TrialState.RUNNING)
_MISSED_BEATS = 3
_POLL_S = 0.5
_OPEN_ATTEMPTS = 20
_URL_FORMS = "Give sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE, with %40 for an @ in the password."


def run_search(
    objective: Callable[[optuna.Trial], float],
    space: Space,
    *,
    storage: str,
    name: str,
    trials: int,
    sampler: SamplerName,
    seed: int,
    heartbeat_s: int = 10,
) -> optuna.Study:
    """Minimises until the study has `trials` finished trials, or a grid has no cell left. NaN counts as infinity."""
    if trials < 1 or seed < 0:
        raise RailedgeError(f"A search needs 1 or more trials and a seed of 0 or more, not {trials} and {seed}.")
    budget = min(trials, len(_cells(space, seed))) if sampler == "grid" else trials
    with _quiet():
        database = _open(storage, heartbeat_s)
        pruner = optuna.pruners.MedianPruner()
        study = optuna.create_study(storage=database, study_name=name, pruner=pruner, load_if_exists=True)
        finished = study.get_trials(False, _FINISHED)
        if any(each.distributions.get(key) != space[key] for each in finished for key in space):
            raise RailedgeError(f"The study {name!r} was begun with other parameters or ranges. Choose a new name.")
        while _wait_for_room(study, database, budget):
            trial = study.ask()
            if sum(each.number < trial.number for each in study.get_trials(False, _LIVE)) >= budget:
                study.tell(trial, state=TrialState.FAIL)  # another process took the last place at the same instant
                continue
            # If this process is suspended for long, the others mark its trial as failed and run another.
            with _beating(database, trial._trial_id, heartbeat_s), suppress(UpdateFinishedTrialError):
                study.sampler = _sampler(sampler, space, trial, budget, seed)
                _evaluate(objective, space, trial, budget)
    return study


def _wait_for_room(study: optuna.Study, database: RDBStorage, budget: int) -> bool:
    """False once the budget is spent."""
    watched: set[int] = set()
    while True:
        optuna.storages.fail_stale_trials(study)
        live = study.get_trials(False, _LIVE)
        running = {each._trial_id for each in live if each.state == TrialState.RUNNING}
        if len(live) < budget or len(live) - len(running) >= budget:
            return len(live) < budget
        for trial_id in running - watched:  # a trial killed before its first beat would never go stale
            database.record_heartbeat(trial_id)
        watched |= running
        time.sleep(_POLL_S)


def _evaluate(objective: Callable[[optuna.Trial], float], space: Space, trial: optuna.Trial, budget: int) -> None:
    state, value = TrialState.FAIL, None
    try:
        for name, distribution in space.items():
            _suggest(trial, name, distribution)
        result = objective(trial)
        # NaN is not recorded as a failure, or a network that always diverges would be tried for ever.
        state, value = TrialState.COMPLETE, math.inf if math.isnan(result) else float(result)
    except optuna.TrialPruned:
        state = TrialState.PRUNED
    finally:
        told = trial.study.tell(trial, value, state, skip_if_finished=True)
    if told.state in _FINISHED:
        outcome = "pruned" if value is None else f"{value:.4g}"
        params = ", ".join(f"{k} {v:.3g}" if isinstance(v, float) else f"{k} {v}" for k, v in trial.params.items())
        count = len(trial.study.get_trials(False, _FINISHED))
        logger.info(f"Trial {trial.number} ({count} of {budget}): {outcome}; {params}")


def _suggest(trial: optuna.Trial, name: str, each: BaseDistribution) -> None:
    if isinstance(each, FloatDistribution):
        trial.suggest_float(name, each.low, each.high, step=each.step, log=each.log)
    elif isinstance(each, IntDistribution):
        trial.suggest_int(name, each.low, each.high, step=each.step, log=each.log)
    elif isinstance(each, CategoricalDistribution):
        trial.suggest_categorical(name, each.choices)


def _sampler(
    kind: SamplerName, space: Space, trial: optuna.Trial, budget: int, seed: int
) -> optuna.samplers.BaseSampler:
    """Seeded by the trial's number, or a second process and a resumed search would repeat the first points."""
    if kind in ("micpo", "cpo"):
        return PorcupineSampler(space, budget, seed=seed, improved=kind == "micpo")
    if kind == "grid":  # Optuna's GridSampler would never return to the cell of a killed trial
        live = trial.study.get_trials(False, _LIVE)
        taken = [{name: each.params[name] for name in space if name in each.params} for each in live]
        free = [cell for cell in _cells(space, seed) if cell not in taken] or _cells(space, seed)
        choosing = sum(each.number < trial.number and not each.params.keys() >= space.keys() for each in live)
        return optuna.samplers.PartialFixedSampler(free[choosing % len(free)], optuna.samplers.RandomSampler())
    drawn = {"tpe": optuna.samplers.TPESampler, "random": optuna.samplers.RandomSampler}[kind]
    sampler: optuna.samplers.BaseSampler = drawn(seed=mixed_seed(seed, trial.number))
    return sampler


def _cells(space: Space, seed: int) -> list[dict[str, Any]]:
    """Shuffled, so that a budget smaller than the grid is spread over it."""
    choices = {name: each.choices for name, each in sorted(space.items()) if isinstance(each, CategoricalDistribution)}
    if ranges := sorted(space.keys() - choices.keys()):
        raise RailedgeError(f"A grid needs a list of choices for {', '.join(ranges)}. Choose another sampler.")
    cells = [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]
    return random.Random(seed).sample(cells, len(cells))


@contextmanager
def _beating(database: RDBStorage, trial_id: int, heartbeat_s: int) -> Iterator[None]:
    def beat() -> None:
        while True:
            with suppress(StorageInternalError):  # a busy database costs one beat
                database.record_heartbeat(trial_id)
            if stop.wait(heartbeat_s):
                return

    stop = threading.Event()
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ExperimentalWarning)
            warnings.filterwarnings("ignore", "Heartbeat of storage")  # ask() cannot know that `_beating` follows
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _open(storage: str, heartbeat_s: int) -> RDBStorage:
    """Errors are raised from None, because a driver's own message may quote the password."""
    try:
        url = make_url(storage)
        url.get_dialect()
    except (ArgumentError, ValueError):
        raise RailedgeError(f"The storage is not the URL of a known kind of database. {_URL_FORMS}") from None
    is_file = url.get_backend_name() == "sqlite"
    if not is_file and storage.count("@") > 1:  # the end of the password would be taken for the host
        raise RailedgeError(f"The storage URL has more than one @. {_URL_FORMS}")
    for _ in range(_OPEN_ATTEMPTS):
        try:
            return RDBStorage(
                storage.replace("{", "{{").replace("}", "}}"),  # Optuna takes the URL for a template
                {"connect_args": {"timeout": 60}} if is_file else {"pool_pre_ping": True},
                heartbeat_interval=heartbeat_s,
                grace_period=_MISSED_BEATS * heartbeat_s,
            )
        except ImportError as error:
            missing = getattr(error.__cause__, "name", None) or url.get_driver_name()
            raise RailedgeError(
                f"The database driver {missing} is missing. Install it, or use sqlite:///FILE."
            ) from None
        except (SQLAlchemyError, StorageInternalError, RuntimeError, ValueError) as error:
            cause = str(error.__cause__ or error).partition("\n")[0]
            if not re.search("already exists|unique|duplicate|locked", cause, re.IGNORECASE):
                break
            time.sleep(random.SystemRandom().uniform(0.05, 0.3))  # another process is creating the same tables
    raise _unopened(url, cause)


def _unopened(url: URL, cause: str) -> RailedgeError:
    if url.get_backend_name() == "sqlite":
        place, remedy = url.database, "Name an earlier search's file, or a new one in a folder that can be written."
    else:
        place, remedy = f"{url.database} on {url.host}", "Check the server, the user and the password."
    for secret in filter(None, [url.password, *itertools.chain(*url.normalized_query.values())]):
        cause = cause.replace(secret, "***")
    return RailedgeError(f"Cannot open the database {place}: {cause.rstrip('.')}. {remedy}")
