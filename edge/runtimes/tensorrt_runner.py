"""A network on the GPU: a TensorRT engine, driven through pycuda."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from railedge.edge.runtimes.bundle import INPUT, OUTPUT
from railedge.edge.runtimes.gpu import Gpu
from railedge.edge.runtimes.runner import RuntimeFailure
from railedge.firmware_bridge.blocks import Array


class TensorRtRunner:
    def __init__(self, plan: bytes, gpu: Gpu) -> None:
        self._cuda, self._context = gpu.cuda, gpu.context
        self._host: dict[str, Array] = {}
        self._device: dict[str, Any] = {}
        self._runtime = self._engine = self._execution = self._stream = None
        try:
            with self._current():
                self._load(plan, gpu)
        except RuntimeFailure:
            self.close()
            raise

    def run(self, example: Array) -> Array:
        cuda, stream, execution = self._cuda, self._stream, self._execution
        assert stream is not None and execution is not None
        self._host[INPUT][0] = example
        with self._current():
            cuda.memcpy_htod_async(self._device[INPUT], self._host[INPUT], stream)
            # A refused run leaves the previous pass's output in the buffer.
            _require(execution.execute_async_v3(stream.handle), "run the engine")
            cuda.memcpy_dtoh_async(self._host[OUTPUT], self._device[OUTPUT], stream)
            stream.synchronize()
        return np.array(self._host[OUTPUT][0])

    def close(self) -> None:
        with suppress(RuntimeFailure), self._current():
            for buffer in self._device.values():
                buffer.free()
            self._host, self._device = {}, {}
            self._execution = self._engine = self._runtime = self._stream = None  # released in this order

    def _load(self, plan: bytes, gpu: Gpu) -> None:
        runtime = self._runtime = gpu.trt.Runtime(gpu.logger)
        engine = self._engine = _require(runtime.deserialize_cuda_engine(plan), "load the engine")
        execution = self._execution = _require(engine.create_execution_context(), "make an execution context")
        self._stream = self._cuda.Stream()
        for name in (INPUT, OUTPUT):
            self._host[name] = self._cuda.pagelocked_empty(tuple(engine.get_tensor_shape(name)), np.float32)
            self._device[name] = self._cuda.mem_alloc(self._host[name].nbytes)
            _require(execution.set_tensor_address(name, int(self._device[name])), f"bind the {name}")

    @contextmanager
    def _current(self) -> Iterator[None]:
        try:
            self._context.push()
            try:
                yield
            finally:
                self._context.pop()
        except self._cuda.Error as error:
            raise RuntimeFailure(f"CUDA failed: {error}") from None


def _require(outcome: Any, action: str) -> Any:
    """TensorRT reports failure by returning None or False."""
    if outcome is None or outcome is False:
        raise RuntimeFailure(f"TensorRT could not {action}.")
    return outcome
