"""How far a training has got: told to the user, and kept on disk so that the same command carries on."""

import hashlib
import pickle
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import nn

from railedge.edge.stored import replacing
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import logger

UNLOADABLE = (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, OSError)
_SAVE_EVERY_S = 10.0


class Progress:
    """With no folder it keeps nothing and says nothing."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder, self._job = folder, ""
        self._started_s = self._saved_s = time.monotonic()

    def begin(self, description: str, arrays: Iterable[Array]) -> None:
        """Only the very same job is resumed."""
        if self._folder:
            digest = hashlib.sha256(description.encode())
            for array in arrays:
                digest.update(array.data)
            self._job = digest.hexdigest()[:16]
            self._folder.mkdir(parents=True, exist_ok=True)

    def say(self, message: str) -> None:
        if self._folder:
            logger.info(message)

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

    def note(self, name: str, batch: int, batches: int, network: nn.Module, optimiser: torch.optim.Optimizer) -> None:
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
        logger.info(f"{name.capitalize()}: batch {batch:,} of {batches:,}, at {self._saved_s - self._started_s:.0f} s")

    def discard(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, name: str) -> Path:
        assert self._folder
        return self._folder / f"{self._job}-{name.replace(' ', '-')}.pt"
