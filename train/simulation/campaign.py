"""Simulated runs as the files that the rest of railedge reads: config, recordings, route, NMEA log and truth."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
from pynmeagps import GET, NMEAMessage

from railedge.edge.config import DAY_S, Config
from railedge.edge.measurements.spectrum import BANDS_MM
from railedge.edge.stored import replace_file, replacing
from railedge.firmware_bridge.blocks import Array, SampleBlock
from railedge.firmware_bridge.common.times import format_time
from railedge.firmware_bridge.settings import RAILS
from railedge.firmware_bridge.wire.csv_lines import CsvEncoder
from railedge.firmware_bridge.wire.frames import FrameEncoder
from railedge.train.simulation.ride import Ride, steady_trip, stopping_trip
from railedge.train.simulation.track import MARGIN_M

CALIBRATION_KMH = (30, 60, 80)
_CALIBRATION_M = 500.0
_CONFIG = """\
# A simulated car on simulated track.
[car]
name = "simulated"
wheel_load_kn = {wheel_load_kn:g}

[sensor]
format = "{wire}"
rate_hz = {rate_hz:g}
channels = [{{ column = "left", rail = "left" }}, {{ column = "right", rail = "right" }}]

[position]
{position}

[track]
line = "simulated"
simulated = true

[limits]
rms_um = {{ "30-100" = 30, "100-300" = 60 }}
"""
_TACHO = 'column = "tacho"\ncounts_per_turn = 400\nwheel_diameter_m = {wheel_diameter_m:.2f}'
_POSITIONS = {
    "column": 'source = "column"\ncolumn = "chainage_m"\nunit = "m"',
    "tacho": f'source = "tacho"\n{_TACHO}',
    "gnss": f'source = "gnss"\nroute = "route.geojson"\n{_TACHO}',
}

_M_PER_DEGREE_NORTH, _M_PER_DEGREE_EAST = 110_574.3, 111_319.5  # at the equator, where the line lies
_RADIUS_M = 20_000.0
_ERROR_M, _ERROR_MEMORY = 1.5, 0.95  # a receiver's error wanders from one second to the next


def write_config(
    folder: Path,
    wheel_diameter_m: float,
    position: str = "column",
    wire: str = "railedge",
    rate_hz: float = 2000,
    wheel_load_kn: float = 50,
) -> Path:
    """It gives the wheel only to the centimetre, as a technician who has not yet calibrated it would."""
    source = _POSITIONS[position].format(wheel_diameter_m=wheel_diameter_m)
    text = _CONFIG.format(position=source, wire=wire, rate_hz=rate_hz, wheel_load_kn=wheel_load_kn)
    replace_file(folder / "railedge.toml", text.encode())
    return folder / "railedge.toml"


@dataclass(frozen=True)
class Campaign:
    """Runs over one line. With a tachometer they go from rest to rest, and always begin at chainage 0."""

    ride: Ride
    folder: Path
    began_s: float  # day 0
    seed: int = 0

    def trip(self, length_m: float, speed_kmh: float, *, backward: bool = False) -> Array:
        config = self.ride.config
        if config.position.has_tacho:
            return stopping_trip([0, length_m], speed_kmh, config.sensor.rate_hz, dwell_s=3)
        ends_m = (length_m, 0.0) if backward else (0.0, length_m)
        return steady_trip(*ends_m, speed_kmh, config.sensor.rate_hz)

    def write_calibration_runs(self) -> list[Path]:
        start_and_stop_m = 600 if self.ride.config.position.has_tacho else 0
        length_m = min(_CALIBRATION_M + start_and_stop_m, self.ride.track.length_m)
        return [
            self._write(f"calibration-{kmh}", self.trip(length_m, kmh), (number - 3) / 24, 1000 + number)
            for number, kmh in enumerate(CALIBRATION_KMH)
        ]

    def write_runs(self, days: Sequence[float], speeds_kmh: Sequence[float]) -> Iterator[Path]:
        """The runs use the speeds in turn, and alternate in direction."""
        for number, day in enumerate(days):
            trip = self.trip(self.ride.track.length_m, speeds_kmh[number % len(speeds_kmh)], backward=number % 2 == 1)
            yield self._write(f"run-{number:03}", trip, day, number)

    def write_truth(self, days: Sequence[float]) -> Path:
        segment_m = self.ride.config.track.segment_m
        lines = ["run,time,rail,start_m," + ",".join(f"rms_{band.replace('-', '_')}_um" for band in BANDS_MM)]
        for number, day in enumerate(days):
            for rail in RAILS:
                truth = self.ride.track.true_rms_um(rail, day, segment_m)
                for segment, levels in enumerate(zip(*truth.values(), strict=True)):
                    where = f"{number},{format_time(self.began_s + day * DAY_S)},{rail},{segment * segment_m:g}"
                    lines.append(",".join([where, *(f"{level:.3f}" for level in levels)]))
        replace_file(self.folder / "truth.csv", "\n".join([*lines, ""]).encode())
        return self.folder / "truth.csv"

    def _write(self, name: str, trip: Array, day: float, number: int) -> Path:
        config = self.ride.config
        start_s = round(self.began_s + day * DAY_S)
        seed = self.seed * 10_000 + number
        path = self.folder / f"{name}.{'csv' if config.sensor.format == 'csv' else 'rail'}"
        write_recording(path, self.ride.blocks(trip, day, seed, start_s), config)
        os.utime(path, (start_s, start_s))  # which dates a CSV file
        if config.position.source == "gnss":
            replace_file(self.folder / "route.geojson", route_geojson(-MARGIN_M, self.ride.track.length_m + MARGIN_M))
            replace_file(path.with_suffix(".nmea"), b"".join(nmea_log(trip, config.sensor.rate_hz, start_s, seed)))
        return path


def write_recording(path: Path, blocks: Iterable[SampleBlock], config: Config) -> Path:
    """The suffix .csv gives text. Any other gives frames, which also hold the date."""
    encoder = CsvEncoder(config) if path.suffix == ".csv" else FrameEncoder(config, stream_id=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines(map(encoder.encode, blocks))
    return path


def place(chainage_m: Array, error_m: Array | float = 0.0) -> Array:
    """Longitude and latitude, on a gentle curve."""
    metres = _RADIUS_M * np.column_stack([np.sin(chainage_m / _RADIUS_M), 1 - np.cos(chainage_m / _RADIUS_M)])
    return np.asarray((metres + error_m) / [_M_PER_DEGREE_EAST, _M_PER_DEGREE_NORTH])


def route_geojson(from_m: float, to_m: float) -> bytes:
    chainage_m = np.linspace(from_m, to_m, int((to_m - from_m) / 20) + 2)
    line = {"type": "LineString", "coordinates": place(chainage_m).tolist()}
    return json.dumps({"type": "Feature", "properties": {"start_m": from_m}, "geometry": line}).encode()


def nmea_log(chainage_m: Array, rate_hz: float, start_s: float, seed: int) -> list[bytes]:
    """A sentence for each second of a trip."""
    rng = np.random.default_rng([seed, 5])
    errors_m = []
    each_second_m = np.interp(np.arange(0, len(chainage_m), rate_hz), np.arange(len(chainage_m)), chainage_m)
    error_m = rng.normal(0, _ERROR_M, 2)
    for _ in each_second_m:
        error_m = _ERROR_MEMORY * error_m + rng.normal(0, _ERROR_M * (1 - _ERROR_MEMORY**2) ** 0.5, 2)
        errors_m.append(error_m)
    sentences = []
    for second, (longitude, latitude) in enumerate(place(each_second_m, np.array(errors_m)).tolist()):
        moment = datetime.fromtimestamp(start_s + second, timezone.utc)
        fields = {"time": moment.time(), "date": moment.date(), "lat": latitude, "lon": longitude}
        sentences.append(NMEAMessage("GN", "RMC", GET, status="A", posMode="A", **fields).serialize())
    return sentences
