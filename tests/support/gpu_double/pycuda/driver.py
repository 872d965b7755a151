"""Stands in for pycuda, whose releases never raise."""

import math
import os
import signal
import time

import double_device as device
import numpy as np

match os.environ.get("DOUBLE_PYCUDA"):
    case "broken":
        raise ImportError("libcurand.so.10: cannot open shared object file")
    case "crashes":
        os.kill(os.getpid(), signal.SIGKILL)
    case "hangs":
        time.sleep(60)


class Error(Exception):
    pass


def _fallible(function, on_failure=None, survives_fault=False):
    def call(*arguments):
        if not device.fails(function.__qualname__, survives_fault=survives_fault):
            return function(*arguments)
        if on_failure:
            on_failure(*arguments)
        del arguments  # compiled code leaves no frame that would keep them alive
        raise Error(f"{function.__qualname__} failed: unknown error")

    return call


@_fallible
def init():
    pass


class Context:
    def push(self):
        device.push()

    def pop(self):
        device.pop()

    # A failed pop counts as done, because the caller can do no more about it.
    push, pop = _fallible(push, survives_fault=True), _fallible(pop, on_failure=pop, survives_fault=True)


class device_attribute:
    MULTIPROCESSOR_COUNT = 16


class Device:
    @_fallible
    def __init__(self, number):
        pass

    @_fallible
    def name(self):
        return device.NAME

    @_fallible
    def compute_capability(self):
        return device.CAPABILITY

    @_fallible
    def get_attribute(self, attribute):
        return {device_attribute.MULTIPROCESSOR_COUNT: device.MULTIPROCESSORS}[attribute]

    @_fallible
    def retain_primary_context(self):
        return Context()


class Stream:
    handle = None

    @_fallible
    def __init__(self):
        self.handle = device.create_stream()

    def synchronize(self):
        device.synchronise(self.handle)

    synchronize = _fallible(synchronize, on_failure=lambda self: device.abandon(self.handle))

    def __del__(self):
        if self.handle:
            device.release(device.streams, self.handle)


class DeviceAllocation:
    def __init__(self, size):
        self._address = device.allocate(size)

    def __int__(self):
        return self._address

    def free(self):
        device.release(device.memory, self._address)


class PagelockedHostAllocation:
    def __init__(self, shape, dtype):
        self._address = device.allocate_pinned(math.prod(shape) * dtype.itemsize)
        self.__array_interface__ = {"shape": shape, "typestr": dtype.str, "data": (self._address, False), "version": 3}

    def free(self):
        device.release(device.pinned, self._address)


@_fallible
def mem_alloc(size):
    return DeviceAllocation(size)


@_fallible
def pagelocked_empty(shape, dtype):
    return np.asarray(PagelockedHostAllocation(shape, np.dtype(dtype)))


@_fallible
def memcpy_htod_async(dest, src, stream):
    device.copy(int(dest), src.ctypes.data, src.nbytes, stream.handle, to_device=True)


@_fallible
def memcpy_dtoh_async(dest, src, stream):
    device.copy(int(src), dest.ctypes.data, dest.nbytes, stream.handle, to_device=False)
