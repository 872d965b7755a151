"""The few CUDA calls that a runner needs, through pycuda or cuda-bindings. Nothing here needs TensorRT."""

import ctypes
import importlib
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

import numpy as np

from railedge.edge.runtimes.runner import RuntimeFailure
from railedge.firmware_bridge.blocks import Array

_NAME_BYTES = 256
_DESCRIBED = ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")


class Cuda(Protocol):
    """Device 0 and its primary context, which TensorRT shares. Every failure is a RuntimeFailure."""

    device: str

    def push(self) -> None: ...
    def pop(self) -> None: ...
    def create_stream(self) -> int: ...
    def destroy_stream(self, stream: int) -> None: ...
    def allocate_pinned(self, shape: tuple[int, ...]) -> Array: ...
    def free_pinned(self, host: Array) -> None: ...
    def allocate_device(self, size_bytes: int) -> int: ...
    def free_device(self, address: int) -> None: ...
    def copy_to_device(self, address: int, host: Array, stream: int) -> None: ...
    def copy_to_host(self, host: Array, address: int, stream: int) -> None: ...
    def synchronise(self, stream: int) -> None: ...


@contextmanager
def current(cuda: Cuda) -> Iterator[None]:
    """A context is current for one thread only, so it is pushed around each use."""
    cuda.push()
    try:
        yield
    finally:
        cuda.pop()


class Buffers:
    """One stream, and a pinned and a device buffer of float32 for each name.

    Each joins `releases` as soon as it exists, so a failure half way leaks nothing.
    The context must be current throughout, and when `releases` closes.
    """

    def __init__(self, cuda: Cuda, shapes: Mapping[str, tuple[int, ...]], releases: ExitStack) -> None:
        self._cuda = cuda
        self.host: dict[str, Array] = {}
        self.address: dict[str, int] = {}
        self.stream = cuda.create_stream()
        releases.callback(cuda.destroy_stream, self.stream)
        for name, shape in shapes.items():
            self.host[name] = cuda.allocate_pinned(shape)
            releases.callback(cuda.free_pinned, self.host[name])
            self.address[name] = cuda.allocate_device(self.host[name].nbytes)
            releases.callback(cuda.free_device, self.address[name])
        releases.callback(self.host.clear)  # the arrays are about to point at freed memory
        releases.callback(cuda.synchronise, self.stream)  # a failed run can leave copies under way

    def upload(self, name: str, values: Array) -> None:
        np.copyto(self.host[name], values)
        self._cuda.copy_to_device(self.address[name], self.host[name], self.stream)

    def download(self, name: str) -> Array:
        """Waits for all the work on the stream, and returns a copy."""
        self._cuda.copy_to_host(self.host[name], self.address[name], self.stream)
        self._cuda.synchronise(self.stream)
        return np.array(self.host[name])


def _describe_device(name: str, major: int, minor: int, multiprocessors: int) -> str:
    """All Orin modules have the same name and capability, but an engine suits only one count of multiprocessors."""
    return f"{name} (SM {major}.{minor}, {multiprocessors} multiprocessors)"


class PyCuda:
    """pycuda raises an error on failure, except when it releases something: then it only warns."""

    def __init__(self) -> None:
        self._driver: Any = importlib.import_module("pycuda.driver")
        # pycuda releases an object with its last reference, so the only one is kept here.
        self._streams: dict[int, Any] = {}
        self._allocations: dict[int, Any] = {}
        with self._checked():
            self._driver.init()
            device = self._driver.Device(0)
            major, minor = device.compute_capability()
            multiprocessors = device.get_attribute(self._driver.device_attribute.MULTIPROCESSOR_COUNT)
            self.device = _describe_device(device.name(), major, minor, multiprocessors)
            self._context = device.retain_primary_context()

    def push(self) -> None:
        with self._checked():
            self._context.push()

    def pop(self) -> None:
        with self._checked():
            self._context.pop()

    def create_stream(self) -> int:
        with self._checked():
            stream = self._driver.Stream()
        self._streams[stream.handle] = stream
        return int(stream.handle)

    def destroy_stream(self, stream: int) -> None:
        del self._streams[stream]

    def allocate_pinned(self, shape: tuple[int, ...]) -> Array:
        with self._checked():
            host: Array = self._driver.pagelocked_empty(shape, np.float32)
        return host

    def free_pinned(self, host: Array) -> None:
        allocation: Any = host.base
        with self._checked():
            allocation.free()

    def allocate_device(self, size_bytes: int) -> int:
        with self._checked():
            allocation = self._driver.mem_alloc(size_bytes)
        self._allocations[int(allocation)] = allocation
        return int(allocation)

    def free_device(self, address: int) -> None:
        with self._checked():
            self._allocations.pop(address).free()

    def copy_to_device(self, address: int, host: Array, stream: int) -> None:
        with self._checked():
            self._driver.memcpy_htod_async(address, host, self._streams[stream])

    def copy_to_host(self, host: Array, address: int, stream: int) -> None:
        with self._checked():
            self._driver.memcpy_dtoh_async(host, address, self._streams[stream])

    def synchronise(self, stream: int) -> None:
        with self._checked():
            self._streams[stream].synchronize()

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except self._driver.Error as error:
            raise RuntimeFailure(f"CUDA: {error}.") from None


class CudaBindings:
    """NVIDIA's cuda-bindings, where each call returns a status and then its results."""

    def __init__(self) -> None:
        self._driver: Any = importlib.import_module("cuda.bindings.driver")
        self._call("cuInit", 0)
        device = self._call("cuDeviceGet", 0)
        name = self._call("cuDeviceGetName", _NAME_BYTES, device).partition(b"\0")[0].decode()
        attributes = (getattr(self._driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{each}") for each in _DESCRIBED)
        self.device = _describe_device(name, *(self._call("cuDeviceGetAttribute", each, device) for each in attributes))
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
