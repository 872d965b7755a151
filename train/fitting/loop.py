"""The training loop that both networks share."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.fitting.progress import Progress
from railedge.train.networks.ensemble import Ensemble
from railedge.train.settings import Recipe

_WARM_UP = 0.1
_WEIGHT_DECAY = 0.3
_LARGE_EXAMPLE = 4096  # values; threads only slow down a network that is given fewer
_PREDICTED_AT_ONCE = 1 << 19  # values
_THREADS = torch.get_num_threads()


class Diverged(RailedgeError):
    """A search takes this for a bad trial."""


@dataclass(frozen=True)
class Lesson:
    """What a network is to learn. The loss takes the network, and a batch of each array."""

    build: Callable[[], nn.Module]
    loss: Callable[..., Tensor]
    arrays: tuple[Array, ...]
    recipe: Recipe
    passes: int  # in an epoch
    default_batches: int
    name: str = ""  # where there are several
    weights: Array | None = None  # how often each example is drawn. Without them, each is drawn once an epoch.

    def batches(self, share: float = 1.0) -> int:
        epochs = self.recipe.epochs
        return epochs * math.ceil(self.passes * share / self.recipe.batch) if epochs else self.default_batches


def fit_ensemble(lesson: Lesson, seed: int, progress: Progress) -> Ensemble:
    everything, count = np.ones(len(lesson.arrays[0]), bool), lesson.recipe.members
    return Ensemble(
        fit_network(lesson, everything, (seed, 0, n), progress, f"{lesson.name}network {n + 1} of {count}")
        for n in range(count)
    ).eval()


def fit_folds(lesson: Lesson, folds: Array, seed: int, progress: Progress) -> Iterator[nn.Module]:
    """For each fold in turn, a network that never saw it."""
    count = int(folds.max()) + 1
    for fold in range(count):
        yield fit_network(lesson, folds != fold, (seed, 1, fold), progress, f"{lesson.name}fold {fold + 1} of {count}")


def fit_network(lesson: Lesson, chosen: Array, seeds: tuple[int, ...], progress: Progress, name: str) -> nn.Module:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS repeats itself only with this
    torch.backends.cudnn.deterministic = True
    torch.set_num_threads(_THREADS if lesson.arrays[0][0].size > _LARGE_EXAMPLE else 1)
    rng, recipe, batches = np.random.default_rng(seeds), lesson.recipe, lesson.batches(float(chosen.mean()))
    torch.manual_seed(int(rng.integers(2**62)))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = lesson.build().to(device).train()
    decay = _WEIGHT_DECAY * recipe.anneal
    optimiser = torch.optim.AdamW(network.parameters(), recipe.learning_rate, weight_decay=decay, fused=True)
    done = progress.restore(name, network, optimiser)
    for batch, rows in enumerate(islice(_draw(lesson, chosen, rng), done, batches), done + 1):
        if recipe.anneal:
            share = batch / (batches + 1)
            factor = min(share / _WARM_UP, (1 + math.cos(math.pi * share)) / 2)
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * factor
        loss = lesson.loss(network, *(torch.from_numpy(array[rows]).to(device) for array in lesson.arrays))
        if not loss.isfinite():
            raise Diverged("training diverged. Look for extreme values in the data, or lower learning_rate.")
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.step()
        progress.note(name, batch, batches, network, optimiser)
    return network.cpu().eval()


def _draw(lesson: Lesson, chosen: Array, rng: np.random.Generator) -> Iterator[Array]:
    rows, size = np.flatnonzero(chosen), lesson.recipe.batch
    while True:
        if lesson.weights is None:
            yield from np.array_split(rng.permutation(rows), min(math.ceil(len(rows) / size), len(rows) // 2))
        else:
            yield from rng.choice(rows, (256, size), p=lesson.weights[rows] / lesson.weights[rows].sum())


def predict(network: nn.Module, inputs: Array) -> Array:
    parts = torch.split(torch.tensor(inputs, dtype=torch.float32), max(1, _PREDICTED_AT_ONCE // inputs[0].size))
    with torch.inference_mode():
        return np.concatenate([network(part).numpy() for part in parts])
