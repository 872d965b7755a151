"""CUDA through NVIDIA's cuda-bindings, where each call returns a status and then its results."""

import ctypes
import importlib
import math
from typing import Any

import numpy as np

from railedge.edge.runtimes.cuda import describe_device
from railedge.edge.runtimes.runner import RuntimeFailure
from railedge.firmware_bridge.blocks import Array

_NAME_BYTES = 256
_DESCRIBED = ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")


class CudaBindings:
    def __init__(self) -> None:
        self._driver: Any = importlib.import_module("cuda.bindings.driver")
        self._call("cuInit", 0)
        device = self._call("cuDeviceGet", 0)
        name = self._call("cuDeviceGetName", _NAME_BYTES, device).partition(b"\0")[0].decode()
        attributes = (getattr(self._driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{each}") for each in _DESCRIBED)
        self.device = describe_device(name, *(self._call("cuDeviceGetAttribute", each, device) for each in attributes))
        self._context = self._call("cuDevicePrimaryCtxRetain", device)

    def push(self) -> None:
        self._call("cuCtxPushCurrent", self._context)

    def pop(self) -> None:
        self._call("cuCtxPopCurrent")

    def create_stream(self) -> int:
        return int(self._call("cuStreamCreate", 0))

    def destroy_stream(self, stream: int) -> None:
        self._call("cuStreamDestroy", stream)

    def allocate_pinned(self, shape: tuple[int, ...]) -> Array:
        floats = ctypes.c_float * math.prod(shape)
        address = int(self._call("cuMemAllocHost", ctypes.sizeof(floats)))
        return np.ctypeslib.as_array(floats.from_address(address)).reshape(shape)

    def free_pinned(self, host: Array) -> None:
        self._call("cuMemFreeHost", host.ctypes.data)

    def allocate_device(self, size_bytes: int) -> int:
        return int(self._call("cuMemAlloc", size_bytes))

    def free_device(self, address: int) -> None:
        self._call("cuMemFree", address)

    def copy_to_device(self, address: int, host: Array, stream: int) -> None:
        self._call("cuMemcpyHtoDAsync", address, host.ctypes.data, host.nbytes, stream)

    def copy_to_host(self, host: Array, address: int, stream: int) -> None:
        self._call("cuMemcpyDtoHAsync", host.ctypes.data, address, host.nbytes, stream)

    def synchronise(self, stream: int) -> None:
        self._call("cuStreamSynchronize", stream)

    def _call(self, function: str, *arguments: Any) -> Any:
        try:
            status, *results = getattr(self._driver, function)(*arguments)
        except RuntimeError as error:  # the driver, or this function of it, is missing
            raise RuntimeFailure(f"CUDA: {function} failed: {error}") from None
        if status != self._driver.CUresult.CUDA_SUCCESS:
            raise RuntimeFailure(f"CUDA: {function} failed: {status.name}.")
        return results[0] if results else None
