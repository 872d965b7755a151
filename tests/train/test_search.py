import math
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState
from scipy import optimize

from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.search.functions import BENCHMARKS, EVALUATIONS, median_best
from railedge.train.search.porcupine import Porcupines, minimise
from railedge.train.search.sampler import PorcupineSampler
from railedge.train.search.study import run_search

SPACE = {"rate": FloatDistribution(1e-4, 1e-1, log=True), "units": IntDistribution(8, 64, step=8)}
GRID = {"rate": CategoricalDistribution([0.001, 0.01]), "units": CategoricalDistribution([8, 16])}
WORKER = """
import sys
from optuna.distributions import FloatDistribution
from railedge.train.search.study import run_search

def objective(trial):
    if not met:
        print(trial.number, flush=True)
        met.append(input())
    return trial.params["x"]

met = []
print("ready", flush=True)
input()
space = {"x": FloatDistribution(0, 1)}
run_search(objective, space, storage=sys.argv[1], name="a", trials=5, sampler="micpo", seed=0, heartbeat_s=1)
"""

each_benchmark = pytest.mark.parametrize("benchmark", BENCHMARKS, ids=lambda each: each.name)


def loss(trial):
    return (math.log10(trial.params["rate"]) + 3) ** 2 + (trial.params["units"] / 16 - 3) ** 2


@pytest.fixture
def storage(tmp_path):
    return f"sqlite:///{tmp_path / 'search.db'}"


def search(storage, trials, sampler="micpo", objective=loss, space=SPACE):
    return run_search(
        objective, space, storage=storage, name="a", trials=trials, sampler=sampler, seed=0, heartbeat_s=1
    )


def points(study, *states):
    return [tuple(each.params.values()) for each in study.get_trials(states=states or None)]


@each_benchmark
@pytest.mark.parametrize("shifted", [False, True])
def test_the_known_minimum_lies_inside_the_domain(benchmark, shifted):
    function = benchmark.on_cube(shifted, seed=0)
    place = (benchmark.optimum + benchmark.offset(shifted, seed=0) - benchmark.low) / (benchmark.high - benchmark.low)
    assert np.all((place >= 0.1) & (place <= 0.9))
    polished = optimize.minimize(function, place, method="Nelder-Mead", options={"maxfev": 500}).fun
    assert [function(place), polished] == pytest.approx([benchmark.minimum] * 2, rel=1e-5, abs=1e-9)


@each_benchmark
def test_micpo_beats_cpo_and_random_search_on_shifted_functions(benchmark):
    micpo, cpo = (median_best(benchmark, 3, shifted=True, improved=improved) for improved in (True, False))
    draws = np.random.default_rng(0).random((EVALUATIONS, benchmark.dimensions))
    assert micpo <= cpo
    assert micpo < np.median([min(map(benchmark.on_cube(True, seed), draws)) for seed in range(3)])


@pytest.mark.parametrize("improved", [True, False])
def test_moving_the_population_moves_every_proposal_of_micpo_but_not_of_cpo(improved):
    members, proposals = np.random.default_rng(0).uniform(-0.001, 0.001, (10, 5)), []
    for place in (0.5, 0.2):
        porcupines = Porcupines(5, 200, seed=0, improved=improved, population=10)
        for number, member in enumerate(members):
            porcupines.tell(number, place + member, member.sum())
        proposals.append([porcupines.ask(number) - place for number in range(10, 200)])
    assert np.allclose(*proposals) == improved


def test_sixty_evaluations_do_better_than_random_search():
    found, drawn = [], []
    for seed in range(20):
        rng = np.random.default_rng(100 + seed)
        target = rng.uniform(0.1, 0.9, 5)
        found.append(minimise(lambda point, target=target: ((point - target) ** 2).sum(), 5, 60, seed=seed)[1])
        drawn.append(((rng.random((60, 5)) - target) ** 2).sum(axis=1).min())
    assert np.median(found) < 0.6 * np.median(drawn)


@pytest.mark.parametrize("improved", [True, False])
@pytest.mark.parametrize("bad", [math.inf, math.nan, None])
def test_negative_infinite_and_missing_values_leave_the_search_in_the_cube(improved, bad):
    def function(point):
        assert np.all((point >= 0) & (point <= 1))
        return bad if point[0] > 0.5 else 1e6 * (((point - 0.3) ** 2).sum() - 0.1)

    assert minimise(function, 2, 300, seed=0, improved=improved)[0] == pytest.approx([0.3, 0.3], abs=0.05)


