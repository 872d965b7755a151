"""The engines that `compile` has built and ranked, and the checks that they are still valid."""

import hashlib
from contextlib import suppress
from pathlib import Path

from railedge.edge.predictions.manifest import Precision, StoredFile
from railedge.edge.runtimes.bundle import Bundle
from railedge.edge.runtimes.runner import RuntimeFailure
from railedge.edge.stored import Record, VersionedRecord, read_record, replace_file, write_record
from railedge.firmware_bridge.common.messages import RailedgeError

# Part of each engine's name. It changes whenever the builder's options do.
BUILD_OPTIONS = "strongly typed, no TF32"


class Engine(Record):
    plan: StoredFile
    precision: Precision
    error: float
    p50_ms: float
    p99_ms: float
    cpu_ms: float  # of the same network, at the same time


class EngineIndex(VersionedRecord):
    version: int = 1
    gpu: str
    passed: dict[str, tuple[Engine, ...]]  # by network, fastest first


def engine_folder(bundle: Bundle) -> Path:
    return bundle.folder / "engines"


def index_path(bundle: Bundle) -> Path:
    return engine_folder(bundle) / "engines.json"


def plan_name(bundle: Bundle, network: str, precision: Precision, gpu: str) -> str:
    """The name has a hash of all that the engine depends on, so a stale engine is never loaded."""
    key = hashlib.sha256(bundle.graph(network, precision) + f"{gpu} {BUILD_OPTIONS}".encode()).hexdigest()[:16]
    return f"{network}.{precision}.{key}.plan"


def read_plan(bundle: Bundle, network: str, gpu: str, precision: Precision | None = None) -> tuple[bytes, Engine]:
    """The fastest engine that passed, or that of one precision. TensorRT is never shown a damaged file."""
    remedy = f"Run `railedge compile {bundle.folder}`."

    def unusable(state: str) -> RuntimeFailure:
        return RuntimeFailure(f"the {network} engine is {state} for {gpu}. {remedy}")

    try:
        engines = read_record(index_path(bundle), EngineIndex, remedy).passed.get(network, ())
    except RailedgeError as error:
        raise RuntimeFailure(str(error)) from None
    except OSError:
        engines = ()
    engine = next((each for each in engines if precision in (None, each.precision)), None)
    if engine is None:
        raise unusable("not built")
    is_offered = engine.precision in bundle.precisions(network)
    if not is_offered or engine.plan.name != plan_name(bundle, network, engine.precision, gpu):
        raise unusable("stale")
    with suppress(OSError):
        if engine.plan.matches(plan := (engine_folder(bundle) / engine.plan.name).read_bytes()):
            return plan, engine
    raise unusable("damaged")


class EngineCache:
    """The engines on disk. Each is saved as soon as it passes, so a later fault of the device does not lose it."""

    def __init__(self, bundle: Bundle, gpu: str) -> None:
        self.bundle = bundle
        self.gpu = gpu
        self.engines: dict[tuple[str, Precision], tuple[bytes, Engine]] = {}
        engine_folder(bundle).mkdir(exist_ok=True)
        for network in bundle.manifest.networks:
            for precision in bundle.precisions(network):
                with suppress(RuntimeFailure):
                    self.engines[network, precision] = read_plan(bundle, network, gpu, precision)

    def ranked(self, network: str) -> tuple[Engine, ...]:
        own = (engine for (name, _), (_, engine) in self.engines.items() if name == network)
        return tuple(sorted(own, key=lambda engine: engine.p50_ms))

    def put(self, network: str, plan: bytes, engine: Engine) -> None:
        replace_file(engine_folder(self.bundle) / engine.plan.name, plan)
        self.engines[network, engine.precision] = plan, engine
        self._write_index()

    def remove_unused(self) -> None:
        self._write_index()
        names = {engine.plan.name for _, engine in self.engines.values()}
        for path in engine_folder(self.bundle).glob("*.plan"):
            if path.name not in names:
                path.unlink()

    def _write_index(self) -> None:
        passed = {network: self.ranked(network) for network in self.bundle.manifest.networks}
        write_record(index_path(self.bundle), EngineIndex(gpu=self.gpu, passed=passed))
