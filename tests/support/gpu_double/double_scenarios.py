"""What the runner's tests do inside a process on the double. Each returns what it saw."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from unittest.mock import patch

import double_device as device
import numpy as np

from railedge.edge.runtimes import gpu as gpu_module
from railedge.edge.runtimes.gpu import Gpu, find_gpu
from railedge.edge.runtimes.runner import RuntimeFailure
from railedge.edge.runtimes.tensorrt_runner import TensorRtRunner

EXAMPLE = np.arange(4.0)


def refusal(function, *arguments):
    try:
        function(*arguments)
    except RuntimeFailure as failure:
        return str(failure)
    return None


def gpu_through(library):
    """Without the probe, whose process would cost more than the test."""
    import tensorrt

    return Gpu(tensorrt, gpu_module.LIBRARIES[library][1](), tensorrt.Logger(tensorrt.Logger.ERROR), "")


def unbuilt_plan(graph):
    import tensorrt

    return tensorrt._plan(graph)


def choose(timeout_s=60):
    gpu_module.PROBE_TIMEOUT_S = timeout_s
    return refusal(find_gpu) or [type(find_gpu().cuda).__name__, find_gpu().identity]


def serve(library, graph, unfit_graphs):
    gpu, seen = gpu_through(library), {}
    runner = TensorRtRunner(unbuilt_plan(graph), gpu)
    loaded = len(device.calls)
    first = runner.run(EXAMPLE)
    seen["outputs"] = [output.tolist() for output in (first, runner.run(EXAMPLE[::-1]))]
    seen["allocations"] = [
        sum("alloc" in call.lower() or "pagelocked" in call for call in calls)
        for calls in (device.calls[:loaded], device.calls[loaded:])
    ]
    seen["wrong shapes"] = [refusal(runner.run, np.zeros(shape)) for shape in (1, 5, (1, 4))]
    with ThreadPoolExecutor(1) as thread:
        seen["from a thread"] = thread.submit(runner.run, EXAMPLE).result().tolist()
        thread.submit(runner.close).result()
    runner.close()
    seen["closed"] = refusal(runner.run, EXAMPLE)
    seen["damaged"] = refusal(TensorRtRunner, unbuilt_plan(graph)[:-1], gpu)
    return seen | {name: refusal(TensorRtRunner, unbuilt_plan(each), gpu) for name, each in unfit_graphs.items()}


def walk(library, graph):
    """Fails each call in turn, once and then for good. Returns the calls of a sound life, and each outcome."""
    plan, outcomes = unbuilt_plan(graph), []

    def life():
        runner = TensorRtRunner(plan, gpu_through(library))
        try:
            runner.run(EXAMPLE)
            runner.close()
        finally:
            with suppress(RuntimeFailure):
                runner.close()

    life()
    calls = list(device.calls)
    for lasting in ({}, {"DOUBLE_STAYS_FAILED": "1"}):
        for number in range(1, len(calls) + 1):
            device.calls.clear()
            device.failed.clear()
            with patch.dict(os.environ, lasting, DOUBLE_FAILS_AT=str(number)):
                try:
                    life()
                except RuntimeFailure:
                    device.insist_on_clean()  # while the traceback still holds its frames
                    outcomes.append(device.failed[0])
    return calls, outcomes


def switches(graphs, settings):
    """Builds each graph. For each setting and graph, gives three runs' first outputs, and the sleeps."""
    from railedge.export.engines import build_engine

    gpu = gpu_through("pycuda")
    plans = {kind: build_engine(graph, gpu) for kind, graph in graphs.items()}
    seen = {name: {} for name in settings}
    for name, setting in settings.items():
        for kind, plan in plans.items():
            with patch.dict(os.environ, setting), patch.object(time, "sleep") as sleep:
                with closing(TensorRtRunner(plan, gpu)) as runner:
                    outputs = [_first_output(runner) for _ in range(3)]
                seen[name][kind] = {"outputs": outputs, "sleeps": [call.args[0] for call in sleep.call_args_list]}
    return seen


def _first_output(runner):
    try:
        return str(runner.run(EXAMPLE)[0])
    except RuntimeFailure:
        return "refused"
