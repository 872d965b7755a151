"""Trained networks on disk: tensors and one JSON text, which load with `weights_only`."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import torch
from torch import nn

from railedge.edge.stored import VersionedRecord, parse_record, replacing
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.errors import RailedgeError
from railedge.train.fitting.chi import ChiCheckpoint
from railedge.train.networks.life import LifeNetwork, LifeSettings
from railedge.train.networks.trend import TrendNetwork, TrendSettings


class _Notes(VersionedRecord):
    version: int = 1
    lives: tuple[str, ...]
    serves: str  # the id of what the network was trained against


class LifeNotes(_Notes):
    settings: LifeSettings
    durations_s: tuple[float, ...]  # of the training lives, for the age-alone baseline

    def build(self) -> nn.Module:
        return LifeNetwork(self.settings)

    @staticmethod
    def needs(chi: ChiCheckpoint) -> str:
        return f"{chi.domain} {chi.fit.rig.id} {chi.fit.speed_range_mps} {chi.fit.shortest_mm}"


class TrendNotes(_Notes):
    settings: TrendSettings
    step_s: float

    def build(self) -> nn.Module:
        return TrendNetwork(self.settings)

    @staticmethod
    def needs(chi: ChiCheckpoint) -> str:
        return chi.fit.id


Notes = TypeVar("Notes", LifeNotes, TrendNotes)
_COMMANDS = {LifeNotes: "rul", TrendNotes: "trend"}


@dataclass(frozen=True)
class Checkpoint(Generic[Notes]):
    notes: Notes
    network: nn.Module
    examples: Array  # real inputs, against which every later runtime is checked

    def save(self, folder: Path) -> None:
        content = {
            "notes": self.notes.model_dump_json(),
            "weights": self.network.state_dict(),
            "examples": torch.tensor(self.examples),
        }
        with replacing(folder / f"{_COMMANDS[type(self.notes)]}.pt") as draft, draft.open("wb") as file:
            torch.save(content, file)


def load_checkpoint(folder: Path, kind: type[Notes], chi: ChiCheckpoint) -> Checkpoint[Notes] | None:
    path, remedy = folder / f"{_COMMANDS[kind]}.pt", f"Run `railedge train {_COMMANDS[kind]}` again."
    if not path.exists():
        return None
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
        notes = parse_record(content["notes"], str(path), kind, remedy)
        network = notes.build()
        network.load_state_dict(content["weights"])
        examples = content["examples"].numpy()
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, OSError):
        raise RailedgeError(f"{path} is damaged, or is no railedge checkpoint. {remedy}") from None
    if notes.serves != kind.needs(chi):
        raise RailedgeError(f"{path} was trained before the CHI was fitted anew. {remedy}")
    return Checkpoint(notes, network.eval(), examples)
