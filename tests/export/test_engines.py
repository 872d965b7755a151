import importlib.util
import json
import shutil
from pathlib import Path

import pytest

from railedge.edge.runtimes.gpu import find_gpu
from railedge.edge.runtimes.runner import RuntimeFailure
from support.workspace import BEARING_CONFIG, Workspace, column

ANALYZE = ("analyze", "unseen", "--models", "bundle")
PREDICTED = ("life_left", "chi_forecast")


def board_at(folder):
    board = Workspace(folder, BEARING_CONFIG)
    board.env["PYTHONPATH"] = str(Path(__file__).parents[1] / "support" / "gpu_double")
    return board


@pytest.fixture(scope="module")
def compiled(tmp_path_factory, trained):
    """INT8 is made the fastest."""
    if not importlib.util.find_spec("tensorrt_rtx_bindings"):
        pytest.skip("TensorRT-RTX has no wheel for this machine")
    board = board_at(tmp_path_factory.mktemp("compiled"))
    shutil.copytree(trained / "bundle", board / "bundle")
    (board / "unseen").symlink_to(trained / "unseen")
    board.env |= {"DOUBLE_SLOW": "fp32,fp16", "DOUBLE_SLOW_MS": "10"}
    board.shown = board.run("compile", "bundle").stdout
    board.run(*ANALYZE, "--backend", "onnxruntime", "--log", "cpu.db")
    board.on_cpu = board.results("cpu.db")
    return board


@pytest.fixture
def board(compiled, tmp_path):
    return board_at(shutil.copytree(compiled.folder, tmp_path / "board", symlinks=True))


def plans(board):
    return sorted(".".join(path.name.split(".")[:2]) for path in (board / "bundle/engines").glob("*.plan"))


def keep_only(board, *precisions):
    def edit(manifest):
        for name in ("life", "trend"):
            manifest[name]["graphs"] = {each: manifest[name]["graphs"][each] for each in precisions}

    board.edit_manifest(edit)


def test_every_precision_of_both_networks_builds_and_the_fastest_serves(board, compiled):
    assert plans(board) == [f"{name}.{each}" for name in ("life", "trend") for each in ("fp16", "fp32", "int8")]
    assert [compiled.shown.count(word) for word in ("built", "chosen", "ONNX Runtime")] == [6, 2, 2]
    board.replay("unseen", "--models", "bundle")
    assert (board.status()["backend"], board.status()["precisions"]) == ("tensorrt", {"life": "int8", "trend": "int8"})
    for name in PREDICTED:
        assert column(board.results(), name) != column(compiled.on_cpu, name)
        assert column(board.results(), name) == pytest.approx(column(compiled.on_cpu, name), abs=0.03)


def test_a_second_compile_builds_only_what_is_damaged_and_times_them_anew(board):
    (plan,) = (board / "bundle/engines").glob("life.int8.*")
    plan.write_bytes(plan.read_bytes()[:-100])
    assert "life engine is damaged" in board.refusal(*ANALYZE, "--backend", "tensorrt")
    board.env |= {"DOUBLE_SLOW": "fp32,int8", "DOUBLE_SLOW_MS": "10"}
    shown = board.run("compile", "bundle").stdout
    assert (shown.count("built"), shown.count("kept")) == (1, 5)
    board.run(*ANALYZE)
    assert "tensorrt, life in FP16, trend in FP16" in board.run("status").stdout


def test_after_an_upgrade_the_cpu_serves_until_the_engines_are_rebuilt(board):
    keep_only(board, "fp32")
    board.run("compile", "bundle")
    board.env["DOUBLE_VERSION"] = "11.4.1"
    board.run(*ANALYZE)
    assert board.status()["backend"] == "onnxruntime"
    assert "engine is stale" in board.status()["fallback_reason"]
    assert board.run("compile", "bundle").stdout.count("built") == 2
    assert plans(board) == ["life.fp32", "trend.fp32"]
    board.run(*ANALYZE, "--backend", "tensorrt")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"DOUBLE_FAILS_AFTER": "30", "DOUBLE_STAYS_FAILED": "1"}, "could not run the engine"),
        ({"DOUBLE_NAN_AFTER": "30"}, "not finite"),
    ],
)
def test_a_gpu_that_fails_in_service_costs_no_result(board, compiled, fault, reason):
    board.env |= fault
    board.run(*ANALYZE)
    status, rows = board.status(), board.results()
    assert reason in status["fallback_reason"]
    assert any(reason in event["message"] for event in status["events"])
    for name in PREDICTED:  # the check and the warm-up take 22 runs
        same = [ours == cpus for ours, cpus in zip(column(rows, name), column(compiled.on_cpu, name), strict=True)]
        assert same == [False] * 8 + [True] * 22


def test_engines_that_miss_the_deadline_give_way_unless_they_are_forced(board):
    board.write("railedge.toml", BEARING_CONFIG + "[latency]\ndeadline_ms = 15\n")
    board.env |= {"DOUBLE_SLOW": "int8", "DOUBLE_SLOW_MS": "10"}
    assert "the deadline is 15 ms" in board.run(*ANALYZE).stderr
    board.run(*ANALYZE, "--backend", "tensorrt")
    assert board.status()["backend"] == "tensorrt"


def test_an_engine_with_wrong_answers_is_not_kept(board):
    keep_only(board, "fp32", "int8")
    board.env |= {"DOUBLE_ERROR": "0.05", "DOUBLE_ERROR_IN": "int8"}
    assert board.run("compile", "bundle").stdout.count("FAILED") == 2
    assert plans(board) == ["life.fp32", "trend.fp32"]
    keep_only(board, "fp32")
    del board.env["DOUBLE_ERROR_IN"]
    assert "off by 0.05" in board.refusal("compile", "bundle")
    assert not plans(board)


def test_a_fault_of_the_device_during_compile_costs_no_engine(board):
    keep_only(board, "fp32")
    board.env["DOUBLE_FAILS_AFTER"] = "3"
    assert "could not run the engine" in board.refusal("compile", "bundle")
    assert plans(board) == ["life.fp32", "trend.fp32"]
    del board.env["DOUBLE_FAILS_AFTER"]
    board.run(*ANALYZE, "--backend", "tensorrt")


def test_a_start_that_fails_releases_the_gpu(board):
    process = board.start("run", "--port", "nowhere", "--models", "bundle")
    assert ("MISUSE" in process.communicate()[1], process.returncode) == (False, 1)
    assert "nothing to run" in board.refusal("analyze", "unseen", "--backend", "tensorrt")


def test_an_old_tensorrt_is_refused(board):
    board.env["DOUBLE_VERSION"] = "8.6.2"
    assert "8.6.2 is too old" in board.refusal("compile", "bundle")


@pytest.mark.gpu
def test_real_engines_agree_with_the_cpu_within_the_deadline(rig):
    try:
        find_gpu()
    except RuntimeFailure as reason:
        pytest.skip(str(reason))
    shown = rig.run("compile", "bundle").stdout
    print(shown)
    assert "FAILED" not in shown
    chosen = [each[0] for each in json.loads((rig / "bundle/engines/engines.json").read_text())["passed"].values()]
    assert sum(engine["p99_ms"] for engine in chosen) < 250
    for backend in ("tensorrt", "onnxruntime"):
        rig.run(*ANALYZE, "--backend", backend, "--log", f"{backend}.db")
    for name in PREDICTED:
        on_gpu, on_cpu = (column(rig.results(f"{backend}.db"), name) for backend in ("tensorrt", "onnxruntime"))
        assert on_gpu == pytest.approx(on_cpu, abs=0.03)
