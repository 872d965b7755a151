"""A bundle's networks, on the best runtime that this machine has."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from railedge.edge.runtimes.bundle import Bundle
from railedge.edge.runtimes.engine_cache import read_engine
from railedge.edge.runtimes.gpu import find_gpu
from railedge.edge.runtimes.onnx_runner import OnnxRunner
from railedge.edge.runtimes.runner import Runner, RuntimeFailure, check_against_reference
from railedge.edge.runtimes.tensorrt_runner import TensorRtRunner
from railedge.firmware_bridge.blocks import Array

Backend = Literal["auto", "tensorrt", "onnxruntime"]


class Networks:
    """Falls back from TensorRT to the CPU, at the start or in service, and keeps the reason."""

    def __init__(self, bundle: Bundle, backend: Backend = "auto") -> None:
        self.bundle = bundle
        self.fallback_reason: str | None = None
        self._runners: dict[str, Runner] = {}
        if backend != "onnxruntime" and bundle.manifest.networks:
            try:
                gpu = find_gpu()
                self._start("tensorrt", lambda name: TensorRtRunner(read_engine(bundle, name, gpu), gpu))
                return
            except RuntimeFailure as failure:
                if backend == "tensorrt":
                    self.close()
                    raise
                self.fallback_reason = str(failure)
        self._start_on_cpu()

    def run(self, network: str, example: Array) -> Array:
        if self.backend == "tensorrt":
            try:
                output = self._runners[network].run(example)
                if np.isfinite(output).all():
                    return output
                self.fallback_reason = "the GPU returned values that are not finite."
            except RuntimeFailure as failure:
                self.fallback_reason = str(failure)
            self._start_on_cpu()
        return self._runners[network].run(example)

    def close(self) -> None:
        while self._runners:
            self._runners.popitem()[1].close()

    def _start_on_cpu(self) -> None:
        self._start("onnxruntime", lambda name: OnnxRunner(self.bundle.graph(name)))

    def _start(self, backend: str, open_runner: Callable[[str], Runner]) -> None:
        self.close()
        self.backend = backend
        for name in self.bundle.manifest.networks:
            self._runners[name] = open_runner(name)
            check_against_reference(self._runners[name], *self.bundle.reference(name))
