"""MICPO and CPO beside other libraries' optimisers, as a Markdown table of the median best value.

mealpy pins an old numpy, so the peers need an environment of their own. From the repository's root:

    python -m venv ../peers
    ../peers/bin/pip install porcupy==0.2.0 mealpy==3.0.3 pymetaheuristic==7.4.4
    PYTHONPATH=tests/view ../peers/bin/python tests/benchmarks/optimisers.py [SEEDS]

Peers search each function's own domain, with their default settings. Every call of the function counts, and a run
is cut off at the last one allowed. Each peer's schedule is as long as fits in those calls.
"""

import sys
from contextlib import suppress
from functools import partial

import numpy as np
import pymetaheuristic
from mealpy import GWO, RIME, WOA, FloatVar
from porcupy.cpo import cpo

from railedge.train.search.functions import BENCHMARKS, EVALUATIONS, POPULATION
from railedge.train.search.porcupine import minimise

SWEEPS = EVALUATIONS // POPULATION - 1
PORCUPY_SWEEPS = 160  # its population shrinks, so these take 3,000 calls


class Spent(BaseException):
    """Not an Exception, which a library might swallow."""


def ours(function, low, high, seed, improved):
    def on_cube(point):
        return function(low + (high - low) * point)

    minimise(on_cube, len(low), EVALUATIONS, seed=seed, improved=improved, population=POPULATION)


def porcupy(function, low, high, seed):
    np.random.seed(seed)
    cpo(function, low, high, pop_size=POPULATION, max_iter=PORCUPY_SWEEPS)


def mealpy(function, low, high, seed, kind):
    problem = {"obj_func": function, "bounds": FloatVar(low, high), "minmax": "min", "log_to": None}
    kind(epoch=SWEEPS, pop_size=POPULATION).solve(problem, seed=seed)


def dung_beetles(function, low, high, seed):
    settings = {"population_size": POPULATION, "max_steps": SWEEPS, "max_iterations": SWEEPS, "store_history": False}
    pymetaheuristic.optimize("dbo", function, list(low), list(high), seed=seed, **settings)


def random_search(function, low, high, seed):
    for point in np.random.default_rng(seed).uniform(low, high, (EVALUATIONS, len(low))):
        function(point)


OPTIMISERS = {
    "MICPO": partial(ours, improved=True),
    "CPO": partial(ours, improved=False),
    "porcupy CPO": porcupy,
    "WOA": partial(mealpy, kind=WOA.OriginalWOA),
    "GWO": partial(mealpy, kind=GWO.OriginalGWO),
    "RIME": partial(mealpy, kind=RIME.OriginalRIME),
    "DBO": dung_beetles,
    "Random": random_search,
}


def best(optimiser, benchmark, shifted, seed):
    offset, values = benchmark.offset(shifted, seed), []

    def counted(point):
        values.append(float(benchmark.formula(np.asarray(point) - offset)))
        if len(values) == EVALUATIONS:
            raise Spent
        return values[-1]

    with suppress(Spent):
        optimiser(
            counted, *(np.full(benchmark.dimensions, float(end)) for end in (benchmark.low, benchmark.high)), seed
        )
    if len(values) != EVALUATIONS:
        raise RuntimeError(f"{optimiser} stopped after {len(values)} of {EVALUATIONS} evaluations")
    return np.nanmin(values)


def main(seeds=11):
    print(f"| Function | Optimum | {' | '.join(OPTIMISERS)} |\n|---|---|{'---:|' * len(OPTIMISERS)}")
    for shifted in (False, True):
        for benchmark in BENCHMARKS:
            bests = [[best(each, benchmark, shifted, seed) for seed in range(seeds)] for each in OPTIMISERS.values()]
            cells = " | ".join(f"{value:.{6 if value < 0 else 3}g}" for value in np.median(bests, axis=1))
            print(f"| {benchmark.name} | {'shifted' if shifted else 'centred'} | {cells} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
