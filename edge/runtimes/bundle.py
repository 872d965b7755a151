"""A bundle: a folder with a manifest, plain ONNX graphs, and reference inputs and outputs."""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, JsonValue, PositiveFloat, model_validator

from railedge.edge.config import Config
from railedge.edge.health.chi_fit import ChiFit
from railedge.edge.passes.layout import ANY_CAR
from railedge.edge.predictions.life_memory import input_shape
from railedge.edge.predictions.life_model import LifeModel
from railedge.edge.predictions.trend_model import TrendModel
from railedge.edge.roughness.response import Response
from railedge.edge.stored import Record, VersionedRecord, read_record, record_bytes, replace_file
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.errors import RailedgeError
from railedge.firmware_bridge.options import tell

MANIFEST = "manifest.json"
_MANIFEST_SUM = "manifest.sha256"
Precision = Literal["fp32", "fp16", "int8"]
PRECISIONS: tuple[Precision, ...] = ("fp32", "fp16", "int8")
INPUT, OUTPUT = "input", "output"
Domain = Literal["rail", "simulated", "bearings"]
_REMEDY = "Copy the bundle again, or make it again with `railedge export`."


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
    version: int = 1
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
        channels, points = len(self.chi.rig.layout.axes), self.chi.rig.layout.points
        outputs = len(self.life.model.weights_with_age) if self.life else 0
        return [(channels, points) if self.reads_waveforms else input_shape(channels), (outputs,)]


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    files: dict[str, bytes]

    def precisions(self, network: str) -> list[Precision]:
        return list(self.manifest.networks[network].graphs)

    def graph(self, network: str, precision: Precision = "fp32") -> bytes:
        return self.files[self.manifest.networks[network].graphs[precision].name]

    def reference(self, network: str) -> tuple[Array, Array]:
        arrays = np.load(io.BytesIO(self.files[self.manifest.networks[network].reference.name]))
        return arrays[INPUT], arrays[OUTPUT]

    def require_sensors(self, config: Config) -> None:
        rig, shortest_mm = self.manifest.chi.rig, self.manifest.chi.shortest_mm
        if rig.layout.id != (config.rig.portable if shortest_mm else config.rig).layout.id:
            raise RailedgeError(
                f"{self.folder} was made for other sensors: {rig.layout}. The config gives {config.layout}. "
                "Correct the config, or train on this car's log."
            )
        if rig.car not in (config.car.name, ANY_CAR):
            raise RailedgeError(
                f"{self.folder} was trained on the acceleration of car {rig.car!r}, and serves no other. "
                f"This is car {config.car.name!r}. Train on its own log."
            )

    def require_fit_for(self, config: Config, responses: tuple[Response, ...]) -> None:
        self.require_sensors(config)
        domain, shortest_mm = self.manifest.domain, self.manifest.chi.shortest_mm
        if domain == "simulated" and not config.track.simulated:
            raise RailedgeError(
                f"{self.folder} was trained on simulated track, and says nothing of real rail. "
                "If this feed is simulated too, set track.simulated = true."
            )
        if shortest_mm and not any(response.shortest_mm == shortest_mm for response in responses):
            raise RailedgeError(
                f"{self.folder} was trained on roughness down to {shortest_mm:g} mm, which this car is not "
                "calibrated to give. Run `railedge calibrate response`, at speeds that its sample rate supports."
            )


def load_bundle(folder: Path) -> Bundle:
    if not (folder / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise RailedgeError(f"{folder} is not a bundle: {cause}. Give the folder that `railedge export` wrote.")
    manifest = read_record(folder / MANIFEST, Manifest, _REMEDY)
    checksum = _read(folder / _MANIFEST_SUM)[:64].decode("ascii", "replace")
    files = {}
    listed = (stored for entry in manifest.networks.values() for stored in (*entry.graphs.values(), entry.reference))
    for stored in (StoredFile(name=MANIFEST, sha256=checksum), *listed):
        files[stored.name] = _read(folder / stored.name)
        if not stored.matches(files[stored.name]):
            raise RailedgeError(f"{folder / stored.name} is damaged: its checksum is wrong. {_REMEDY}")
    bundle = Bundle(folder, manifest, files)
    for name, entry in manifest.networks.items():
        is_own = all(graph.name.startswith(name) for graph in entry.graphs.values())
        if not is_own or [array.shape[1:] for array in bundle.reference(name)] != manifest.shapes(name):
            raise RailedgeError(f"{folder / MANIFEST} does not describe the bundle's {name} network. {_REMEDY}")
    return bundle


def write_bundle(folder: Path, manifest: Manifest, files: dict[str, bytes]) -> None:
    """The checksums refuse one that was cut short, or that is part old and part new."""
    folder.mkdir(parents=True, exist_ok=True)
    text = record_bytes(manifest)
    checksum = f"{StoredFile.of(MANIFEST, text).sha256}  {MANIFEST}\n".encode()
    for name, content in (files | {MANIFEST: text, _MANIFEST_SUM: checksum}).items():
        replace_file(folder / name, content)
    for network in ("life", "trend"):
        if network not in manifest.networks and (folder / f"{network}.fp32.onnx").exists():
            tell(f"The bundle that was in {folder} had a {network} network, and this one has none.")
        for name in {f"{network}.reference.npz", *(f"{network}.{each}.onnx" for each in PRECISIONS)} - files.keys():
            (folder / name).unlink(missing_ok=True)


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise RailedgeError(f"{path} is missing from the bundle. {_REMEDY}")
    return path.read_bytes()
