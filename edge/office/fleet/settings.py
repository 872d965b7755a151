"""What an office takes from a config, and keeps in its log for the commands that are given none."""

import sqlite3
from pathlib import Path
from typing import Any

from railedge.edge.config import Limits, StorageSettings, TrackSettings
from railedge.edge.log.versions import office_json
from railedge.edge.stored import Record
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG
from railedge.firmware_bridge.settings_file import Section, read_settings


class OfficeConfig(Section):
    """A car's config will do, but it needs no sensors."""

    track: TrackSettings = TrackSettings()
    limits: Limits = Limits()
    storage: StorageSettings = StorageSettings()
    car: Any = None
    sensor: Any = None
    position: Any = None
    latency: Any = None


class OfficeSettings(Record):
    limits: Limits | None = None  # None leaves them to the cars
    waveforms_mb: float = StorageSettings().waveforms_mb

    @classmethod
    def of_config(cls, config: OfficeConfig) -> "OfficeSettings":
        return cls(
            limits=None if config.limits == Limits() else config.limits, waveforms_mb=config.storage.waveforms_mb
        )

    @classmethod
    def of_log(cls, db: sqlite3.Connection) -> "OfficeSettings":
        return cls.model_validate_json(office_json(db) or "{}")


def load_office_config(path: Path) -> OfficeConfig | None:
    return None if path == DEFAULT_CONFIG and not path.exists() else read_settings(path, OfficeConfig)
