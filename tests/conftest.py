import os
import shutil
from pathlib import Path

import pytest

from support.signals import write_bearing
from support.workspace import BEARING_CONFIG, Workspace


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("RAILEDGE_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip(f"the real recordings are not at {folder}; set RAILEDGE_DATA")
    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Checkpoints and a bundle from made-up bearings, and one more bearing that they never saw."""
    work = Workspace(tmp_path_factory.mktemp("trained"), BEARING_CONFIG)
    for seed, snapshots in enumerate((40, 50, 45)):
        write_bearing(work / "lives" / f"bearing{seed}", snapshots, seed)
    write_bearing(work / "unseen", 30, seed=9)
    for network in ("rul", "trend"):
        work.run("train", network, "lives", "--out", "checkpoints", "--epochs", 40, "--set", "members=1")
    work.run("export", "checkpoints", "--out", "bundle")
    return work


@pytest.fixture
def rig(tmp_path, trained):
    """A workspace with its own copy of that bundle."""
    shutil.copytree(trained / "bundle", tmp_path / "bundle")
    (tmp_path / "unseen").symlink_to(trained / "unseen")
    return Workspace(tmp_path, BEARING_CONFIG)
