"""A bundle: a folder with a manifest, plain ONNX graphs, and reference inputs and outputs."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from railedge.edge.config import Config
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.predictions.manifest import PRECISIONS, Manifest, Precision, StoredFile
from railedge.edge.rig import ANY_CAR
from railedge.edge.stored import read_record, record_bytes, replace_file
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError, logger

MANIFEST = "manifest.json"
_MANIFEST_SUM = "manifest.sha256"
INPUT, OUTPUT = "input", "output"
_REMEDY = "Copy the bundle again, or make it again with `railedge export`."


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
        rig = self.manifest.chi.rig
        shortest_mm = self.manifest.chi.shortest_mm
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
        domain = self.manifest.domain
        shortest_mm = self.manifest.chi.shortest_mm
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
    """If this is interrupted, the checksums make `load_bundle` refuse the mix of old and new files."""
    folder.mkdir(parents=True, exist_ok=True)
    text = record_bytes(manifest)
    checksum = f"{StoredFile.of(MANIFEST, text).sha256}  {MANIFEST}\n".encode()
    for name, content in (files | {MANIFEST: text, _MANIFEST_SUM: checksum}).items():
        replace_file(folder / name, content)
    for network in ("life", "trend"):
        if network not in manifest.networks and (folder / f"{network}.fp32.onnx").exists():
            logger.warning(f"The bundle that was in {folder} had a {network} network, and this one has none.")
        for name in {f"{network}.reference.npz", *(f"{network}.{each}.onnx" for each in PRECISIONS)} - files.keys():
            (folder / name).unlink(missing_ok=True)


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise RailedgeError(f"{path} is missing from the bundle. {_REMEDY}")
    return path.read_bytes()
