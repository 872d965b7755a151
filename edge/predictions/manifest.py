"""A bundle's manifest: the CHI fit, and what each network expects and was trained on."""

import hashlib
from typing import Literal

from pydantic import Field, JsonValue, PositiveFloat, model_validator

from railedge.edge.measurements.chi_fit import ChiFit
from railedge.edge.predictions.life_memory import input_shape
from railedge.edge.predictions.life_model import LifeModel
from railedge.edge.predictions.trend_model import TrendModel
from railedge.edge.stored import Record, VersionedRecord

Precision = Literal["fp32", "fp16", "int8"]
PRECISIONS: tuple[Precision, ...] = ("fp32", "fp16", "int8")
Domain = Literal["rail", "simulated", "bearings"]


class StoredFile(Record):
    name: str = Field(pattern=r"^\w[\w.]*$")
    sha256: str

    @classmethod
    def of(cls, name: str, content: bytes) -> "StoredFile":
        return cls(name=name, sha256=hashlib.sha256(content).hexdigest())

    def matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256


class Graph(StoredFile):
    tolerance: PositiveFloat  # the RMS by which any runtime's outputs may differ from the reference


class Origin(Record):
    lives: int
    settings: dict[str, JsonValue]
    checked_on_held_out: bool


class NetworkEntry(Record):
    graphs: dict[Precision, Graph]  # those that passed the accuracy gate
    reference: StoredFile  # .npz of inputs, and of PyTorch's outputs for them
    origin: Origin

    @model_validator(mode="after")
    def _check_graphs(self) -> "NetworkEntry":
        if "fp32" not in self.graphs:
            raise ValueError("the FP32 graph is missing")
        return self


class LifeEntry(NetworkEntry):
    model: LifeModel


class TrendEntry(NetworkEntry):
    model: TrendModel


class Manifest(VersionedRecord):
    version: int = 2
    domain: Domain
    chi: ChiFit
    life: LifeEntry | None = None
    trend: TrendEntry | None = None

    @property
    def networks(self) -> dict[str, NetworkEntry]:
        return {name: entry for name, entry in (("life", self.life), ("trend", self.trend)) if entry}

    @property
    def reads_waveforms(self) -> bool:
        return self.life is not None and self.life.model.input == "waveform"

    def shapes(self, network: str) -> list[tuple[int, ...]]:
        """Of one input and one output."""
        if network == "trend" and self.trend:
            return [(self.trend.model.window,), (self.trend.model.horizon,)]
        channels = len(self.chi.rig.layout.axes)
        points = self.chi.rig.layout.points
        outputs = len(self.life.model.weights_with_age) if self.life else 0
        return [(channels, points) if self.reads_waveforms else input_shape(channels), (outputs,)]
