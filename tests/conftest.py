import os
import shutil
import signal
from pathlib import Path

import pytest
from filelock import FileLock

from railedge.firmware_bridge.common.messages import log_to_stderr
from support.signals import write_bearing
from support.workspace import BEARING_CONFIG, Workspace

# Begun first, so that no worker is left alone with one at the end. The first two need no `trained`.
LONGEST = ("demo", "roughness", "training", "engines", "install", "report", "own_logs", "manual", "position", "papers")


def pytest_configure():
    log_to_stderr()  # as the command does, for the tests that call its parts in this process
    # A shell starts a background job with SIGINT ignored. Commands would inherit that, and miss a test's Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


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
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "trained"
    with FileLock(folder.with_suffix(".lock")):  # the first worker to ask builds it for all
        if not folder.exists():
            train_in(tmp_path_factory.mktemp("training")).rename(folder)
    return Workspace(folder, config=None)


def train_in(folder):
    work = Workspace(folder, BEARING_CONFIG)
    for seed, snapshots in enumerate((40, 50, 45)):
        write_bearing(work / "lives" / f"bearing{seed}", snapshots, seed)
    write_bearing(work / "unseen", 30, seed=9)
    for network in ("rul", "trend"):
        work.run("train", network, "lives", "--out", "checkpoints", "--epochs", 40, "--set", "members=1")
    work.run("export", "checkpoints", "--out", "bundle")
    return folder


@pytest.fixture
def rig(tmp_path, trained):
    """A workspace with its own copy of that bundle."""
    shutil.copytree(trained / "bundle", tmp_path / "bundle")
    (tmp_path / "unseen").symlink_to(trained / "unseen")
    return Workspace(tmp_path, BEARING_CONFIG)
