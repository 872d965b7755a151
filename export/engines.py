"""A bundle's graphs to TensorRT engines, on the board that will run them."""

from contextlib import closing, suppress
from typing import Any

import numpy as np

from railedge.edge.runtimes.bundle import Bundle, Precision, StoredFile
from railedge.edge.runtimes.engine_cache import Engine, EngineIndex, engine_folder, index_path, plan_name, read_plan
from railedge.edge.runtimes.gpu import Gpu
from railedge.edge.runtimes.onnx_runner import OnnxRunner
from railedge.edge.runtimes.runner import Runner, RuntimeFailure, check_against_reference, latencies_ms
from railedge.edge.runtimes.tensorrt_runner import TensorRtRunner
from railedge.edge.stored import replace_file, write_record
from railedge.firmware_bridge.options import tell
from railedge.firmware_bridge.tables import table

_WORKSPACE_BYTES = 1 << 29
_HEADINGS = ("network", "runtime", "", "RMS error", "p50 ms", "p99 ms", "")


def compile_bundle(bundle: Bundle, gpu: Gpu) -> str:
    """Keeps an engine only once it has reproduced the reference outputs. Gives the table of what was tried."""
    engine_folder(bundle).mkdir(exist_ok=True)
    rows: list[list[object]] = []
    passed, failures = {}, []
    for network in bundle.manifest.networks:
        engines = {}
        for precision in bundle.precisions(network):
            try:
                engine, action = _engine(bundle, network, precision, gpu)
                engines[engine] = action
            except RuntimeFailure as failure:
                failures.append(f"{network} in {precision.upper()}: {failure}")
                tell(f"Left out {failures[-1]}")
                rows.append([network, f"TensorRT {precision.upper()}", "FAILED", None, None, None, None])
        ranked = passed[network] = tuple(sorted(engines, key=lambda engine: engine.p50_ms))
        for engine in ranked:
            figures = engine.error, engine.p50_ms, engine.p99_ms, "chosen" * (engine is ranked[0])
            rows.append([network, f"TensorRT {engine.precision.upper()}", engines[engine], *figures])
        on_cpu = _measure(OnnxRunner(bundle.graph(network)), bundle, network, "fp32")
        rows.append([network, "ONNX Runtime FP32, CPU", None, *on_cpu.values(), None])
    write_record(index_path(bundle), EngineIndex(gpu=gpu.identity, passed=passed))
    names = {engine.plan.name for engines in passed.values() for engine in engines}
    for path in engine_folder(bundle).glob("*.plan"):
        if path.name not in names:
            path.unlink()
    if lacking := [network for network, engines in passed.items() if not engines]:
        cause = next(failure for failure in failures if failure.startswith(lacking[0]))
        raise RuntimeFailure(f"no engine passed for {cause} The daemon will use the CPU.")
    return table(gpu.identity, _HEADINGS, rows) if rows else "The bundle has no network, so there is nothing to build."


def _engine(bundle: Bundle, network: str, precision: Precision, gpu: Gpu) -> tuple[Engine, str]:
    name = plan_name(bundle, network, precision, gpu.identity)

    def proven(plan: bytes) -> Engine:
        figures = _measure(TensorRtRunner(plan, gpu), bundle, network, precision)
        return Engine(plan=StoredFile.of(name, plan), precision=precision, **figures)

    with suppress(RuntimeFailure):
        return proven(read_plan(bundle, network, gpu.identity, precision)[0]), "kept"
    tell(f"Building {network} in {precision.upper()}.")
    plan = build_engine(bundle.graph(network, precision), gpu)
    engine = proven(plan)
    replace_file(engine_folder(bundle) / name, plan)
    return engine, "built"


def _measure(runner: Runner, bundle: Bundle, network: str, precision: Precision) -> dict[str, float]:
    inputs, outputs = bundle.reference(network)
    with closing(runner):
        error = check_against_reference(
            runner, inputs, outputs, bundle.manifest.networks[network].graphs[precision].tolerance
        )
        p50_ms, p99_ms = np.percentile(latencies_ms(runner, inputs), [50, 99]).tolist()
    return {"error": error, "p50_ms": p50_ms, "p99_ms": p99_ms}


def build_engine(graph: bytes, gpu: Gpu) -> bytes:
    """The graph's own types set the precision, which is the one way that TensorRT 10 and 11 share."""
    trt: Any = gpu.trt
    try:
        builder = trt.Builder(gpu.logger)
    except TypeError:  # which is how the bindings report a null builder
        raise RuntimeFailure("TensorRT could not start its builder. Its own messages are above.") from None
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, gpu.logger)
    if not parser.parse(graph):
        causes = "; ".join(parser.get_error(number).desc() for number in range(parser.num_errors))
        raise RuntimeFailure(f"TensorRT cannot read the graph: {causes}")
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    config.clear_flag(trt.BuilderFlag.TF32)  # on by default, and it keeps only 10 bits of FP32's 23
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise RuntimeFailure("TensorRT could not build the engine. Its own messages are above.")
    return bytes(plan)
