"""Finding TensorRT and the CUDA device. Neither is installed on most machines, so both are imported late."""

import importlib
import importlib.util
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from railedge.edge.runtimes.cuda import Cuda, CudaBindings, PyCuda
from railedge.edge.runtimes.runner import RuntimeFailure

_OLDEST_TENSORRT = (10, 3)
_REMEDY = "Install JetPack's, as docs/jetson.md describes."

# In order of preference, each with the package that it imports.
LIBRARIES: dict[str, tuple[str, Callable[[], Cuda]]] = {
    "pycuda": ("pycuda", PyCuda),
    "cuda-bindings": ("cuda.bindings", CudaBindings),
}
PROBE_TIMEOUT_S = 30.0
_PROBE = f"""
import sys
from {__name__} import LIBRARIES
try:
    LIBRARIES[sys.argv[1]][1]()
except Exception as error:
    print(error)
    sys.exit(1)
"""


@dataclass(frozen=True)
class Gpu:
    trt: Any
    cuda: Cuda
    logger: Any  # TensorRT keeps the first logger that it is given, for the whole process
    identity: str  # an engine serves only the TensorRT version and the device that built it


@cache
def find_gpu() -> Gpu:
    if importlib.util.find_spec("tensorrt") is None:
        raise RuntimeFailure(f"tensorrt is not installed. {_REMEDY}")
    cuda = find_cuda()
    try:
        trt = importlib.import_module("tensorrt")
    except (ImportError, OSError) as error:
        raise RuntimeFailure(f"TensorRT does not load: {error}. {_REMEDY}") from None
    if tuple(int(part) for part in trt.__version__.split(".")[:2]) < _OLDEST_TENSORRT:
        raise RuntimeFailure(f"TensorRT {trt.__version__} is too old. Install 10.3 or later (JetPack 6.1).")
    return Gpu(trt, cuda, trt.Logger(trt.Logger.ERROR), f"TensorRT {trt.__version__} on {cuda.device}")


@cache
def find_cuda() -> Cuda:
    causes = []
    for library in LIBRARIES:
        try:
            return open_cuda(library)
        except RuntimeFailure as failure:
            causes.append(str(failure))
    if any(_is_installed(package) for package, _ in LIBRARIES.values()):
        remedy = "Check the driver, and that this user is in group video."
    else:
        remedy = "Install one of them, as docs/jetson.md describes."
    raise RuntimeFailure(f"no CUDA device answers ({'; '.join(causes)}). {remedy}")


@cache  # never released: pycuda leaves a context pushed when it releases it
def open_cuda(library: str) -> Cuda:
    package, start = LIBRARIES[library]
    if not _is_installed(package):
        raise RuntimeFailure(f"{library} is not installed")
    _probe(library)
    return start()


def _is_installed(package: str) -> bool:
    try:
        return importlib.util.find_spec(package) is not None
    except ImportError:  # of its parent
        return False


def _probe(library: str) -> None:
    """With no working driver, a library can crash or hang its process. So it is first tried in a child process."""
    command = [sys.executable, "-c", _PROBE, library]
    try:
        probe = subprocess.run(command, capture_output=True, errors="replace", timeout=PROBE_TIMEOUT_S, check=False)
    except subprocess.TimeoutExpired:
        raise RuntimeFailure(f"{library} gave no answer in {PROBE_TIMEOUT_S:g} s") from None
    except OSError as error:
        raise RuntimeFailure(f"{library} could not be tried: {error}") from None
    if probe.returncode:
        cause = probe.stdout.strip().partition("\n")[0].rstrip(".") or f"it crashed with status {probe.returncode}"
        raise RuntimeFailure(f"{library}: {cause}")
