"""CUDA through pycuda, which raises on failure, except in a release: there it only warns."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from railedge.edge.runtimes.cuda import describe_device
from railedge.edge.runtimes.runner import RuntimeFailure
from railedge.firmware_bridge.blocks import Array


class PyCuda:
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
            self.device = describe_device(device.name(), major, minor, multiprocessors)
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
