"""Stands in for pycuda where there is no GPU, and ends the process on any misuse."""

import atexit
import os
import sys
from itertools import count

import numpy as np

stack, memory, _addresses = [], {}, count(4096, 4096)


def insist(condition, misuse):
    if not condition:
        print("MISUSE:", misuse, file=sys.stderr, flush=True)
        os._exit(70)


atexit.register(lambda: insist(not stack and not memory, "a context or a buffer was left behind"))


class Error(Exception):
    pass


def init():
    pass


class Context:
    def push(self):
        stack.append(self)

    def pop(self):
        stack.pop()


class Device:
    def __init__(self, number):
        pass

    def name(self):
        return os.environ.get("DOUBLE_DEVICE", "Double")

    def compute_capability(self):
        return 8, 6

    def retain_primary_context(self):
        return Context()


class Stream:
    """Nothing happens until it is synchronised."""

    def __init__(self):
        insist(stack, "no context")
        self.handle, self.queued = self, []

    def synchronize(self):
        while self.queued:
            self.queued.pop(0)()


class mem_alloc:
    def __init__(self, size):
        insist(stack, "no context")
        self.address = next(_addresses)
        memory[self.address] = np.zeros(size, np.uint8)

    def __int__(self):
        return self.address

    def free(self):
        insist(stack, "no context")
        del memory[self.address]


def pagelocked_empty(shape, dtype):
    insist(stack, "no context")
    return np.full(shape, np.nan, dtype)


def _copy(target, source, stream):
    insist(stack and target.nbytes == source.nbytes, "no context, or a wrong size")
    stream.queued.append(lambda: np.copyto(target.reshape(-1).view(np.uint8), source.reshape(-1).view(np.uint8)))


def memcpy_htod_async(device, host, stream):
    _copy(memory[int(device)], host, stream)


def memcpy_dtoh_async(host, device, stream):
    _copy(host, memory[int(device)], stream)
