"""Records all that our code asks of TensorRT and cuda-bindings, and lists all that the double offers."""

import inspect
import os
import sys

import tensorrt
from cuda.bindings import driver
from double_scenarios import EXAMPLE, refusal

from railedge.edge.runtimes.gpu import find_gpu
from railedge.edge.runtimes.tensorrt_runner import TensorRtRunner
from railedge.export.engines import build_engine

_PLAIN = (type(None), bool, int, str, bytes)


class _Spy:
    """A use is a dotted path, with the types of the arguments if it is called."""

    def __init__(self, target, path, uses):
        vars(self).update(_target=target, _path=path, _uses=uses)

    def __setattr__(self, name, value):
        if not name.startswith("_"):
            self._uses.append({"path": f"{self._path}.{name}"})
        setattr(self._target, name, _bare(value))

    def __getattr__(self, name):
        value = getattr(self._target, name)
        if name.startswith("_"):
            return value
        self._uses.append({"path": f"{self._path}.{name}"})
        is_member = hasattr(type(value), "__members__") or isinstance(value, _PLAIN)
        return value if is_member else _Spy(value, f"{self._path}.{name}", self._uses)

    def __call__(self, *arguments, **keywords):
        arguments, keywords = [_bare(each) for each in arguments], {k: _bare(v) for k, v in keywords.items()}
        result = self._target(*arguments, **keywords)
        use = {"path": self._path, "arguments": [_types(each) for each in arguments], "keywords": list(keywords)}
        self._uses.append(use | {"results": len(result) if isinstance(result, tuple) else None})
        if isinstance(result, (*_PLAIN, tuple)) or hasattr(result, "__members__") or type(result).__name__ == "Dims":
            return result
        return _Spy(result, type(result).__name__, self._uses)


def _bare(value):
    return value._target if isinstance(value, _Spy) else value


def _types(value):
    return [each.__name__ for each in type(value).__mro__]


def record(graph):
    uses = {"tensorrt": [], "cuda": []}
    for module, library in ((tensorrt, "tensorrt"), (driver, "cuda")):
        sys.modules[module.__name__] = _Spy(module, "", uses[library])
    os.environ["DOUBLE_PYCUDA"] = "broken"
    gpu = find_gpu()
    unreadable = refusal(build_engine, b"not a graph", gpu)
    runner = TensorRtRunner(build_engine(graph, gpu), gpu)
    runner.run(EXAMPLE)
    runner.close()
    enums = {kind.__name__: {m.name: m.value for m in kind} for kind in (driver.CUresult, driver.CUdevice_attribute)}
    offers = {"tensorrt": dict(_offers(tensorrt)), "cuda": dict(_offers(driver))}
    return {"uses": uses, "offers": offers, "enums": enums, "unreadable": unreadable}


def _offers(owner, path=""):
    """The double's own public functions, with the names of their parameters."""
    for name, value in vars(owner).items():
        value = value.fget if isinstance(value, property) else value
        if name.startswith("_") or getattr(value, "__module__", None) not in (tensorrt.__name__, driver.__name__):
            continue
        if inspect.isfunction(value):
            yield f"{path}.{name}", [each for each in inspect.signature(value).parameters if each != "self"]
        elif inspect.isclass(value):
            yield from _offers(value, name)
