"""Holds the calls that our code made on the double, and the double itself, against NVIDIA's own bindings."""

import inspect
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from functools import reduce

import pytest

from support.gpu_process import doubling_graph, in_process, needs_builder, python

pytestmark = needs_builder
WHEELS = {"10.3.0": "tensorrt-cu12-bindings", "11.4.0.106": "tensorrt-cu13-bindings"}
NEWEST_PYTHON = {"10.3.0": (3, 12), "11.4.0.106": (3, 14)}
PYBIND_TYPES = {"buffer": "bytes", "Buffer": "bytes", "SupportsInt": "int"}
DESCRIBE = """
import functools, json, tensorrt_bindings as trt
docs = {"version": trt.__version__}
for path in json.loads(input()):
    try:
        found = functools.reduce(getattr, path.strip(".").split("."), trt)
    except AttributeError:
        continue
    docs[path] = (found.__init__ if isinstance(found, type) else getattr(found, "fget", found)).__doc__ or ""
print(json.dumps(docs))
"""


@pytest.fixture(scope="module")
def recorded():
    return in_process("double_recorder:record", doubling_graph())


@pytest.fixture(scope="module", params=WHEELS)
def docs(request, recorded, tmp_path_factory):
    """The real docstring of each name that exists. pybind writes the signatures there."""
    version, folder = request.param, tmp_path_factory.mktemp("bindings")
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or sys.version_info[:2] > NEWEST_PYTHON[version]:
        pytest.skip(f"the bindings of TensorRT {version} have no wheel for this platform")
    if not shutil.which("gcc"):
        pytest.skip("there is no gcc to compile the stand-in libraries")
    install = ["install", "--quiet", "--no-deps", "--no-compile", "--only-binary", ":all:", "--target", folder]
    subprocess.run([sys.executable, "-m", "pip", *install, f"{WHEELS[version]}=={version}"], check=True)
    compile_stand_ins((folder / "tensorrt_bindings" / "tensorrt.so").read_bytes(), folder)
    paths = [use["path"] for use in recorded["uses"]["tensorrt"]] + list(recorded["offers"]["tensorrt"])
    paths += [".BuilderFlag.FP16", "ICudaEngine.get_binding_shape"]
    env = {**os.environ, "PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder)}
    found = json.loads(python(DESCRIBE, json.dumps(paths), env))
    assert found["version"] == version
    return found


def compile_stand_ins(binding, folder):
    """Libraries with the names and the entry points that the binding links to, and nothing behind them."""
    functions = set(re.findall(rb"(?<=\0)(create\w+_INTERNAL|get\w*(?:Registry|Version)|initLib\w+)(?=\0)", binding))
    source = b"".join(b"long %s(void) { return 0; }\n" % name for name in functions)
    subprocess.run(["gcc", "-shared", "-x", "c", "-", "-o", folder / "empty.so"], input=source, check=True)
    for library in set(re.findall(rb"libnv\w+\.so\.\d+", binding)):
        (folder / library.decode()).symlink_to("empty.so")


def overloads(doc):
    """For each signature, the name, the type and the default of every parameter after self."""
    for parameters in re.findall(r"^(?:\d+\. )?\w*\((?:self|arg0): [\w.]+(.*)\) -> ", doc, re.MULTILINE):
        yield re.findall(r", (\w+): (?:\w+\.)*(\w+)[^,=]*(=)?", parameters)


def accepts(parameters, use):
    given, rest = parameters[: len(use["arguments"])], parameters[len(use["arguments"]) :]
    return (
        len(given) == len(use["arguments"])
        and all(
            PYBIND_TYPES.get(kind, kind) in types for (_, kind, _), types in zip(given, use["arguments"], strict=True)
        )
        and {name for name, _, default in rest if not default} <= set(use["keywords"]) <= {name for name, _, _ in rest}
    )


def tensorrt_accepts(docs, use):
    if use["path"] not in docs:
        return False
    return "arguments" not in use or any(accepts(each, use) for each in overloads(docs[use["path"]]))


def cuda_accepts(driver, use):
    try:
        found = reduce(getattr, use["path"].strip(".").split("."), driver)
        if "arguments" in use:
            inspect.signature(found).bind(*use["arguments"], **dict.fromkeys(use["keywords"]))
    except (AttributeError, TypeError):
        return False
    if "arguments" not in use:
        return True
    indent, returns = re.search(r"Returns\n( *)-+(\n.*?)(?:\n\n|$)", found.__doc__, re.DOTALL).groups()
    return len(re.findall(rf"\n{indent}\w", returns)) == use["results"]


@pytest.fixture
def driver():
    return pytest.importorskip("cuda.bindings.driver", reason="cuda-bindings is not installed")


def test_the_recording_reaches_from_the_logger_to_the_release(recorded):
    paths = {use["path"] for uses in recorded["uses"].values() for use in uses}
    ends = {".Logger", "ParserError.desc", "IBuilderConfig.clear_flag", "IExecutionContext.execute_async_v3"}
    assert ends | {".cuInit", ".cuStreamDestroy"} <= paths
    assert "cannot read the graph" in recorded["unreadable"]


def test_tensorrt_accepts_our_calls(recorded, docs):
    assert [use for use in recorded["uses"]["tensorrt"] if not tensorrt_accepts(docs, use)] == []


def test_the_double_offers_only_what_tensorrt_does(recorded, docs):
    offers = recorded["offers"]["tensorrt"]
    assert "ICudaEngine.num_io_tensors" in offers
    for path, names in offers.items():
        assert names in [[name for name, _, _ in each[: len(names)]] for each in overloads(docs[path])], path


def test_wrong_tensorrt_calls_are_caught(docs):
    run = {"path": "IExecutionContext.execute_async_v3", "arguments": [["int"]], "keywords": []}
    assert tensorrt_accepts(docs, run)
    for change in ({"arguments": []}, {"arguments": [["int"]] * 2}, {"arguments": [["Stream"]]}, {"keywords": ["x"]}):
        assert not tensorrt_accepts(docs, run | change)
    assert not tensorrt_accepts(docs, {"path": "ICudaEngine.get_binding_shape"})
    assert tensorrt_accepts(docs, {"path": ".BuilderFlag.FP16"}) == docs["version"].startswith("10.")


def test_cuda_bindings_accept_our_calls(recorded, driver):
    assert [use for use in recorded["uses"]["cuda"] if not cuda_accepts(driver, use)] == []


def test_the_double_offers_only_what_cuda_bindings_do(recorded, driver):
    offers = recorded["offers"]["cuda"]
    assert ".cuMemAlloc" in offers
    assert offers == {path: list(inspect.signature(getattr(driver, path[1:])).parameters) for path in offers}
    for kind, members in recorded["enums"].items():
        assert members == {name: int(getattr(getattr(driver, kind), name)) for name in members}


def test_wrong_cuda_calls_are_caught(driver):
    allocate = {"path": ".cuMemAlloc", "arguments": [["int"]], "keywords": [], "results": 2}
    assert cuda_accepts(driver, allocate)
    for change in ({"path": ".cuMalloc"}, {"arguments": []}, {"results": 1}):
        assert not cuda_accepts(driver, allocate | change)
