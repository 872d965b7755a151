"""Tiny graphs, and processes that run them on the double, which ends any process that misuses it."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

DOUBLE = Path(__file__).with_name("gpu_double")
needs_builder = pytest.mark.skipif(
    not importlib.util.find_spec("tensorrt_rtx_bindings"), reason="TensorRT-RTX has no wheel for this machine"
)


def doubling_graph(kind="fp32", source="input", shape=(1, 4), half_output=False):
    from onnx import TensorProto, helper, numpy_helper

    node, single, half = helper.make_node, TensorProto.FLOAT, TensorProto.FLOAT16
    constants = {"two": np.array([2], np.float16 if kind == "fp16" else np.float32)}
    nodes = [node("Cast", [source], ["x"], to=half if kind == "fp16" else single)]
    if kind == "int8":
        constants |= {"scale": np.array(0.5, np.float32), "zero": np.array(0, np.int8)}
        nodes = [
            node("QuantizeLinear", [source, "scale", "zero"], ["q"]),
            node("DequantizeLinear", ["q", "scale", "zero"], ["x"]),
        ]
    result = half if half_output else single
    nodes += [node("Mul", ["x", "two"], ["y"]), node("Cast", ["y"], ["output"], to=result)]
    ends = (
        [helper.make_tensor_value_info(source, single, shape)],
        [helper.make_tensor_value_info("output", result, shape)],
    )
    graph = helper.make_graph(nodes, "doubling", *ends, [numpy_helper.from_array(v, n) for n, v in constants.items()])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


def in_process(function, *arguments, **switches):
    """Calls `module:function` of the double's folder, where onnx and torch cannot be imported."""
    module, name = function.split(":")
    code = (
        "import ast, json, sys; sys.modules.update(onnx=None, torch=None);"
        f"from {module} import {name}; print(json.dumps({name}(*ast.literal_eval(input()))))"
    )
    env = {**os.environ, "PYTHONPATH": str(DOUBLE), "OMP_NUM_THREADS": "1", **switches}
    return json.loads(python(code, repr(arguments), env))


def python(code, given, env=None):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, input=given, env=env, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]
