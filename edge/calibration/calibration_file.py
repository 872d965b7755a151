"""calibration.json, which lies beside the config."""

from pathlib import Path

from pydantic import PositiveFloat

from railedge.edge.config import Config
from railedge.edge.measurements.chi_fit import ChiFit
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.rig import Rig
from railedge.edge.stored import Record, VersionedRecord, read_record, replace_file, write_record


class ChannelAtRest(Record):
    column: str
    offset_ms2: float
    noise_ms2_per_root_hz: float


class SensorCalibration(Record):
    rig: Rig
    channels: tuple[ChannelAtRest, ...]
    measured_rate_hz: float | None


class WheelCalibration(Record):
    nominal_m: PositiveFloat
    counts_per_turn: PositiveFloat
    diameter_m: PositiveFloat

    def diameter_for(self, config: Config) -> float | None:
        """None once the config describes another wheel or tachometer."""
        position = config.position
        is_same = position.wheel_diameter_m == self.nominal_m and position.counts_per_turn == self.counts_per_turn
        return self.diameter_m if is_same else None


class HealthyPass(Record):
    """Enough of a baseline's pass to fit the baseline again under a new response."""

    rig_id: str
    side: str
    load: str
    form: str
    speed_mps: PositiveFloat
    speed_spread: float
    rail_spectrum: tuple[float | None, ...]
    is_without_wheel: bool = False


class Calibration(VersionedRecord):
    version: int = 2
    sensor: SensorCalibration | None = None
    wheel: WheelCalibration | None = None
    responses: tuple[Response, ...] = ()
    baseline: ChiFit | None = None
    healthy_passes: tuple[HealthyPass, ...] = ()


def calibration_path(config_path: Path) -> Path:
    return config_path.with_name("calibration.json")


def load_calibration(config_path: Path) -> Calibration:
    path = calibration_path(config_path)
    if not path.exists():
        return Calibration()
    return read_record(path, Calibration, "Restore calibration.previous.json, or delete it and calibrate again.")


def update_calibration(config_path: Path, **parts: object) -> Path:
    """Replaces some parts. The earlier calibration is kept as calibration.previous.json."""
    path = calibration_path(config_path)
    previous = load_calibration(config_path)
    updated = Calibration.model_validate(previous.model_dump() | parts)
    if path.exists() and previous.id != updated.id:
        replace_file(path.with_name("calibration.previous.json"), path.read_bytes())
    write_record(path, updated)
    return path
