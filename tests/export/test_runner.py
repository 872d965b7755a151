import shutil
from functools import cache

import pytest

from railedge.edge.runtimes import gpu
from railedge.edge.runtimes.runner import RuntimeFailure
from support.gpu_process import DOUBLE, doubling_graph, in_process, needs_builder

each_library = pytest.mark.parametrize("library", list(gpu.LIBRARIES))
SOUND_TRIPS = {"trips": [{"intact": True, "contexts": [False, True, False]}] * 2, "loaded tensorrt": False}
KINDS = ("int8", "fp16", "fp32")
MISUSES = {
    "no pop": "unbalanced context",
    "extra pop": "unbalanced context",
    "other thread": "no context",
    "short copy": "wrong buffer size",
    "short tensor": "wrong buffer size",
    "unpinned": "unknown or released",
    "use after free": "unknown or released",
    "early free": "still uses it",
    "engine first": "out of order",
    "device leak": "leak",
    "pinned leak": "leak",
    "stream leak": "leak",
    "engine leak": "leak",
    "ignored refusal": "unchecked failure",
    "ignored status": "unchecked failure",
}


@cache
def served(library):
    unfit = {
        "misnamed": doubling_graph(source="samples"),
        "half": doubling_graph(half_output=True),
        "dynamic": doubling_graph(shape=(1, "steps")),
        "batched": doubling_graph(shape=(2, 4)),
    }
    return in_process("double_scenarios:serve", library, doubling_graph(), unfit)


@needs_builder
@each_library
def test_runs_from_any_thread_share_buffers_but_not_results(library):
    seen = served(library)
    assert seen["outputs"] == [[0, 2, 4, 6], [6, 4, 2, 0]]
    assert seen["from a thread"] == [0, 2, 4, 6]
    assert seen["allocations"] == [4, 0]


@needs_builder
@each_library
def test_a_wrong_input_or_engine_is_refused(library):
    seen = served(library)
    assert ["input of shape (4,)" in message for message in seen["wrong shapes"]] == [True] * 3
    assert "is closed" in seen["closed"]
    assert "could not load the engine" in seen["damaged"]
    assert "'samples' (INPUT)" in seen["misnamed"]
    assert "output is HALF" in seen["half"]
    assert "shape (1, -1)" in seen["dynamic"]
    assert "shape (2, 4)" in seen["batched"]


@needs_builder
@each_library
def test_a_failure_of_any_call_is_reported_and_leaves_nothing_behind(library):
    calls, reported = in_process("double_scenarios:walk", library, doubling_graph())
    assert {"Runtime", "set_tensor_address", "execute_async_v3"} < set(calls)
    assert reported == calls * 2


@needs_builder
@each_library
def test_the_double_catches_each_misuse(library):
    seen = in_process("double_misuses:commit", library, doubling_graph(), ["none", *MISUSES])
    assert seen.pop("none") == ["", 0]
    for misuse, (said, status) in seen.items():
        assert (status, MISUSES[misuse] in said) == (70, True), (misuse, said)


@needs_builder
def test_the_doubles_switches_reach_the_engines_that_they_name():
    settings = {
        "plain": {},
        "error": {"DOUBLE_ERROR": "0.5"},
        "int8 error": {"DOUBLE_ERROR": "0.5", "DOUBLE_ERROR_IN": "int8"},
        "nan": {"DOUBLE_NAN_AFTER": "2"},
        "fails": {"DOUBLE_FAILS_AFTER": "2"},
        "slow": {"DOUBLE_SLOW": "int8,fp32"},
        "slower": {"DOUBLE_SLOW": "fp16", "DOUBLE_SLOW_MS": "20"},
    }
    seen = in_process("double_scenarios:switches", {kind: doubling_graph(kind) for kind in KINDS}, settings)

    def by_kind(setting, what="outputs"):
        return [seen[setting][kind][what] for kind in KINDS]

    right, wrong = ["0.0"] * 3, ["0.5"] * 3
    assert (by_kind("plain"), by_kind("plain", "sleeps")) == ([right] * 3, [[]] * 3)
    assert by_kind("error") == [wrong] * 3
    assert by_kind("int8 error") == [wrong, right, right]
    assert by_kind("nan") == [["0.0", "0.0", "nan"]] * 3
    assert by_kind("fails") == [["0.0", "0.0", "refused"]] * 3
    assert by_kind("slow", "sleeps") == [[0.005] * 3, [], [0.005] * 3]
    assert by_kind("slower", "sleeps") == [[], [0.02] * 3, []]


@needs_builder
@pytest.mark.parametrize(("state", "chosen"), [("", "PyCuda"), ("broken", "CudaBindings"), ("crashes", "CudaBindings")])
def test_pycuda_serves_unless_it_does_not_load(state, chosen):
    seen = in_process("double_scenarios:choose", DOUBLE_PYCUDA=state, DOUBLE_DEVICE="Orin")
    assert seen == [chosen, "TensorRT 10.3.0 on Orin (SM 8.6, 8 multiprocessors)"]


def test_no_device_is_reported_with_each_cause_and_a_remedy():
    message = in_process("double_scenarios:choose", DOUBLE_PYCUDA="broken", DOUBLE_FAILS_AT="1")
    for part in ("pycuda: libcurand", "cuda-bindings: CUDA: cuInit failed: CUDA_ERROR_UNKNOWN", "group video"):
        assert part in message


def test_a_probe_that_hangs_is_given_up():
    assert "pycuda gave no answer in 0.01 s" in in_process("double_scenarios:choose", 0.01, DOUBLE_PYCUDA="hangs")


def test_absent_libraries_are_named(monkeypatch):
    monkeypatch.setattr(gpu, "LIBRARIES", {"one": ("absent", None), "two": ("absent.bindings", None)})
    with pytest.raises(RuntimeFailure, match=r"one is not installed; two is not installed.*Install one"):
        gpu.find_cuda.__wrapped__()


@each_library
def test_buffers_and_context_need_no_tensorrt(library):
    assert in_process("double_round_trip:round_trips", library) == SOUND_TRIPS


@pytest.mark.gpu
@each_library
def test_real_buffers_round_trip_in_a_balanced_context_from_two_threads(library, tmp_path):
    shutil.copy(DOUBLE / "double_round_trip.py", tmp_path)  # away from the stand-ins beside it
    seen = in_process("double_round_trip:round_trips", library, PYTHONPATH=str(tmp_path))
    if isinstance(seen, str):
        pytest.skip(seen)
    assert seen == SOUND_TRIPS
