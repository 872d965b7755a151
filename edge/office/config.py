"""An office's config. Its log keeps the settings, for the commands that are given none."""

from pathlib import Path
from typing import Any

from railedge.edge.config import Limits, StorageSettings, TrackSettings
from railedge.edge.log.rules import OfficeSettings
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

    @property
    def settings(self) -> OfficeSettings:
        limits = None if self.limits == Limits() else self.limits
        return OfficeSettings(limits=limits, waveforms_mb=self.storage.waveforms_mb)


def load_office_config(path: Path) -> OfficeConfig | None:
    return None if path == DEFAULT_CONFIG and not path.exists() else read_settings(path, OfficeConfig)
