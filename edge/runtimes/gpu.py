"""Finding TensorRT and the CUDA device. Neither is installed on most machines, so both load late."""

import importlib
import importlib.util
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

from railedge.edge.runtimes.runner import RuntimeFailure

_PROBE = "import pycuda.driver as cuda; cuda.init(); cuda.Device(0)"
_OLDEST_TENSORRT = (10, 3)


@dataclass(frozen=True)
class Gpu:
    trt: Any
    cuda: Any
    logger: Any  # TensorRT keeps the first logger that it is given, for the whole process
    context: Any  # the primary one, kept for good: pycuda's detach() would leave it pushed
    identity: str  # an engine serves only the TensorRT version and the device that built it


@cache
def find_gpu() -> Gpu:
    for module, remedy in (("tensorrt", "JetPack's"), ("pycuda", "the extra `jetson`")):
        if importlib.util.find_spec(module) is None:
            raise RuntimeFailure(f"{module} is not installed. Install {remedy}, as docs/jetson.md describes.")
    # With no working driver, pycuda can crash its process instead of raising.
    if subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, check=False).returncode:
        raise RuntimeFailure("no CUDA device answers. Check the driver, and that this user is in group video.")
    try:
        trt, cuda = importlib.import_module("tensorrt"), importlib.import_module("pycuda.driver")
    except ImportError as error:
        raise RuntimeFailure(f"TensorRT does not load: {error}") from None
    if tuple(int(part) for part in trt.__version__.split(".")[:2]) < _OLDEST_TENSORRT:
        raise RuntimeFailure(f"TensorRT {trt.__version__} is too old. Install 10.3 or later (JetPack 6.1).")
    cuda.init()
    device = cuda.Device(0)
    identity = "TensorRT {} on {} (SM {}.{})".format(trt.__version__, device.name(), *device.compute_capability())
    return Gpu(trt, cuda, trt.Logger(trt.Logger.ERROR), device.retain_primary_context(), identity)
