"""A bundle's graphs to TensorRT engines, on the board that will run them."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from railedge.edge.predictions.manifest import Precision, StoredFile
from railedge.edge.runtimes.bundle import Bundle
from railedge.edge.runtimes.engine_cache import Engine, EngineCache, plan_name
from railedge.edge.runtimes.gpu import Gpu
from railedge.edge.runtimes.onnx_runner import OnnxRunner
from railedge.edge.runtimes.runner import Runner, RuntimeFailure, WrongAnswers, check_against_reference, latencies_ms
from railedge.edge.runtimes.tensorrt_runner import TensorRtRunner
from railedge.firmware_bridge.common.messages import logger
from railedge.firmware_bridge.common.tables import table

_WORKSPACE_BYTES = 1 << 29
_HEADINGS = ("network", "runtime", "", "RMS error", "p50 ms", "p99 ms", "")


def compile_bundle(bundle: Bundle, gpu: Gpu) -> Iterator[str]:
    """Keeps an engine only once it has reproduced the reference outputs. Yields the table of what was tried."""
    cache = EngineCache(bundle, gpu.identity)
    failures = {}
    rows: list[list[object]] = []
    for network in bundle.manifest.networks:
        on_cpu = _measure(OnnxRunner(bundle.graph(network)), bundle, network, "fp32")
        actions = {}
        causes = []
        for precision in bundle.precisions(network):
            try:
                actions[precision] = _keep_or_build(cache, network, precision, gpu, on_cpu["p50_ms"])
            except RuntimeFailure as failure:
                causes.append(f"{network} in {precision.upper()}: {failure}")
                logger.warning(f"Failed: {causes[-1]}")
                rows.append([network, f"TensorRT {precision.upper()}", "FAILED", None, None, None, None])
        for rank, engine in enumerate(cache.ranked(network)):
            if engine.precision in actions:
                figures = engine.error, engine.p50_ms, engine.p99_ms, "chosen" if rank == 0 else ""
                rows.append([network, f"TensorRT {engine.precision.upper()}", actions[engine.precision], *figures])
        rows.append([network, "ONNX Runtime FP32, CPU", None, *on_cpu.values(), None])
        if not actions:
            failures[network] = causes[0]
    cache.remove_unused()
    yield table(gpu.identity, _HEADINGS, rows)
    if failures:
        raise RuntimeFailure(f"no engine passed for {' Nor for '.join(failures.values())}")


def _keep_or_build(cache: EngineCache, network: str, precision: Precision, gpu: Gpu, cpu_ms: float) -> str:
    bundle = cache.bundle

    def keep(plan: bytes) -> None:
        figures = _measure(TensorRtRunner(plan, gpu), bundle, network, precision)
        stored = StoredFile.of(plan_name(bundle, network, precision, gpu.identity), plan)
        cache.put(network, plan, Engine(plan=stored, precision=precision, cpu_ms=cpu_ms, **figures))

    if (network, precision) in cache.engines:
        try:
            keep(cache.engines[network, precision][0])
            return "kept"
        except RuntimeFailure as failure:
            logger.warning(f"The earlier {network} engine in {precision.upper()} failed: {failure}")
            if isinstance(failure, WrongAnswers):
                del cache.engines[network, precision]
    logger.info(f"Building {network} in {precision.upper()}.")
    keep(build_engine(bundle.graph(network, precision), gpu))
    return "built"


def _measure(runner: Runner, bundle: Bundle, network: str, precision: Precision) -> dict[str, float]:
    inputs, outputs = bundle.reference(network)
    with closing(runner):
        tolerance = bundle.manifest.networks[network].graphs[precision].tolerance
        error = check_against_reference(runner, inputs, outputs, tolerance)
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
