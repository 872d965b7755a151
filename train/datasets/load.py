"""Any mix of logs and bearing folders as one data set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from railedge.edge.log.database import is_database
from railedge.firmware_bridge.errors import RailedgeError
from railedge.firmware_bridge.options import tell
from railedge.firmware_bridge.recordings import phm2012
from railedge.train.datasets.bearings import read_bearing
from railedge.train.datasets.life import Dataset
from railedge.train.datasets.logs import read_log


def load_dataset(paths: Sequence[Path]) -> Dataset:
    sources = [source for path in paths for source in _sources(path)]
    parts = []
    for source in sources:
        tell(f"Reading {source}")
        parts.append(read_bearing(source) if source.is_dir() else read_log(source))
        if parts[-1].kind != parts[0].kind:
            raise RailedgeError(
                f"{source} ({parts[-1].kind}) does not go with {sources[0]} ({parts[0].kind}). Train on them apart."
            )
    # The same life given twice would count twice.
    lives = {life.key: (source, life) for source, part in zip(sources, parts, strict=True) for life in part.lives}
    uses = Counter(life.name for _, life in lives.values())
    named = [
        replace(life, name=f"{source}: {life.name}") if uses[life.name] > 1 else life for source, life in lives.values()
    ]
    return replace(parts[0], lives=named)


def _sources(path: Path) -> list[Path]:
    if not path.exists():
        raise RailedgeError(f"{path} does not exist.")
    if path.is_dir():
        folders = [path, *sorted(child for child in path.iterdir() if child.is_dir())]
        if bearings := [folder for folder in folders if phm2012.snapshots(folder)]:
            return bearings
        raise RailedgeError(f"{path} holds no acc_N.csv files. Give a log, or PHM 2012 bearing folders.")
    if not is_database(path):
        raise RailedgeError(f"{path} is not a log. Unpack an archive, or `railedge analyze` a recording, first.")
    return [path]
