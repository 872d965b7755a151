"""Trained models on disk: tensors and one JSON text, which load with `weights_only`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import torch
from torch import nn

from railedge.edge.predictions.life_model import Curve, LifeModel
from railedge.edge.predictions.trend_model import TrendModel
from railedge.edge.stored import VersionedRecord, parse_record, replacing
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.datasets.life import Identity
from railedge.train.fitting.chi import ChiCheckpoint, load_chi
from railedge.train.fitting.examples import Sample
from railedge.train.fitting.loop import UNLOADABLE
from railedge.train.networks.layers import Ensemble, SideBySide
from railedge.train.networks.life import LifeScaling, Reader
from railedge.train.networks.trend import TrendNetwork, TrendScales
from railedge.train.settings import COMMANDS, LifeSettings, TrendSettings


class _Notes(VersionedRecord):
    version: int = 1
    lives: tuple[Identity, ...]
    serves: str  # the id of what the network was trained against


class LifeNotes(_Notes):
    settings: LifeSettings
    shape: tuple[int, int]
    model: LifeModel
    age_alone: Curve  # the baseline

    def build(self) -> nn.Module:
        settings = self.settings
        parts = (
            Ensemble(Reader(settings, reading, *self.shape) for _ in range(settings.members))
            for reading in settings.readings
        )
        return nn.Sequential(LifeScaling(settings, self.shape[0]), SideBySide(parts))

    @staticmethod
    def needs(chi: ChiCheckpoint) -> str:
        return f"{chi.domain} {chi.fit.rig.id} {chi.fit.speed_range_mps} {chi.fit.shortest_mm}"


class TrendNotes(_Notes):
    settings: TrendSettings
    scales: TrendScales
    model: TrendModel

    def build(self) -> nn.Module:
        return Ensemble(TrendNetwork(self.settings, self.scales) for _ in range(self.settings.members))

    @staticmethod
    def needs(chi: ChiCheckpoint) -> str:
        return chi.fit.id


Notes = TypeVar("Notes", LifeNotes, TrendNotes)
_COMMANDS = {LifeNotes: COMMANDS[LifeSettings], TrendNotes: COMMANDS[TrendSettings]}


@dataclass(frozen=True)
class Checkpoint(Generic[Notes]):
    notes: Notes
    network: nn.Module
    sample: Sample

    def save(self, folder: Path) -> None:
        content = {
            "notes": self.notes.model_dump_json(),
            "weights": self.network.state_dict(),
            "sample": [torch.tensor(array) for array in self.sample],
        }
        with replacing(folder / f"{_COMMANDS[type(self.notes)]}.pt") as draft, draft.open("wb") as file:
            torch.save(content, file)


@dataclass(frozen=True)
class Models:
    chi: ChiCheckpoint
    life: Checkpoint[LifeNotes] | None
    trend: Checkpoint[TrendNotes] | None

    @property
    def seen(self) -> list[Identity]:
        return [*self.chi.lives, *(each for model in (self.life, self.trend) if model for each in model.notes.lives)]

    @property
    def reads_waveforms(self) -> bool:
        return self.life is not None and self.life.notes.settings.input == "waveform"


def load_models(folder: Path) -> Models:
    chi = load_chi(folder)
    return Models(chi, _load(folder, LifeNotes, chi), _load(folder, TrendNotes, chi))


def _load(folder: Path, kind: type[Notes], chi: ChiCheckpoint) -> Checkpoint[Notes] | None:
    path = folder / f"{_COMMANDS[kind]}.pt"
    remedy = f"Run `railedge train {_COMMANDS[kind]}` again."
    if not path.exists():
        return None
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
        notes = parse_record(content["notes"], str(path), kind, remedy)
        network = notes.build()
        network.load_state_dict(content["weights"])
        sample = Sample(*(tensor.numpy() for tensor in content["sample"]))
    except UNLOADABLE:
        raise RailedgeError(f"{path} is damaged, or is no railedge checkpoint. {remedy}") from None
    if notes.serves != kind.needs(chi):
        raise RailedgeError(f"{path} was trained before the CHI was fitted anew. {remedy}")
    return Checkpoint(notes, network.eval(), sample)
