"""A network as ONNX, in each precision. The precision is written into the graph, as TensorRT 11 requires.

Only convolutions and dense layers are lowered. Recurrent layers have no INT8, and the small changes that the
networks look for would not survive a rounding of their inputs or outputs.
"""

import io
import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from torch import nn

from railedge.edge.runtimes.bundle import INPUT, OUTPUT
from railedge.firmware_bridge.blocks import Array

_OPSET, _IR = 17, 8  # with static shapes, every TensorRT from 10.3 parses these
_LOWERED = ["Conv", "Gemm"]
# TensorRT takes only signed, symmetric integers, and biases in floating point.
_TENSORRT_RULES = {
    "ActivationSymmetric": True,
    "WeightSymmetric": True,
    "QuantizeBias": False,
    "AddQDQPairToWeight": True,
    "OpTypesToExcludeOutputQuantization": _LOWERED,
}


def to_fp32(network: nn.Module, example: Array) -> bytes:
    """Constants are folded, which joins each convolution with its normalisation and fixes the initial states."""
    traced = io.BytesIO()
    with warnings.catch_warnings():
        # It warns of its own deprecation and of other batch sizes. The dynamo exporter, which replaces
        # it, takes seconds for each hundred recurrent steps.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (torch.tensor(example[None]),),
            traced,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=[OUTPUT],
            opset_version=_OPSET,
            dynamo=False,
        )
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        # Higher levels bring in operators that only ONNX Runtime has.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(folder) / "folded.onnx")
        onnxruntime.InferenceSession(traced.getvalue(), options, providers=["CPUExecutionProvider"])
        return _plain(onnx.load(options.optimized_model_filepath))


def to_fp16(fp32: bytes) -> bytes:
    model = onnx.load_from_string(fp32)
    weights = {each.name: each for each in model.graph.initializer}
    nodes = []
    for number, node in enumerate(model.graph.node):
        if node.op_type not in _LOWERED:
            nodes.append(node)
            continue
        for slot, name in enumerate(node.input):
            half = node.input[slot] = f"{name}/fp16/{number}"
            if name in weights:
                weights[half] = numpy_helper.from_array(numpy_helper.to_array(weights[name]).astype(np.float16), half)
            else:
                cast = helper.make_node("Cast", [name], [f"{half}/cast"], to=TensorProto.FLOAT16)
                nodes += [cast, _identity(cast.output[0], half)]
        output, node.output[0] = node.output[0], f"{node.output[0]}/fp16"
        back = helper.make_node("Cast", [f"{output}/kept"], [output], to=TensorProto.FLOAT)
        nodes += [node, _identity(node.output[0], back.input[0]), back]
    used = {name for node in nodes for name in node.input}
    kept = [each for name, each in weights.items() if name in used]
    graph = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, kept)
    return _plain(helper.make_model(graph))


def _identity(source: str, target: str) -> onnx.NodeProto:
    """Keeps two casts apart. A CPU would otherwise cancel them, and hide their rounding from the accuracy check."""
    return helper.make_node("Identity", [source], [target])


class _Calibration:
    def __init__(self, examples: Array) -> None:
        self._examples = iter(examples)

    def get_next(self) -> dict[str, Array] | None:
        return next(({INPUT: example[None]} for example in self._examples), None)


def to_int8(fp32: bytes, examples: Array) -> bytes:
    """Each activation's scale is set by the widest value that these examples give it."""
    logging.disable(logging.WARNING)  # it advises the folding that is already done
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder) / "fp32.onnx", Path(folder) / "int8.onnx"
            source.write_bytes(fp32)
            quantization.quantize_static(
                source,
                target,
                _Calibration(examples),
                op_types_to_quantize=_LOWERED,
                per_channel=True,
                extra_options=_TENSORRT_RULES,
            )
            return _plain(onnx.load(target))
    finally:
        logging.disable(logging.NOTSET)


def _plain(model: onnx.ModelProto) -> bytes:
    opsets = [helper.make_opsetid("", _OPSET)]
    plain = helper.make_model(model.graph, opset_imports=opsets, ir_version=_IR, producer_name="railedge")
    del plain.graph.value_info[:]
    onnx.checker.check_model(plain, full_check=True)
    return bytes(plain.SerializeToString())
