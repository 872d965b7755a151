import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def call(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """A repository with the working tree's files, and a venv that has nothing installed."""
    folder = tmp_path_factory.mktemp("install")
    for name in ("edge", "train", "export", "firmware_bridge"):
        shutil.copytree(ROOT / name, folder / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder / "source")
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for step in (("init",), ("add", "."), (*identity, "commit", "-m", "Test")):
        call("git", *step, cwd=folder / "source")
    call(sys.executable, "-m", "venv", "venv", cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_plain_install_runs_a_bundle_without_torch(bench, rig, source):
    pip, requirement = bench / "venv/bin/pip", f"git+file://{bench / 'source'}"
    if source == "wheel":
        call(pip, "wheel", "--no-deps", "./source", cwd=bench)
        (requirement,) = bench.glob("railedge-*.whl")
    call(pip, "uninstall", "--yes", "railedge", cwd=bench)
    call(pip, "install", "--no-compile", "--constraint", ROOT / "requirements.txt", requirement, cwd=bench)
    assert "torch" not in call(pip, "list", cwd=bench)
    rig.command = bench / "venv/bin/railedge"
    rig.replay("unseen", "--models", "bundle")
    assert [bool(row["life_left"] and row["chi_forecast"]) for row in rig.results()] == [True] * 30
    assert "extra `train`" in rig.refusal("train", "rul", "unseen", "--out", "checkpoints")
    rig.run("init", "--config", "new.toml")