def sampled(objective, direction="minimize"):
    def suggest_then(trial):
        trial.suggest_float("rate", 1e-4, 1e-1, log=True)
        trial.suggest_int("units", 8, 64, step=8)
        return objective(trial)

    study = optuna.create_study(direction=direction, sampler=PorcupineSampler(SPACE, 60, seed=0))
    study.optimize(suggest_then, n_trials=60)
    return study


def test_the_sampler_finds_the_optimum_in_either_direction_and_repeats_nothing():
    study = sampled(loss)
    assert study.best_params == {"rate": pytest.approx(1e-3, rel=0.3), "units": 48}
    assert len(set(points(study))) == 60
    assert points(sampled(lambda trial: -loss(trial), "maximize")) == points(study)


def test_a_pruned_trial_gains_nothing_from_a_flattering_report():
    def pruning(report):
        def objective(trial):
            if trial.number % 3:
                return loss(trial)
            trial.report(report, step=0)
            raise optuna.TrialPruned

        return objective

    assert points(sampled(pruning(-1e9))) == points(sampled(pruning(1e9)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sampler", ["micpo", "tpe", "random"])
def test_a_resumed_search_tries_new_points_up_to_the_total(storage, sampler, capfd):
    first = points(search(storage, 2, sampler))
    resumed = points(search(storage, 5, sampler))
    assert resumed[:2] == first
    assert len(set(resumed)) == len(resumed) == len(capfd.readouterr().err.splitlines()) == 5


def test_a_grid_returns_to_an_interrupted_cell_and_ends_with_its_last(storage):
    def interrupted(trial):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(storage, 9, "grid", interrupted, GRID)
    cells = points(search(storage, 9, "grid", space=GRID), TrialState.COMPLETE)
    assert sorted(cells) == [(0.001, 8), (0.001, 16), (0.01, 8), (0.01, 16)]


def test_diverged_and_pruned_trials_count_toward_the_total(storage):
    def objective(trial):
        trial.report(trial.number, step=0)
        if trial.should_prune():
            raise optuna.TrialPruned
        return math.nan

    trials = search(storage, 6, objective=objective).trials
    assert [each.value for each in trials[:5]] == [math.inf] * 5
    assert [each.state for each in trials[5:]] == [TrialState.PRUNED]


def test_a_process_finishes_the_budget_when_its_partner_is_killed(storage):
    with ExitStack() as stack:
        workers = []
        for _ in range(2):
            command, pipe = [sys.executable, "-c", WORKER, storage], subprocess.PIPE
            workers.append(stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)))
            stack.callback(workers[-1].kill)
        assert [each.stdout.readline() for each in workers] == ["ready\n"] * 2
        for each in workers:  # both now meet a file with no tables
            print(file=each.stdin, flush=True)
        killed, _ = [int(each.stdout.readline()) for each in workers]
        workers[0].kill()
        workers[1].communicate("\n", timeout=120)
        assert workers[1].returncode == 0
    study = optuna.load_study(study_name="a", storage=storage)
    assert study.trials[killed].state == TrialState.FAIL
    assert len(points(study, TrialState.COMPLETE)) == 5
    assert len(set(points(study))) == len(study.trials) == 6


def test_a_study_refuses_other_ranges_and_a_grid_refuses_any(storage):
    search(storage, 1)
    with pytest.raises(RailedgeError, match="new name"):
        search(storage, 2, space=GRID)
    with pytest.raises(RailedgeError, match="choices for rate, units"):
        search(storage, 2, "grid")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("me:hunter2@nowhere", "not the URL"),
        ("nosuch://me:hunter2@/search", "not the URL"),
        ("postgresql+pg8000://me:x@hunter2@/search", "more than one @"),
        ("postgresql+pg8000://me:hunter2@/search", "driver pg8000 is missing"),
        ("sqlite://me:hunter2@/search.db", "Invalid SQLite URL"),
        ("sqlite:///text.db", "text.db: file is not a database"),
        ("sqlite:///absent/search.db", "unable to open"),
    ],
)
def test_bad_storage_is_explained_without_its_password(url, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "pg8000", None)
    (tmp_path / "text.db").write_text("not a database " * 20)
    with pytest.raises(RailedgeError, match=cause) as caught:
        search(url, 1)
    assert "hunter2" not in str(caught.value)
