"""A network on the CPU, through ONNX Runtime."""

import numpy as np
import onnxruntime

from railedge.edge.runtimes.bundle import INPUT, OUTPUT
from railedge.firmware_bridge.blocks import Array


class OnnxRunner:
    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # These networks are too small to gain from threads, whose spinning would starve the reader.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def run(self, example: Array) -> Array:
        batch = np.ascontiguousarray(example[None], dtype=np.float32)
        output: Array = self._session.run([OUTPUT], {INPUT: batch})[0][0]
        return output

    def close(self) -> None:
        del self._session
