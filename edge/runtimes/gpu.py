"""Finding TensorRT and the CUDA device. Neither is installed on most machines, so both load late."""

import importlib
import importlib.util
from dataclasses import dataclass
from functools import cache
from typing import Any

from railedge.edge.runtimes.cuda import Cuda
from railedge.edge.runtimes.cuda_libraries import find_cuda
from railedge.edge.runtimes.runner import RuntimeFailure

_OLDEST_TENSORRT = (10, 3)
_REMEDY = "Install JetPack's, as docs/jetson.md describes."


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
