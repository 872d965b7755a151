"""A simulated line on the map, and what a GNSS receiver says along it."""

import json
from datetime import datetime, timezone

import numpy as np
from pynmeagps import GET, NMEAMessage

from railedge.firmware_bridge.blocks import Array

_M_PER_DEGREE_NORTH, _M_PER_DEGREE_EAST = 110_574.3, 111_319.5  # at the equator, where the line lies
_RADIUS_M = 20_000.0
_ERROR_M, _ERROR_MEMORY = 1.5, 0.95  # a receiver's error wanders from one second to the next


def place(chainage_m: Array, error_m: Array | float = 0.0) -> Array:
    """Longitude and latitude, on a gentle curve."""
    metres = _RADIUS_M * np.column_stack([np.sin(chainage_m / _RADIUS_M), 1 - np.cos(chainage_m / _RADIUS_M)])
    return np.asarray((metres + error_m) / [_M_PER_DEGREE_EAST, _M_PER_DEGREE_NORTH])


def route_geojson(from_m: float, to_m: float) -> bytes:
    line = {
        "type": "LineString",
        "coordinates": place(np.linspace(from_m, to_m, int((to_m - from_m) / 20) + 2)).tolist(),
    }
    return json.dumps({"type": "Feature", "properties": {"start_m": from_m}, "geometry": line}).encode()


def nmea_log(chainage_m: Array, rate_hz: float, start_s: float, seed: int) -> list[bytes]:
    """A sentence for each second of a trip."""
    rng, errors_m = np.random.default_rng([seed, 5]), []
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
