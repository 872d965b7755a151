"""calibration.json, which lies beside the config."""

from pathlib import Path

from railedge.edge.health.chi_fit import ChiFit
from railedge.edge.stored import VersionedRecord, read_record, replace_file, write_record


class Calibration(VersionedRecord):
    version: int = 1
    baseline: ChiFit | None = None


def calibration_path(config_path: Path) -> Path:
    return config_path.with_name("calibration.json")


def load_calibration(config_path: Path) -> Calibration | None:
    path = calibration_path(config_path)
    if not path.exists():
        return None
    return read_record(path, Calibration, "Restore calibration.previous.json, or delete it and calibrate again.")


def update_calibration(config_path: Path, **parts: object) -> Path:
    """Replaces some parts, and keeps the whole of the calibration before it as a file."""
    path = calibration_path(config_path)
    previous = load_calibration(config_path)
    updated = Calibration.model_validate((previous.model_dump() if previous else {}) | parts)
    if previous is not None and previous.id != updated.id:
        replace_file(path.with_name("calibration.previous.json"), path.read_bytes())
    write_record(path, updated)
    return path
