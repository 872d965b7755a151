"""The Crested Porcupine Optimizer (CPO), and a reconstruction of the corrugation paper's MICPO.

Members of a population take turns to try a move, and keep it unless it is worse. A move is one of four
defences: sight and sound explore, odour and attack refine. The population halves and regrows twice.

MICPO starts from a tent map, replaces sight with a golden sine, shifts the odour's weight from a random
step to one toward the best member, and winds the attack into a spiral. Its factors multiply only differences
between members. A factor on a position pulls toward the origin, which flatters an optimiser on benchmarks
that have their minimum there. CPO keeps the two such factors that it was published with.
"""

import math
from collections.abc import Callable

import numpy as np

from railedge.firmware_bridge.blocks import Array

_FEWEST_MEMBERS = 4  # a move takes three others
_SMALL_POPULATION, _LARGE_POPULATION, _TURNS_EACH = 6, 30, 8
_CYCLES = 2
_ODOUR_SHARE = 0.8
_CONVERGENCE = 0.2
_LAST_WEIGHT = 0.2
_CENTRE, _UNIT = 0.5, 1 / 200  # CPO needs an origin and a unit of length: those of the usual domain, -100 to 100
_GOLDEN = math.pi * (math.sqrt(5) - 2)  # how far the golden sections of -pi to pi lie from zero


class Porcupines:
    """Minimises on the unit cube. Evaluations are numbered from 0, and may be told late, in any order or never."""

    def __init__(
        self, dimensions: int, budget: int, *, seed: int, improved: bool = True, population: int | None = None
    ) -> None:
        if population is None:
            population = min(max(budget // _TURNS_EACH, _SMALL_POPULATION), _LARGE_POPULATION)
        if population < _FEWEST_MEMBERS or budget < 1:
            raise ValueError(f"need {_FEWEST_MEMBERS} members and one evaluation, not {population} and {budget}")
        self._budget, self._seed, self._improved = budget, seed, improved
        self._turns = _turns(population, budget)
        self._points = np.random.default_rng(seed).random((population, dimensions))
        if improved:
            self._points = _tent_map(self._points)
        self._values = np.full(population, np.inf)

    @property
    def best(self) -> tuple[Array, float]:
        member = self._values.argmin()
        return self._points[member].copy(), float(self._values[member])

    def ask(self, number: int, attempt: int = 0) -> Array:
        """Draws by the number, so that processes with one seed try different points. A later attempt draws anew."""
        member, active = self._turns[number % len(self._turns)]
        if number < len(self._points) and not attempt:
            return np.array(self._points[member])
        rng = np.random.default_rng([self._seed, number, attempt])
        point = self._defend(member, active, min(number, self._budget - 1) / self._budget, rng)
        if self._improved:  # reflected, because a redraw would favour an optimum far from the walls
            return np.array(1 - np.abs(point % 2 - 1))
        return np.where((point < 0) | (point > 1), rng.random(len(point)), point)

    def tell(self, number: int, point: Array, value: float | None) -> None:
        """A missing value, or NaN, counts as the worst."""
        member, _ = self._turns[number % len(self._turns)]
        value = math.inf if value is None or math.isnan(value) else value
        if value <= self._values[member]:
            self._points[member], self._values[member] = point, value

    def _defend(self, member: int, active: int, progress: float, rng: np.random.Generator) -> Array:
        here: Array = self._points[member]
        best: Array = self._points[self._values.argmin()]
        other, second, third = self._points[(member + 1 + rng.permutation(active - 1)[:3]) % active]
        stage, defence, size, reach, speed, turn, cut = rng.random(7).tolist()
        chances, noise = rng.random((2, len(here)))
        moving = chances <= max(cut, chances.min())  # never none, which would waste an evaluation
        predator = (here + other) / 2
        diffusion = self._diffusion(member)
        signs = np.where(rng.random(len(here)) < 0.5, -1, 1)
        push = signs * (size * 2 * reach * (1 - progress) ** progress * diffusion)
        point: Array
        if stage < 0.5 and defence < 0.5:  # sight
            if self._improved:
                step = math.pi * size * _GOLDEN * np.sin(2 * math.pi * noise) * np.abs(best - predator)
                point = np.where(moving, here - step, here)
            else:
                point = here + rng.normal() * np.abs(2 * size * (best - _CENTRE) - (predator - _CENTRE))
        elif stage < 0.5:  # sound
            point = np.where(moving, predator + size * (second - third), here)
        elif defence < _ODOUR_SHARE:  # odour
            if self._improved:
                weight = _LAST_WEIGHT + (1 - _LAST_WEIGHT) * math.cos(math.pi / 2 * progress)
                step = weight * diffusion * (second - third) + progress**2 * (best - other)
            else:
                step = diffusion * (second - third) - push * _UNIT
            point = np.where(moving, other + step, here)
        else:  # attack
            force = push * noise * (other - here)
            speed = _CONVERGENCE * (1 - speed) + speed
            if self._improved:
                angle = 2 * turn - 1
                width = math.exp(math.cos(math.pi * progress))
                point = best + math.exp(width * angle) * math.cos(2 * math.pi * angle) * (speed * (best - here) - force)
            else:
                point = best + speed * (signs * (best - _CENTRE) - (here - _CENTRE)) - force
        return point

    def _diffusion(self, member: int) -> float:
        """From 1 for the best member up to e. Values count from the lowest, because mixed signs would overflow."""
        value, finite = self._values[member], self._values[np.isfinite(self._values)]
        if not math.isfinite(value):
            return math.e if value > 0 else 1.0
        lowest = finite.min()
        return math.exp((value - lowest) / ((finite - lowest).sum() or 1))


def _turns(population: int, budget: int) -> list[tuple[int, int]]:
    """For each evaluation, whose turn it is and how many members are active."""
    turns = [(member, population) for member in range(population)]
    fewest = max(population // 2, _FEWEST_MEMBERS)
    while len(turns) < budget:
        active = round(population - (population - fewest) * (len(turns) * _CYCLES / budget % 1))
        turns += [(member, active) for member in range(active)]
    return turns


def _tent_map(noise: Array) -> Array:
    """One chain for each coordinate. The noise keeps it off the map's short cycles."""
    points = noise.copy()
    for member in range(1, len(points)):
        points[member] = (2 * points[member - 1] + noise[member] / len(points)) % 1
    return points


def minimise(
    function: Callable[[Array], float | None],
    dimensions: int,
    budget: int,
    *,
    seed: int,
    improved: bool = True,
    population: int | None = None,
) -> tuple[Array, float]:
    """The best point of the unit cube, and its value, after `budget` calls. MICPO if `improved`, else CPO."""
    porcupines = Porcupines(dimensions, budget, seed=seed, improved=improved, population=population)
    for number in range(budget):
        point = porcupines.ask(number)
        porcupines.tell(number, point, function(point))
    return porcupines.best
