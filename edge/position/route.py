"""A line's centre line, and the chainage of the nearest point on it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.errors import RailedgeError

_WGS84_RADIUS_M, _WGS84_ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3
_JOIN_M = 5.0
_NAME_KEYS = ("line", "name", "id")


class Projection(NamedTuple):
    chainage_m: float
    offset_m: float


def earth_xyz(latitude: Array | float, longitude: Array | float) -> Array:
    """Points on the ellipsoid. Between a line's vertices a chord is as long as its arc, anywhere on earth."""
    north, east = np.radians(latitude), np.radians(longitude)
    radius = _WGS84_RADIUS_M / np.sqrt(1 - _WGS84_ECCENTRICITY_SQUARED * np.sin(north) ** 2)
    level, up = radius * np.cos(north), radius * (1 - _WGS84_ECCENTRICITY_SQUARED) * np.sin(north)
    return np.stack([level * np.cos(east), level * np.sin(east), up], axis=-1)


class Route:
    def __init__(self, points: Array, chainage_m: Array) -> None:
        steps = np.diff(points, axis=0)
        squares = np.square(steps).sum(axis=1)
        real = squares > 1e-6
        self._starts, self._steps, self._squares = points[:-1][real], steps[real], squares[real]
        self._from_m, self._span_m = chainage_m[:-1][real], np.diff(chainage_m)[real]

    def project(self, point: Array) -> Projection:
        away = point - self._starts
        share = (np.einsum("ij,ij->i", away, self._steps) / self._squares).clip(0, 1)
        away -= share[:, None] * self._steps
        squares = np.einsum("ij,ij->i", away, away)
        best = int(squares.argmin())
        return Projection(float(self._from_m[best] + share[best] * self._span_m[best]), float(np.sqrt(squares[best])))


@dataclass(frozen=True)
class _Part:
    names: set[str]
    points: Array
    start_m: float | None
    end_m: float | None


def load_route(path: Path, line: str, part_names: Sequence[str]) -> Route:
    """The named parts in order, or else those named as the line, or else all that the file has."""
    try:
        parts = _parts(json.loads(path.read_bytes()))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise RailedgeError(f"{path} is not GeoJSON with lines in longitude and latitude ({error}).") from None
    if missing := [name for name in part_names if not any(name in part.names for part in parts)]:
        raise RailedgeError(f"{path} has no line with the id or name {missing[0]!r}. Check position.route_parts.")
    chosen = [part for name in part_names or [line] for part in parts if name in part.names] or parts
    if not chosen:
        raise RailedgeError(f"{path} holds no LineString.")
    points: list[Array] = []
    chainage_m: list[Array] = []
    for number, part in enumerate(chosen):
        turned = _is_turned(part, points[-1] if points else None, chosen[number + 1 : number + 2])
        own = part.points[::-1] if turned else part.points
        if points and np.linalg.norm(own[0] - points[-1][-1]) > _JOIN_M:
            raise RailedgeError(
                f"the lines in {path} do not join end to end. List this line's parts in order in position.route_parts."
            )
        along_m = np.concatenate(([0], np.cumsum(np.linalg.norm(np.diff(own, axis=0), axis=1))))
        start_m, end_m = (part.end_m, part.start_m) if turned else (part.start_m, part.end_m)
        if start_m is None:
            start_m = end_m - along_m[-1] if end_m is not None else chainage_m[-1][-1] if points else 0.0
        if points and abs(start_m - chainage_m[-1][-1]) > _JOIN_M:
            raise RailedgeError(
                f"the chainage in {path} breaks from {chainage_m[-1][-1]:.0f} to {start_m:.0f} m. Give each part its "
                "end_m as well as its start_m. At a true break, make each side a line of its own."
            )
        points.append(own)
        chainage_m.append(start_m + along_m * (1 if end_m is None else (end_m - start_m) / along_m[-1]))
    return Route(np.concatenate(points), np.concatenate(chainage_m))


def _is_turned(part: _Part, before: Array | None, following: list[_Part]) -> bool:
    """Whether a part was drawn against the order of the parts."""
    ends = part.points[[0, -1]]
    if before is not None:
        return bool(np.linalg.norm(ends - before[-1], axis=1).argmin())
    if following:
        return not np.linalg.norm(ends[:, None] - following[0].points[[0, -1]], axis=2).min(axis=1).argmin()
    return False


def _parts(geojson: dict[str, Any]) -> list[_Part]:
    parts = []
    for feature in geojson.get("features", [geojson]):
        geometry, properties = feature.get("geometry", feature) or {}, feature.get("properties") or {}
        names = {str(name) for name in (feature.get("id"), *map(properties.get, _NAME_KEYS)) if name is not None}
        lines = {"LineString": [geometry.get("coordinates")], "MultiLineString": geometry.get("coordinates")}
        pieces = lines.get(geometry.get("type", "")) or []
        start_m, end_m = (
            None if properties.get(key) is None else float(properties[key]) for key in ("start_m", "end_m")
        )
        for number, piece in enumerate(pieces):
            degrees = np.array([vertex[:2] for vertex in piece or ()], np.float64)
            if not (np.abs(degrees) <= (180, 90)).all() or not np.ptp(degrees, axis=0).any():
                raise ValueError("a line has no length, or is not in degrees")
            ends_m = (start_m if number == 0 else None, end_m if len(pieces) == 1 else None)
            parts.append(_Part(names, earth_xyz(degrees[:, 1], degrees[:, 0]), *ends_m))
    return parts
