"""Each kind of misuse, committed on purpose in a fork of its own."""

import atexit
import os
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import double_device as device
import numpy as np
from double_scenarios import gpu_through, unbuilt_plan


def commit(library, graph, misuses):
    gpu, plan = gpu_through(library), unbuilt_plan(graph)
    return {misuse: _in_fork(misuse, gpu, plan) for misuse in misuses}


def _in_fork(misuse, gpu, plan):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.dup2(writing, 2)
        try:
            _life(misuse, gpu, plan)
            atexit._run_exitfuncs()
            os._exit(0)  # a full exit would wait for threads that the fork has not got
        finally:
            traceback.print_exc()
            os._exit(1)
    os.close(writing)
    with os.fdopen(reading) as said:
        return said.read(), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _ignore_failure(function, *arguments):
    """Goes beneath our own checks, which would make a RuntimeFailure of it."""
    os.environ["DOUBLE_FAILS_AT"] = str(len(device.calls) + 1)
    with suppress(sys.modules["pycuda.driver"].Error if "pycuda.driver" in sys.modules else ()):
        function(*arguments)


def _life(misuse, gpu, plan):
    cuda = gpu.cuda
    cuda.push()
    runtime = gpu.trt.Runtime(gpu.logger)
    engine = runtime.deserialize_cuda_engine(plan)
    execution = engine.create_execution_context()
    stream = cuda.create_stream()
    host = cuda.allocate_pinned((3 if misuse == "short copy" else 4,))
    address = cuda.allocate_device(12 if misuse == "short tensor" else 16)
    for name in ("input", "output"):
        execution.set_tensor_address(name, address)
    cuda.copy_to_device(address, np.zeros(4, np.float32) if misuse == "unpinned" else host, stream)
    if misuse == "ignored refusal":
        _ignore_failure(execution.execute_async_v3, stream)
    if misuse == "other thread":
        ThreadPoolExecutor(1).submit(cuda.allocate_device, 4).result()
    if misuse != "early free":
        cuda.synchronise(stream)
    if misuse != "device leak":
        cuda.free_device(address)
    if misuse == "use after free":
        cuda.copy_to_host(host, address, stream)
    if misuse != "pinned leak":
        cuda.free_pinned(host)
    if misuse != "stream leak":
        cuda.destroy_stream(stream)
    if misuse == "engine first":
        engine = None
    if misuse == "engine leak":
        gpu.trt.kept = execution, engine, runtime
    execution = engine = runtime = None
    if misuse == "ignored status":
        _ignore_failure(cuda._context.pop if type(cuda).__name__ == "PyCuda" else cuda._driver.cuCtxPopCurrent)
    elif misuse != "no pop":
        cuda.pop()
    if misuse == "extra pop":
        cuda.pop()
