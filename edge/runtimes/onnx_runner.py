"""A network on the CPU, through ONNX Runtime."""

import numpy as np
import onnxruntime

from railedge.edge.runtimes.bundle import INPUT, OUTPUT
from railedge.firmware_bridge.blocks import Array


class OnnxRunner:
    def __init__(self, graph: bytes, *, as_written: bool = False) -> None:
        """`as_written` keeps every rounding in the graph, which the optimiser would drop or redo in its own way."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        if as_written:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # These networks are too small to gain from threads, whose spinning would starve the reader.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def run(self, example: Array) -> Array:
        batch = np.ascontiguousarray(example[None], dtype=np.float32)
        output: Array = self._session.run([OUTPUT], {INPUT: batch})[0][0]
        return output

    def close(self) -> None:
        del self._session
