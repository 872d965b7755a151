"""The few CUDA calls that a runner needs, and the buffers built on them. Nothing here needs TensorRT."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Protocol

import numpy as np

from railedge.firmware_bridge.blocks import Array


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


def describe_device(name: str, major: int, minor: int, multiprocessors: int) -> str:
    """Every Orin module has the same name and capability, and an engine is built for one size of them."""
    return f"{name} (SM {major}.{minor}, {multiprocessors} multiprocessors)"
