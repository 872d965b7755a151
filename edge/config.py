"""railedge.toml: the car, the line and the limits."""

from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, model_validator

from railedge.edge.rig import PassLayout, Rig
from railedge.firmware_bridge.settings import Channel, FeedSettings, Rail
from railedge.firmware_bridge.settings_file import Section, read_settings

Band = Literal["10-30", "30-100", "100-300", "300-1000"]
DAY_S = 86_400.0
_POINTS_PER_PASS = range(256, 200_001)


class CarSettings(Section):
    name: str = Field(default="car", min_length=1)
    load: str = Field(default="usual", min_length=1)
    wheel_load_kn: float = Field(default=50.0, ge=1, le=250)


class TrackForm(Section):
    name: str = Field(min_length=1)
    from_m: float
    to_m: float


class TrackSettings(Section):
    line: str = Field(default="line", min_length=1)
    down_line: str | None = Field(default=None, min_length=1)
    forms: tuple[TrackForm, ...] = ()
    segment_m: float = Field(default=25.0, ge=2, le=500)
    spacing_mm: float = Field(default=5.0, ge=0.5, le=15)
    min_speed_kmh: float = Field(default=10.0, ge=1)
    step_days: PositiveFloat = 7.0
    simulated: bool = False

    @model_validator(mode="after")
    def _check_points(self) -> "TrackSettings":
        if self.points not in _POINTS_PER_PASS:
            raise ValueError(f"segment_m over spacing_mm gives {self.points} points; keep to 256–200,000")
        return self

    @property
    def points(self) -> int:
        return round(self.segment_m * 1000 / self.spacing_mm)

    def form_at(self, chainage_m: float) -> str:
        within = (form for form in self.forms if (form.from_m <= chainage_m) != (form.to_m <= chainage_m))
        return next((form.name for form in within), "plain")


class Limits(Section):
    chi: PositiveFloat | None = None
    rms_um: dict[Band, PositiveFloat] = Field(default_factory=dict)
    depth_um: dict[Band, PositiveFloat] = Field(default_factory=dict)

    @property
    def by_column(self) -> dict[str, float]:
        """By the column of the results that each is set on."""
        by_kind = (("rms", self.rms_um), ("depth", self.depth_um))
        by_column = {f"{kind}_{band.replace('-', '_')}_um": um for kind, bands in by_kind for band, um in bands.items()}
        return by_column | ({"chi": self.chi} if self.chi else {})

    def __str__(self) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self if value) or "no limits"


class LatencySettings(Section):
    deadline_ms: PositiveFloat | None = None
    drop_after_s: PositiveFloat = 10.0


class StorageSettings(Section):
    waveforms_mb: NonNegativeFloat = 2000.0
    captures_mb: NonNegativeFloat = 4000.0


class Config(FeedSettings):
    model_config = ConfigDict(extra="forbid")

    car: CarSettings = CarSettings()
    track: TrackSettings = TrackSettings()
    limits: Limits = Limits()
    latency: LatencySettings = LatencySettings()
    storage: StorageSettings = StorageSettings()

    @model_validator(mode="after")
    def _check_rails(self) -> "Config":
        kinds = {tuple((c.axis, c.mount) for c in self.channels_on(side)) for side in self.sides}
        if len(kinds) > 1:
            raise ValueError("sensor.channels: both rails need the same axes and mounts, in the same order")
        if "vertical" not in self.layout.axes:
            raise ValueError("sensor.channels: each rail needs a vertical channel")
        return self

    @property
    def sides(self) -> list[Rail]:
        """The sides of the car that carry sensors."""
        return sorted({channel.rail for channel in self.sensor.channels})

    def channels_on(self, side: Rail) -> list[Channel]:
        return [channel for channel in self.sensor.channels if channel.rail == side]

    @cached_property
    def layout(self) -> PassLayout:
        channels = self.channels_on(self.sides[0])
        window = self.position.window_samples if self.position.source == "fixed" else None
        return PassLayout(
            rate_hz=self.sensor.rate_hz,
            points=window or self.track.points,
            spacing_mm=None if window else self.track.segment_m * 1000 / self.track.points,
            axes=tuple(channel.axis for channel in channels),
            mounts=tuple(channel.mount for channel in channels),
        )

    @property
    def deadline_ms(self) -> float:
        waits_for_fixes = self.position.source == "gnss" and not self.position.has_tacho
        return self.latency.deadline_ms or (1500.0 if waits_for_fixes else 250.0)

    @cached_property
    def rig(self) -> Rig:
        return Rig(car=self.car.name, layout=self.layout)

    @property
    def step_s(self) -> float:
        fixed_s = self.position.interval_s if self.position.source == "fixed" else None
        return fixed_s or self.track.step_days * DAY_S


def load_config(path: Path) -> Config:
    return read_settings(path, Config)
