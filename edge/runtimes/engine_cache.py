"""Where `compile` leaves its engines, and how the daemon knows that they still hold."""

import hashlib
from pathlib import Path

from railedge.edge.runtimes.bundle import Bundle
from railedge.edge.runtimes.gpu import Gpu
from railedge.edge.runtimes.runner import RuntimeFailure


def engine_folder(bundle: Bundle) -> Path:
    return bundle.folder / "engines"


def engine_path(bundle: Bundle, network: str, gpu: Gpu) -> Path:
    """The name holds all that an engine depends on, so a stale one is never found."""
    key = hashlib.sha256(bundle.graph(network) + gpu.identity.encode()).hexdigest()[:16]
    return engine_folder(bundle) / f"{network}.fp32.{key}.plan"


def read_engine(bundle: Bundle, network: str, gpu: Gpu) -> bytes:
    path = engine_path(bundle, network, gpu)
    if not path.exists():
        state = "stale" if any(engine_folder(bundle).glob(f"{network}.*.plan")) else "not built"
        raise RuntimeFailure(
            f"the {network} engine is {state} for {gpu.identity}. Run `railedge compile {bundle.folder}`."
        )
    return path.read_bytes()
