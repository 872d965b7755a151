"""The made-up device behind the stand-ins for pycuda, cuda-bindings and TensorRT. Any misuse ends the process.

DOUBLE_VERSION, DOUBLE_DEVICE   what TensorRT and the device call themselves
DOUBLE_PYCUDA                   `broken`, `crashes` or `hangs`, which leaves cuda-bindings to serve
DOUBLE_FAILS_AT                 the n-th call that can fail does, counted in each process
DOUBLE_STAYS_FAILED             after any failure, all calls but push and pop fail, as after a fault in a kernel
DOUBLE_FAILS_AFTER              an engine refuses to run after this many runs
DOUBLE_NAN_AFTER                an engine gives NaN after this many runs
DOUBLE_ERROR, DOUBLE_ERROR_IN   added to the outputs of all engines, or of these kinds
DOUBLE_SLOW, DOUBLE_SLOW_MS     these kinds sleep in each run, for 5 ms by default

Kinds are int8, fp16 and fp32, with commas between.
"""

import atexit
import os
import sys
import threading
from collections import defaultdict
from itertools import count

import numpy as np

from railedge.edge.runtimes.runner import RuntimeFailure

NAME, CAPABILITY, MULTIPROCESSORS = os.environ.get("DOUBLE_DEVICE", "Double"), (8, 6), 8
calls, failed, unchecked = [], [], []
memory, pinned, streams, engine_parts = {}, {}, {}, []
_depths, _handles = defaultdict(int), count(4096, 4096)


def insist(condition, misuse):
    if not condition:
        print("MISUSE:", misuse, file=sys.stderr, flush=True)
        os._exit(70)


@atexit.register
def insist_on_clean():
    insist(not unchecked, f"unchecked failure of {unchecked}")
    insist(not any(_depths.values()), "unbalanced context: left pushed")
    insist(not (memory or pinned or streams or engine_parts), "leak of a buffer, a stream or an engine")


def _notice(failure, *arguments):
    """Making a RuntimeFailure is the caller's only proof that it has seen a call fail."""
    unchecked.clear()
    Exception.__init__(failure, *arguments)


RuntimeFailure.__init__ = _notice


def fails(call, anyway=False, survives_fault=False):
    """Every call that can fail asks here."""
    insist(not unchecked, f"unchecked failure of {unchecked}, followed by {call}")
    calls.append(call)
    faulted = failed and "DOUBLE_STAYS_FAILED" in os.environ and not survives_fault
    if anyway or faulted or len(calls) == int(os.environ.get("DOUBLE_FAILS_AT", 0)):
        failed.append(call)
        unchecked.append(call)
    return bool(unchecked)


def depth():
    return _depths[threading.get_ident()]


def need_context():
    insist(depth(), "no context is current in this thread")


def push():
    _depths[threading.get_ident()] += 1


def pop():
    insist(depth(), "unbalanced context: popped once too often")
    _depths[threading.get_ident()] -= 1


def _add(table, content, handle=None):
    need_context()
    handle = handle or next(_handles)
    table[handle] = content
    return handle


def find(table, handle):
    need_context()
    insist(handle in table, "unknown or released handle")
    return table[handle]


def create_stream():
    return _add(streams, [])


def allocate(size):
    return _add(memory, np.full(size, 255, np.uint8))  # NaN, as floats


def allocate_pinned(size):
    block = np.full(size, 255, np.uint8)
    return _add(pinned, block, block.ctypes.data)


def release(table, handle):
    content = find(table, handle)
    busy = content if table is streams else any(content is block for work in streams.values() for block, _ in work)
    insist(not busy, "released while the stream still uses it")
    del table[handle]


def enqueue(stream, block, work):
    """Nothing happens until the stream is synchronised."""
    find(streams, stream).append((block, work))


def copy(address, host_address, size, stream, to_device):
    device, host = find(memory, address), find(pinned, host_address)
    insist(device.size == host.size == size, "wrong buffer size in a copy")
    enqueue(stream, device, lambda: np.copyto(device, host) if to_device else np.copyto(host, device))
    enqueue(stream, host, lambda: None)


def synchronise(stream):
    queue = find(streams, stream)
    while queue:
        queue.pop(0)[1]()


def abandon(stream):
    find(streams, stream).clear()
