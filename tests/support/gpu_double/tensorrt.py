"""Parses and builds with the real TensorRT-RTX, which needs no GPU. ONNX Runtime stands in to execute."""

import hashlib
import math
import os
import time

import double_device as device
import numpy as np
import onnxruntime
import tensorrt_rtx_bindings as real
from double_graphs import kind_of
from tensorrt_rtx_bindings import (  # noqa: F401
    BuilderFlag,
    DataType,
    Logger,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    TensorIOMode,
)

__version__ = os.environ.get("DOUBLE_VERSION", "10.3.0")
_TYPES = {"tensor(float)": (DataType.FLOAT, np.float32), "tensor(float16)": (DataType.HALF, np.float16)}
_graphs = []


def _plan(graph):
    return b"plan" + hashlib.sha256(graph).digest() + graph


class OnnxParser(real.OnnxParser):
    def parse(self, model):
        _graphs[:] = [model]
        return not device.fails("parse", anyway=not super().parse(model))


class Builder(real.Builder):
    def build_serialized_network(self, network, config):
        config.num_compute_capabilities = 1
        config.set_compute_capability(real.ComputeCapability.SM86, 0)
        refused = super().build_serialized_network(network, config) is None
        return None if device.fails("build_serialized_network", anyway=refused) else _plan(_graphs[-1])


class _Part:
    """Destroyed with its last reference, which must come before its parent's, and in the context."""

    _entry = None

    def _enter(self, parent=None):
        device.need_context()
        self._entry = id(self), id(parent)
        device.engine_parts.append(self._entry)

    def __del__(self):
        if self._entry:
            device.need_context()
            device.insist(all(parent != id(self) for _, parent in device.engine_parts), "destroyed out of order")
            device.engine_parts.remove(self._entry)


class Runtime(_Part):
    def __init__(self, logger):
        if device.fails("Runtime"):
            raise TypeError("pybind11::init(): factory function returned nullptr")
        self._enter()

    def deserialize_cuda_engine(self, serialized_engine):
        graph = serialized_engine[len(_plan(b"")) :]
        failed = device.fails("deserialize_cuda_engine", anyway=serialized_engine != _plan(graph))
        return None if failed else ICudaEngine(self, graph)


class ICudaEngine(_Part):
    def __init__(self, runtime, graph):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._tensors = {each.name: each for each in self._session.get_inputs() + self._session.get_outputs()}
        self._kind = kind_of(graph)
        self._enter(runtime)

    @property
    def num_io_tensors(self):
        return len(self._tensors)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_mode(self, name):
        is_input = any(each.name == name for each in self._session.get_inputs())
        return TensorIOMode.INPUT if is_input else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return _TYPES[self._tensors[name].type][0]

    def get_tensor_shape(self, name):
        return real.Dims([size if isinstance(size, int) else -1 for size in self._tensors[name].shape])

    def create_execution_context(self):
        return None if device.fails("create_execution_context") else IExecutionContext(self)


class IExecutionContext(_Part):
    def __init__(self, engine):
        self._session, self._tensors, self._kind = engine._session, engine._tensors, engine._kind
        self._addresses, self._runs = {}, 0
        self._enter(engine)

    def set_tensor_address(self, name, memory):
        if device.fails("set_tensor_address"):
            return False
        self._addresses[name] = memory
        self._bound(name)
        return True

    def execute_async_v3(self, stream_handle):
        self._runs += 1
        if device.fails("execute_async_v3", anyway=self._is_past("DOUBLE_FAILS_AFTER")):
            return False
        source, target, session = self._bound("input"), self._bound("output"), self._session
        error = float(os.environ.get("DOUBLE_ERROR", 0)) if self._is_among("DOUBLE_ERROR_IN", self._kind) else 0.0
        error = math.nan if self._is_past("DOUBLE_NAN_AFTER") else error
        delay_ms = float(os.environ.get("DOUBLE_SLOW_MS", 5)) if self._is_among("DOUBLE_SLOW", "") else 0

        def execute():
            target[:] = session.run(None, {"input": source})[0] + error
            if delay_ms:
                time.sleep(delay_ms / 1000)

        device.enqueue(stream_handle, target.base, execute)
        return True

    def _bound(self, name):
        tensor, block = self._tensors[name], device.find(device.memory, self._addresses.get(name))
        dtype = np.dtype(_TYPES[tensor.type][1])
        device.insist(block.size == math.prod(tensor.shape) * dtype.itemsize, f"wrong buffer size for the {name}")
        return block.view(dtype).reshape(tensor.shape)

    def _is_past(self, switch):
        return self._runs > float(os.environ.get(switch, "inf"))

    def _is_among(self, switch, default):
        return self._kind in os.environ.get(switch, default).split(",")
