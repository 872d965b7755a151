"""The [sensor] and [position] tables: what the hardware sends."""

import math
import re
from typing import Annotated, Literal, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from railedge.firmware_bridge.settings_file import Section
from railedge.firmware_bridge.wire import WireFormat

STANDARD_GRAVITY = 9.80665
MAX_CHANNELS = 32
_WITMOTION_CHANNEL = re.compile(r"(?:a|acc|accel|acceleration)?_?([xyz])(?:_?\(.*\))?")

Rail = Literal["left", "right"]
RAILS: tuple[Rail, Rail] = ("left", "right")
Value = TypeVar("Value")
Axis = Annotated[
    Literal["vertical", "lateral", "longitudinal"],
    BeforeValidator(lambda axis: "lateral" if axis == "horizontal" else axis),
]
Mount = Annotated[Literal["axle_box", "bogie", "body"], BeforeValidator(lambda mount: str(mount).replace(" ", "_"))]


def column_key(name: str) -> str:
    """Names that differ only in case, or in how their words are joined, are one column."""
    return "_".join(name.casefold().replace("_", " ").replace("-", " ").split())


class Channel(Section):
    column: str = Field(min_length=1, max_length=60)
    rail: Rail = "left"
    axis: Axis = "vertical"
    mount: Mount = "axle_box"
    offset_m: float = Field(default=0.0, ge=-500, le=500)


class SensorSettings(Section):
    format: WireFormat = "csv"
    baud: PositiveInt = 921_600
    rate_hz: float = Field(ge=10, le=200_000)
    unit: Literal["m/s2", "g", "counts"] = "m/s2"
    counts_per_g: PositiveFloat | None = None
    range_g: PositiveFloat | None = None  # the full scale, either way
    columns: tuple[str, ...] = ()
    channels: tuple[Channel, ...] = Field(min_length=1, max_length=MAX_CHANNELS)

    @model_validator(mode="after")
    def _check_scale(self) -> "SensorSettings":
        if (self.unit == "counts") != (self.counts_per_g is not None):
            raise ValueError('unit = "counts" and counts_per_g go together')
        return self

    @property
    def ms2_per_unit(self) -> float:
        return 1.0 if self.unit == "m/s2" else STANDARD_GRAVITY / (self.counts_per_g or 1.0)


class PositionSettings(Section):
    source: Literal["column", "tacho", "gnss", "fixed"]
    column: str | None = None
    unit: Literal["km", "m"] | None = None
    speed_column: str | None = None
    speed_unit: Literal["km/h", "m/s", "mph"] = "km/h"
    facing: Literal["up", "down"] = "up"
    wheel_diameter_m: float | None = Field(default=None, ge=0.1, le=2)
    counts_per_turn: PositiveFloat | None = None
    counter_bits: int = Field(default=16, ge=8, le=32)
    stations_m: tuple[float, ...] = Field(default=(), max_length=200)
    route: str | None = None
    route_parts: tuple[str, ...] = ()
    widest_offset_m: PositiveFloat = 8.0
    antenna_offset_m: float = 0.0
    gnss_port: str | None = None
    gnss_baud: PositiveInt = 9600
    gnss_delay_s: float = Field(default=0.1, ge=0, le=2)
    window_samples: int | None = Field(default=None, ge=128, le=1_000_000)
    interval_s: PositiveFloat | None = None
    speed_kmh: PositiveFloat | None = None

    @model_validator(mode="after")
    def _check_source(self) -> "PositionSettings":
        tacho_keys = ("column", "counts_per_turn", "wheel_diameter_m")
        needed = {
            "column": ("column", "unit"),
            "tacho": tacho_keys,
            "gnss": ("route", *tacho_keys) if self.column or self.counts_per_turn else ("route",),
            "fixed": ("window_samples", "interval_s"),
        }[self.source]
        if self.stations_m and not self.has_tacho:
            raise ValueError("stations_m needs a tachometer")
        if missing := [key for key in needed if getattr(self, key) is None]:
            raise ValueError(f'source = "{self.source}" needs {" and ".join(missing)}')
        return self

    @property
    def has_tacho(self) -> bool:
        return self.source in ("tacho", "gnss") and self.column is not None

    def m_per_count(self, calibrated_diameter_m: float | None = None) -> float:
        assert self.wheel_diameter_m and self.counts_per_turn
        return math.pi * (calibrated_diameter_m or self.wheel_diameter_m) / self.counts_per_turn

    @property
    def facing_sign(self) -> int:
        return 1 if self.facing == "up" else -1

    @property
    def m_per_unit(self) -> float:
        return 1000.0 if self.source == "column" and self.unit == "km" else 1.0

    @property
    def mps_per_speed_unit(self) -> float:
        return {"km/h": 1 / 3.6, "m/s": 1.0, "mph": 0.44704}[self.speed_unit]


class FeedSettings(Section):
    """The part of the config that decoding needs. The other tables belong to `edge`."""

    model_config = ConfigDict(extra="ignore")

    sensor: SensorSettings
    position: PositionSettings

    @model_validator(mode="after")
    def _check_columns(self) -> "FeedSettings":
        wanted = [column_key(name) for name in self.wanted_columns]
        listed = [column_key(name) for name in self.sensor.columns]
        for name in self.wanted_columns:
            if wanted.count(column_key(name)) > 1 or listed.count(column_key(name)) > 1:
                raise ValueError(f"column {name!r} is named twice")
            if listed and column_key(name) not in listed:
                raise ValueError(f"column {name!r} is not in sensor.columns ({', '.join(self.sensor.columns)})")
        if self.sensor.format == "witmotion":
            self.witmotion_axes()
        return self

    def witmotion_axes(self) -> list[int]:
        """For each channel, 0 for x to 2 for z. Raises ValueError if the config does not suit a WitMotion sensor."""
        if self.position_column or self.position.speed_column:
            raise ValueError(
                'a WitMotion sensor sends no position or speed. Set position.source to "gnss" or "fixed", '
                "and remove position.column and position.speed_column"
            )
        axes = []
        for channel in self.sensor.channels:
            if not (match := _WITMOTION_CHANNEL.fullmatch(column_key(channel.column))):
                raise ValueError(f"a WitMotion sensor has no channel {channel.column!r}. Name the channels x, y or z")
            if (axis := "xyz".index(match[1])) in axes:
                raise ValueError(f"sensor.channels names the {match[1]} axis twice. Remove one")
            axes.append(axis)
        return axes

    @property
    def position_column(self) -> str | None:
        return None if self.position.source == "fixed" else self.position.column

    @property
    def wanted_columns(self) -> list[str]:
        """The channels, then position and speed where they are used."""
        extras = [self.position_column, self.position.speed_column]
        return [channel.column for channel in self.sensor.channels] + [name for name in extras if name]

    @property
    def si_per_unit(self) -> list[float]:
        position = self.position
        return self.for_each_column(self.sensor.ms2_per_unit, position.m_per_unit, position.mps_per_speed_unit)

    def for_each_column(self, channel: Value, position: Value, speed: Value) -> list[Value]:
        """One of these three values for each of the wanted columns, by what the column holds."""
        values = [channel] * len(self.sensor.channels)
        if self.position_column:
            values.append(position)
        if self.position.speed_column:
            values.append(speed)
        return values

    def elapsed_s(self, index: int) -> float:
        """The time from sample 0 to this one. A fixed site pauses between its windows."""
        window, interval_s = self.position.window_samples, self.position.interval_s
        if self.position.source == "fixed" and window and interval_s:
            return index // window * interval_s + index % window / self.sensor.rate_hz
        return index / self.sensor.rate_hz
