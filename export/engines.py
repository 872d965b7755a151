"""A bundle's graphs to TensorRT engines, on the board that will run them."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from railedge.edge.runtimes.bundle import Bundle
from railedge.edge.runtimes.engine_cache import engine_folder, engine_path
from railedge.edge.runtimes.gpu import Gpu
from railedge.edge.runtimes.runner import RuntimeFailure, check_against_reference
from railedge.edge.runtimes.tensorrt_runner import TensorRtRunner
from railedge.edge.stored import replace_file

_WORKSPACE_BYTES = 1 << 29


def compile_bundle(bundle: Bundle, gpu: Gpu) -> Iterator[str]:
    """Keeps an engine only once it has reproduced the reference outputs. Yields a line for each."""
    engine_folder(bundle).mkdir(exist_ok=True)
    for network in bundle.manifest.networks:
        path = engine_path(bundle, network, gpu)
        try:
            action, error = "kept", _check(path.read_bytes(), bundle, network, gpu)
        except (FileNotFoundError, RuntimeFailure):
            plan = build_engine(bundle.graph(network), gpu)
            action, error = "built", _check(plan, bundle, network, gpu)
            replace_file(path, plan)
        for stale in set(engine_folder(bundle).glob(f"{network}.*.plan")) - {path}:
            stale.unlink()
        yield f"{network}: {action} {path.name} for {gpu.identity}, within {error:.1e} of PyTorch"


def build_engine(graph: bytes, gpu: Gpu) -> bytes:
    """The graph's own types set the precision, which is the one way that TensorRT 10 and 11 share."""
    trt: Any = gpu.trt
    builder = trt.Builder(gpu.logger)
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


def _check(plan: bytes, bundle: Bundle, network: str, gpu: Gpu) -> float:
    with closing(TensorRtRunner(plan, gpu)) as runner:
        return check_against_reference(runner, *bundle.reference(network))
