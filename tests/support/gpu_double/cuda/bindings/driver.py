"""Stands in for cuda-bindings. A failed pop or release counts as done, because the caller can do no more."""

from enum import IntEnum
from functools import wraps

import double_device as device


class CUresult(IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_UNKNOWN = 999


class CUdevice_attribute(IntEnum):
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16


def _fallible(results=0, on_failure=None, done_anyway=False, survives_fault=False):
    def decorate(function):
        @wraps(function)
        def call(*arguments):
            if not device.fails(function.__name__, survives_fault=survives_fault):
                return (CUresult.CUDA_SUCCESS, function(*arguments))[: 1 + results]
            if done_anyway or on_failure:
                (on_failure or function)(*arguments)
            return (CUresult.CUDA_ERROR_UNKNOWN, None)[: 1 + results]

        return call

    return decorate


@_fallible()
def cuInit(Flags):
    pass


@_fallible(results=1)
def cuDeviceGet(ordinal):
    return ordinal


@_fallible(results=1)
def cuDeviceGetName(length, dev):
    return (device.NAME.encode() + b"\0").ljust(length)


@_fallible(results=1)
def cuDeviceGetAttribute(attrib, dev):
    return dict(zip(CUdevice_attribute, (*device.CAPABILITY, device.MULTIPROCESSORS), strict=True))[attrib]


@_fallible(results=1)
def cuDevicePrimaryCtxRetain(dev):
    return 1


@_fallible(survives_fault=True)
def cuCtxPushCurrent(ctx):
    device.push()


@_fallible(results=1, done_anyway=True, survives_fault=True)
def cuCtxPopCurrent():
    device.pop()
    return 1


@_fallible(results=1)
def cuStreamCreate(Flags):
    return device.create_stream()


@_fallible(on_failure=device.abandon)
def cuStreamSynchronize(hStream):
    device.synchronise(hStream)


@_fallible(done_anyway=True)
def cuStreamDestroy(hStream):
    device.release(device.streams, hStream)


@_fallible(results=1)
def cuMemAllocHost(bytesize):
    return device.allocate_pinned(bytesize)


@_fallible(done_anyway=True)
def cuMemFreeHost(p):
    device.release(device.pinned, p)


@_fallible(results=1)
def cuMemAlloc(bytesize):
    return device.allocate(bytesize)


@_fallible(done_anyway=True)
def cuMemFree(dptr):
    device.release(device.memory, dptr)


@_fallible()
def cuMemcpyHtoDAsync(dstDevice, srcHost, ByteCount, hStream):
    device.copy(dstDevice, srcHost, ByteCount, hStream, to_device=True)


@_fallible()
def cuMemcpyDtoHAsync(dstHost, srcDevice, ByteCount, hStream):
    device.copy(srcDevice, dstHost, ByteCount, hStream, to_device=False)
