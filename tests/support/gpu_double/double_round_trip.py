"""The buffers and the context with no TensorRT. It needs nothing of the double, and runs on a real GPU too."""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from railedge.edge.runtimes.cuda import Buffers, current
from railedge.edge.runtimes.gpu import open_cuda
from railedge.edge.runtimes.runner import RuntimeFailure


def round_trips(library):
    try:
        cuda = open_cuda(library)
    except RuntimeFailure as reason:
        return str(reason)
    with ThreadPoolExecutor(1) as thread:
        trips = [_round_trip(cuda), thread.submit(_round_trip, cuda).result()]
    return {"trips": trips, "loaded tensorrt": "tensorrt" in sys.modules}


def _round_trip(cuda):
    values = np.random.default_rng(0).normal(size=(2, 3, 2560)).astype(np.float32)
    contexts = [_has_context()]
    with current(cuda), ExitStack() as releases:
        contexts.append(_has_context())
        buffers = Buffers(cuda, {"a": values[0].shape, "b": values[1].shape}, releases)
        for name, each in zip("ab", values, strict=True):
            buffers.upload(name, each)
            cuda.synchronise(buffers.stream)
            buffers.host[name][:] = 0  # so that the values can come only from the device
        returned = [buffers.download(name) for name in "ab"]
    return {"intact": np.array_equal(returned, values), "contexts": [*contexts, _has_context()]}


def _has_context():
    if double := sys.modules.get("double_device"):
        return double.depth() > 0
    context = ctypes.c_void_p()
    assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)) == 0
    return context.value is not None
