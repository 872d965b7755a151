"""Parses and builds with the real TensorRT-RTX, which needs no GPU. ONNX Runtime stands in to execute."""

import os

import numpy as np
import onnxruntime
import tensorrt_rtx_bindings as real
from pycuda import driver
from tensorrt_rtx_bindings import BuilderFlag, Logger, MemoryPoolType, NetworkDefinitionCreationFlag  # noqa: F401

__version__ = os.environ.get("DOUBLE_VERSION", "10.3.0")
_graphs = []


class OnnxParser(real.OnnxParser):
    def parse(self, graph):
        _graphs.append(graph)
        return super().parse(graph)


class Builder(real.Builder):
    def build_serialized_network(self, network, config):
        config.num_compute_capabilities = 1
        config.set_compute_capability(real.ComputeCapability.SM86, 0)
        return None if super().build_serialized_network(network, config) is None else b"plan" + _graphs[-1]


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, plan):
        return _Engine(plan[4:]) if plan.startswith(b"plan") else None


class _Engine:
    def __init__(self, graph):
        self.session, self.bound, self.runs = onnxruntime.InferenceSession(graph), {}, 0

    def create_execution_context(self):
        return self

    def get_tensor_shape(self, name):
        return {each.name: each.shape for each in self.session.get_inputs() + self.session.get_outputs()}[name]

    def set_tensor_address(self, name, address):
        self.bound[name] = driver.memory[address].view(np.float32).reshape(self.get_tensor_shape(name))
        return True

    def execute_async_v3(self, stream):
        driver.insist(driver.stack, "no context")
        self.runs += 1
        if self.runs > int(os.environ.get("DOUBLE_FAILS_AFTER", 1 << 30)):
            return False
        stream.queued.append(self._execute)
        return True

    def _execute(self):
        error = float(os.environ.get("DOUBLE_ERROR", 0))
        self.bound["output"][:] = self.session.run(None, {"input": self.bound["input"]})[0] + error
