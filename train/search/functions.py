"""Six standard test functions that fit what the corrugation paper says of its own, whose formulas are lost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.train.search.porcupine import minimise

EVALUATIONS, POPULATION = 3000, 30

_KOWALIK_RATES = np.array([0.1957, 0.1947, 0.1735, 0.16, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246])
_KOWALIK_DOSES = 1 / np.array([0.25, 0.5, 1, 2, 4, 6, 8, 10, 12, 14, 16])
_SHEKEL_WELLS = np.array([[4, 4, 4, 4], [1, 1, 1, 1], [8, 8, 8, 8], [6, 6, 6, 6], [3, 7, 3, 7]])
_SHEKEL_WIDTHS = np.array([0.1, 0.2, 0.2, 0.4, 0.4])


@dataclass(frozen=True)
class Benchmark:
    name: str
    formula: Callable[[Array], float]
    low: float
    high: float
    optimum: Array
    minimum: float

    @property
    def dimensions(self) -> int:
        return len(self.optimum)

    def offset(self, shifted: bool, seed: int) -> Array:
        """What moves the optimum to a random place in the middle 80% of each axis, or zero."""
        if not shifted:
            return np.zeros(self.dimensions)
        # A stream of its own: the bare seed would put the optimum beside an optimiser's first point.
        place = np.random.default_rng(seed).spawn(1)[0].uniform(0.1, 0.9, self.dimensions)
        offset: Array = self.low + (self.high - self.low) * place - self.optimum
        return offset

    def on_cube(self, shifted: bool, seed: int) -> Callable[[Array], float]:
        corner = self.low - self.offset(shifted, seed)
        return lambda point: float(self.formula(corner + (self.high - self.low) * point))


def _kowalik(x: Array) -> float:
    dose = _KOWALIK_DOSES
    with np.errstate(all="ignore"):  # the model has poles inside the domain
        misfit = _KOWALIK_RATES - x[0] * dose * (dose + x[1]) / (dose * (dose + x[2]) + x[3])
    return float(misfit @ misfit)


def _shekel(x: Array) -> float:
    return -float((1 / (((x - _SHEKEL_WELLS) ** 2).sum(axis=1) + _SHEKEL_WIDTHS)).sum())


_ORIGIN = np.zeros(30)
BENCHMARKS = (
    Benchmark("F1 sphere", lambda x: float(x @ x), -100, 100, _ORIGIN, 0),
    Benchmark("F2 Schwefel 2.22", lambda x: np.abs(x).sum() + np.abs(x).prod(), -10, 10, _ORIGIN, 0),
    Benchmark("F3 Schwefel 1.2", lambda x: (x.cumsum() ** 2).sum(), -100, 100, _ORIGIN, 0),
    Benchmark("F4 Rastrigin", lambda x: (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(), -5.12, 5.12, _ORIGIN, 0),
    Benchmark("F5 Kowalik", _kowalik, -5, 5, np.array([0.192833, 0.190836, 0.123117, 0.135766]), 3.07486e-4),
    Benchmark("F6 Shekel-5", _shekel, 0, 10, np.array([4.00004, 4.00013, 4.00004, 4.00013]), -10.1532),
)


def median_best(benchmark: Benchmark, seeds: int, *, shifted: bool, improved: bool) -> float:
    """Each seed has a shift of its own."""
    run = partial(minimise, dimensions=benchmark.dimensions, budget=EVALUATIONS, population=POPULATION)
    bests = [run(benchmark.on_cube(shifted, seed), seed=seed, improved=improved)[1] for seed in range(seeds)]
    return float(np.median(bests))
