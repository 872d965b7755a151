"""Raw captures as lives, by way of a log that is thrown away."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from railedge.edge.daemon.captures import captures_path
from railedge.edge.log.database import is_database
from railedge.edge.log.formats import LOG
from railedge.edge.log.marks import read_marks, take_marks
from railedge.edge.pipeline.files import analyze_runs
from railedge.edge.pipeline.installation import load_installation
from railedge.edge.pipeline.recorded_runs import open_runs
from railedge.firmware_bridge.captures.reader import SUFFIX
from railedge.train.datasets.life import Dataset
from railedge.train.datasets.logs import read_lives


def is_capture(path: Path) -> bool:
    return any(path.glob(f"*{SUFFIX}")) if path.is_dir() else path.suffix == SUFFIX


def read_captures(paths: Sequence[Path], config_path: Path, *, with_waveforms: bool) -> Dataset:
    """They are measured under the car's config and calibration. Their marks are in the log beside their folder."""
    installation = load_installation(config_path, None)
    folders = {path if path.is_dir() else path.parent for path in map(Path.resolve, paths)}
    logs = [
        log
        for folder in folders
        for log in folder.parent.glob("*")
        if captures_path(log) == folder and is_database(log)
    ]
    with TemporaryDirectory() as scratch:
        log_path = Path(scratch) / "captures.db"
        with closing(LOG.open_to_write(log_path)) as db:
            for log in logs:
                with closing(LOG.open_as_it_is(log, read_only=True)) as source:
                    take_marks(db, read_marks(source))
        analyze_runs(installation, open_runs(paths, installation.site.config), log_path)
        return read_lives(log_path, with_waveforms=with_waveforms)
