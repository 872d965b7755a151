"""A bundle's networks, on the best runtime that this machine has."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import numpy as np

from railedge.edge.predictions.manifest import Precision
from railedge.edge.runtimes.bundle import Bundle
from railedge.edge.runtimes.engine_cache import read_plan
from railedge.edge.runtimes.gpu import find_gpu
from railedge.edge.runtimes.onnx_runner import OnnxRunner
from railedge.edge.runtimes.runner import Runner, RuntimeFailure, check_against_reference, latencies_ms
from railedge.edge.runtimes.tensorrt_runner import TensorRtRunner
from railedge.firmware_bridge.blocks import Array

Backend = Literal["auto", "tensorrt", "onnxruntime"]

_TRIAL_RUNS = 5
_LATE_RUNS_IN_A_ROW = 3


class Networks:
    """Falls back from TensorRT to the CPU, at the start or in service, and keeps the reason."""

    def __init__(
        self,
        bundle: Bundle,
        backend: Backend = "auto",
        deadline_ms: float = math.inf,
        precision: Precision | None = None,
    ) -> None:
        """`precision` is used for each network that has it. By default, each runs in its fastest precision."""
        self.bundle = bundle
        self._wanted = precision
        self.fallback_reason: str | None = None
        self.precisions: dict[str, Precision] = {}
        self._runners: dict[str, Runner] = {}
        self._deadline_ms = deadline_ms if backend == "auto" else math.inf
        self._cpu_ms: dict[str, float] = {}  # a late GPU is given up only for a faster CPU
        self._late_runs = dict.fromkeys(bundle.manifest.networks, 0)
        if backend != "onnxruntime" and bundle.manifest.networks:
            try:
                self._start("tensorrt", self._open_engine)
                self._require_speed()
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
                return self._run_on_gpu(network, example)
            except RuntimeFailure as failure:
                self.fallback_reason = str(failure)
                self._start_on_cpu()
        return self._runners[network].run(example)

    def latencies_ms(self, network: str, runs: int) -> Array:
        return latencies_ms(self._runners[network], self.bundle.reference(network)[0], runs)

    def close(self) -> None:
        while self._runners:
            with suppress(RuntimeFailure):  # a GPU that has failed also refuses to free its memory
                self._runners.popitem()[1].close()

    def _run_on_gpu(self, network: str, example: Array) -> Array:
        started_s = time.monotonic()
        output = self._runners[network].run(example)
        if not np.isfinite(output).all():
            raise RuntimeFailure("the GPU returned values that are not finite.")
        is_late = 1000 * (time.monotonic() - started_s) > max(self._deadline_ms, self._cpu_ms[network])
        self._late_runs[network] = self._late_runs[network] + 1 if is_late else 0
        if self._late_runs[network] >= _LATE_RUNS_IN_A_ROW:
            raise RuntimeFailure(
                f"the GPU keeps missing the deadline of {self._deadline_ms:g} ms. Something else may be using it."
            )
        return output

    def _require_speed(self) -> None:
        taken_ms = sum(float(np.median(self.latencies_ms(name, _TRIAL_RUNS))) for name in self._runners)
        if taken_ms > max(self._deadline_ms, sum(self._cpu_ms.values())):
            raise RuntimeFailure(f"the engines take {taken_ms:.3g} ms, and the deadline is {self._deadline_ms:g} ms.")

    def _open_engine(self, network: str) -> tuple[Runner, Precision]:
        gpu = find_gpu()
        plan, engine = read_plan(self.bundle, network, gpu.identity, self._precision_of(network))
        self._cpu_ms[network] = engine.cpu_ms
        return TensorRtRunner(plan, gpu), engine.precision

    def _start_on_cpu(self) -> None:
        self._start("onnxruntime", self._open_on_cpu)

    def _open_on_cpu(self, network: str) -> tuple[Runner, Precision]:
        """FP32 is the CPU's fastest, for networks this small."""
        precision = self._precision_of(network) or "fp32"
        return OnnxRunner(self.bundle.graph(network, precision)), precision

    def _precision_of(self, network: str) -> Precision | None:
        return self._wanted if self._wanted in self.bundle.precisions(network) else None

    def _start(self, backend: str, open_runner: Callable[[str], tuple[Runner, Precision]]) -> None:
        self.close()
        self.backend = backend
        for name, entry in self.bundle.manifest.networks.items():
            self._runners[name], self.precisions[name] = open_runner(name)
            tolerance = entry.graphs[self.precisions[name]].tolerance
            check_against_reference(self._runners[name], *self.bundle.reference(name), tolerance)
