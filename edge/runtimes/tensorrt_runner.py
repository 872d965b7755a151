"""A network on the GPU, as a TensorRT engine."""

from contextlib import ExitStack, suppress
from typing import Any

from railedge.edge.runtimes.bundle import INPUT, OUTPUT
from railedge.edge.runtimes.cuda import Buffers, current
from railedge.edge.runtimes.gpu import Gpu
from railedge.edge.runtimes.runner import RuntimeFailure
from railedge.firmware_bridge.blocks import Array


class TensorRtRunner:
    """For one thread at a time, which may be any thread."""

    def __init__(self, plan: bytes, gpu: Gpu) -> None:
        self._gpu = gpu
        # TensorRT destroys these with their last reference. None goes into a local variable,
        # where a traceback would keep it alive after the context has gone.
        self._runtime: Any = None
        self._engine: Any = None
        self._execution: Any = None
        self._releases = ExitStack()
        self._releases.callback(self._destroy_engine)
        try:
            with current(gpu.cuda):
                self._load(plan)
        except BaseException:
            with suppress(RuntimeFailure):  # the first failure is the cause
                self.close()
            raise

    def run(self, example: Array) -> Array:
        if self._runtime is None:
            raise RuntimeFailure("the engine is closed.")
        expected = self._buffers.host[INPUT].shape[1:]
        if example.shape != expected:
            raise RuntimeFailure(f"the engine takes an input of shape {expected}, and was given {example.shape}.")
        with current(self._gpu.cuda):
            self._buffers.upload(INPUT, example[None])
            # A refused run leaves the previous pass's output in the buffer.
            _require(self._execution.execute_async_v3(self._buffers.stream), "run the engine")
            output: Array = self._buffers.download(OUTPUT)[0]
        return output

    def close(self) -> None:
        """Releases all that it can, and then raises RuntimeFailure if CUDA refused any step."""
        if self._runtime is not None:
            with current(self._gpu.cuda):
                self._releases.close()

    def _load(self, plan: bytes) -> None:
        try:
            self._runtime = self._gpu.trt.Runtime(self._gpu.logger)
        except TypeError:  # how the bindings report a constructor that returned nothing
            raise RuntimeFailure("TensorRT could not start.") from None
        self._engine = _require(self._runtime.deserialize_cuda_engine(plan), "load the engine")
        shapes = self._shapes()
        self._execution = _require(self._engine.create_execution_context(), "make an execution context")
        self._buffers = Buffers(self._gpu.cuda, shapes, self._releases)
        for name, address in self._buffers.address.items():
            _require(self._execution.set_tensor_address(name, address), f"bind the {name}")

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """Any other engine would read or write beyond the buffers, or give nonsense."""
        trt = self._gpu.trt
        modes = {INPUT: trt.TensorIOMode.INPUT, OUTPUT: trt.TensorIOMode.OUTPUT}
        names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        found = {name: self._engine.get_tensor_mode(name) for name in names}
        if found != modes:
            seen = ", ".join(f"{name!r} ({mode.name})" for name, mode in found.items())
            raise _unfit(f"its tensors are {seen}, and must be {INPUT!r} going in and {OUTPUT!r} coming out")
        shapes = {name: tuple(self._engine.get_tensor_shape(name)) for name in modes}
        for name, shape in shapes.items():
            if (dtype := self._engine.get_tensor_dtype(name)) != trt.DataType.FLOAT:
                raise _unfit(f"its {name} is {dtype.name}, and must be float32")
            if shape[:1] != (1,) or min(shape) < 1:
                raise _unfit(f"its {name} has shape {shape}, and must be a batch of one, of fixed size")
        return shapes

    def _destroy_engine(self) -> None:
        self._execution = self._engine = self._runtime = None  # in this order: each needs the next


def _unfit(cause: str) -> RuntimeFailure:
    return RuntimeFailure(f"the engine does not fit: {cause}. Build it again with `railedge compile`.")


def _require(outcome: Any, action: str) -> Any:
    """TensorRT reports failure by returning None or False."""
    if outcome is None or outcome is False:
        raise RuntimeFailure(f"TensorRT could not {action}.")
    return outcome
