"""The training loop and the folds that both networks share. A stopped training resumes from its saved state."""

import hashlib
import logging
import math
import os
import pickle
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from railedge.edge.stored import replacing
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError, logger, progress
from railedge.train.networks.layers import Ensemble
from railedge.train.settings import Recipe

_WARM_UP = 0.1
_WEIGHT_DECAY = 0.3
_LARGE_EXAMPLE = 4096  # values; threads only slow down a network that is given fewer
_PREDICTED_AT_ONCE = 1 << 19  # values
_THREADS = torch.get_num_threads()

UNLOADABLE = (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, OSError)
_SAVE_EVERY_S = 10.0

Item = TypeVar("Item")

INTERVAL = (0.1, 0.9)


class Diverged(RailedgeError):
    """The loss is no longer finite. A search treats this as a bad trial."""


@dataclass(frozen=True)
class TrainingTask:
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


class ResumeState:
    """Saves the state of each network as it trains. With no folder, it saves nothing and logs nothing."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder, self._job = folder, ""
        self._started_s = self._saved_s = time.monotonic()

    def begin(self, description: str, arrays: Iterable[Array]) -> None:
        """Names the saved files by a hash of the settings and the data, so that only the same job is resumed."""
        if self._folder:
            digest = hashlib.sha256(description.encode())
            for array in arrays:
                digest.update(array.data)
            self._job = digest.hexdigest()[:16]
            self._folder.mkdir(parents=True, exist_ok=True)

    def say(self, message: str, level: int = logging.INFO) -> None:
        if self._folder:
            logger.log(level, message)

    def restore(self, name: str, network: nn.Module, optimiser: torch.optim.Optimizer) -> int:
        """Gives the number of batches that are already done."""
        if not self._folder or not self._path(name).exists():
            return 0
        try:
            state = torch.load(self._path(name), map_location="cpu", weights_only=True)
        except UNLOADABLE:
            return 0
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        torch.set_rng_state(state["random"])
        if torch.cuda.is_available() and state["cuda_random"] is not None:
            torch.cuda.set_rng_state(state["cuda_random"])
        logger.info(f"Resuming {name} after batch {state['batch']:,}.")
        return int(state["batch"])

    def save_if_due(
        self, name: str, batch: int, batches: int, network: nn.Module, optimiser: torch.optim.Optimizer
    ) -> None:
        if not self._folder or (batch < batches and time.monotonic() - self._saved_s < _SAVE_EVERY_S):
            return
        state = {
            "batch": batch,
            "network": network.state_dict(),
            "optimiser": optimiser.state_dict(),
            "random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state() if torch.cuda.is_available() else None,
        }
        with replacing(self._path(name)) as draft, draft.open("wb") as file:
            torch.save(state, file)
        self._saved_s = time.monotonic()
        if batch == batches:
            logger.info(f"{name.capitalize()}: {batches:,} batches done, at {self._saved_s - self._started_s:.0f} s")

    def discard(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, name: str) -> Path:
        assert self._folder
        return self._folder / f"{self._job}-{name.replace(' ', '-')}.pt"


def fit_ensemble(task: TrainingTask, seed: int, resume: ResumeState) -> Ensemble:
    everything = np.ones(len(task.arrays[0]), bool)
    count = task.recipe.members
    return Ensemble(
        fit_network(task, everything, (seed, 0, n), resume, f"{task.name}network {n + 1} of {count}")
        for n in range(count)
    ).eval()


def fit_folds(task: TrainingTask, folds: Array, seed: int, resume: ResumeState) -> Iterator[nn.Module]:
    """For each fold in turn, a network that never saw it."""
    count = int(folds.max()) + 1
    for fold in range(count):
        yield fit_network(task, folds != fold, (seed, 1, fold), resume, f"{task.name}fold {fold + 1} of {count}")


def fit_network(task: TrainingTask, chosen: Array, seeds: tuple[int, ...], resume: ResumeState, name: str) -> nn.Module:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS is deterministic only with this
    torch.backends.cudnn.deterministic = True
    torch.set_num_threads(_THREADS if task.arrays[0][0].size > _LARGE_EXAMPLE else 1)
    rng = np.random.default_rng(seeds)
    recipe = task.recipe
    batches = task.batches(float(chosen.mean()))
    torch.manual_seed(int(rng.integers(2**62)))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = task.build().to(device).train()
    decay = _WEIGHT_DECAY if recipe.anneal else 0.0
    optimiser = torch.optim.AdamW(network.parameters(), recipe.learning_rate, weight_decay=decay, fused=True)
    done = resume.restore(name, network, optimiser)
    with progress(f"Training {name}") as show:
        for batch, rows in enumerate(islice(_draw(task, chosen, rng), done, batches), done + 1):
            if recipe.anneal:
                share = batch / (batches + 1)
                factor = min(share / _WARM_UP, (1 + math.cos(math.pi * share)) / 2)
                optimiser.param_groups[0]["lr"] = recipe.learning_rate * factor
            loss = task.loss(network, *(torch.from_numpy(array[rows]).to(device) for array in task.arrays))
            if not loss.isfinite():
                raise Diverged("training diverged. Look for extreme values in the data, or lower learning_rate.")
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
            optimiser.step()
            resume.save_if_due(name, batch, batches, network, optimiser)
            show(batch / batches)
    return network.cpu().eval()


def _draw(task: TrainingTask, chosen: Array, rng: np.random.Generator) -> Iterator[Array]:
    rows = np.flatnonzero(chosen)
    size = task.recipe.batch
    while True:
        if task.weights is None:
            yield from np.array_split(rng.permutation(rows), min(math.ceil(len(rows) / size), len(rows) // 2))
        else:
            yield from rng.choice(rows, (256, size), p=task.weights[rows] / task.weights[rows].sum())


def predict(network: nn.Module, inputs: Array) -> Array:
    parts = torch.split(torch.tensor(inputs, dtype=torch.float32), max(1, _PREDICTED_AT_ONCE // inputs[0].size))
    with torch.inference_mode():
        return np.concatenate([network(part).numpy() for part in parts])


def assign_folds(counts: Sequence[bool], most: int) -> Array:
    """The fold of each life. Each fold has about as many of the lives for which `counts` is true.

    Neighbours share a fold, since one patch of damage spans several segments.
    """
    before = np.maximum(np.cumsum(counts) - 1, 0)
    return np.asarray(before * min(most, sum(counts)) // sum(counts))


def splits(lives: Sequence[Item], counts: Sequence[bool], most: int) -> list[tuple[list[Item], list[Item]]]:
    """The lives outside each fold, and those inside it."""
    folds = assign_folds(counts, most)
    return [(list(compress(lives, folds != fold)), list(compress(lives, folds == fold))) for fold in np.unique(folds)]


def weighted_quantiles(values: Array, weights: Array, shares: tuple[float, ...]) -> Array:
    order = np.argsort(values)  # numpy's own takes weights only from 2.0
    below = np.cumsum(weights[order]) - weights[order] / 2
    return np.asarray(np.interp(np.multiply(shares, weights.sum()), below, values[order]))
