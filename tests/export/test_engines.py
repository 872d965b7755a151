import importlib.util
from pathlib import Path

import pytest

from railedge.edge.runtimes.gpu import find_gpu
from railedge.edge.runtimes.runner import RuntimeFailure
from support.workspace import column, timeless

ANALYZE = ("analyze", "unseen", "--models", "bundle")


@pytest.fixture
def board(rig):
    if not importlib.util.find_spec("tensorrt_rtx_bindings"):
        pytest.skip("TensorRT-RTX has no wheel for this machine")
    rig.env["PYTHONPATH"] = str(Path(__file__).parents[1] / "support" / "gpu_double")
    return rig


def on_cpu(board):
    board.run(*ANALYZE, "--backend", "onnxruntime", "--log", "cpu.db")
    return board.results("cpu.db")


def test_engines_are_built_once_and_then_serve(board):
    assert board.run("compile", "bundle").stdout.count("built") == 2
    assert board.run("compile", "bundle").stdout.count("kept") == 2
    board.replay("unseen", "--models", "bundle")
    assert board.status()["backend"] == "tensorrt"
    assert timeless(board.results()) == timeless(on_cpu(board))


def test_a_stale_engine_gives_way_to_the_cpu_until_it_is_rebuilt(board):
    board.run("compile", "bundle")
    board.env["DOUBLE_VERSION"] = "11.4.1"
    assert "engine is stale" in board.run(*ANALYZE).stderr
    assert board.status()["backend"] == "onnxruntime"
    assert "engine is stale" in board.refusal(*ANALYZE, "--backend", "tensorrt")
    assert board.run("compile", "bundle").stdout.count("built") == 2
    assert len(list((board / "bundle" / "engines").iterdir())) == 2


def test_a_gpu_that_fails_in_service_costs_no_result(board):
    board.run("compile", "bundle")
    board.env["DOUBLE_FAILS_AFTER"] = "15"
    board.run(*ANALYZE)
    assert "could not run the engine" in board.status()["fallback_reason"]
    assert timeless(board.results()) == timeless(on_cpu(board))


def test_an_engine_with_wrong_answers_is_not_kept(board):
    board.env["DOUBLE_ERROR"] = "0.05"
    assert "off by 0.05" in board.refusal("compile", "bundle")
    assert not list((board / "bundle" / "engines").iterdir())


def test_an_old_tensorrt_is_refused(board):
    board.env["DOUBLE_VERSION"] = "8.6.2"
    assert "8.6.2 is too old" in board.refusal("compile", "bundle")


@pytest.mark.gpu
def test_real_engines_agree_with_the_cpu(rig):
    try:
        find_gpu()
    except RuntimeFailure as reason:
        pytest.skip(str(reason))
    rig.run("compile", "bundle")
    rig.run(*ANALYZE, "--backend", "tensorrt")
    for name in ("life_left", "chi_forecast"):
        assert column(rig.results(), name) == pytest.approx(column(on_cpu(rig), name), abs=1e-4)
