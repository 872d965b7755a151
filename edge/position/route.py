"""A line's centre line: reading it from GeoJSON, and finding the chainage of the nearest point on it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError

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
        self._starts = points[:-1][real]
        self._steps = steps[real]
        self._squares = squares[real]
        order = np.argsort(chainage_m, kind="stable")
        self._points = points[order]
        self._chainage_m = chainage_m[order]
        self._from_m = chainage_m[:-1][real]
        self._span_m = np.diff(chainage_m)[real]

    @property
    def span_m(self) -> tuple[float, float]:
        return float(self._chainage_m[0]), float(self._chainage_m[-1])

    def degrees_at(self, chainage_m: Array) -> Array:
        """Longitude and latitude, by point. Beyond an end of the route, that end."""
        x, y, z = (np.interp(chainage_m, self._chainage_m, axis) for axis in self._points.T)
        latitude = np.arctan2(z, (1 - _WGS84_ECCENTRICITY_SQUARED) * np.hypot(x, y))
        return np.asarray(np.degrees(np.column_stack([np.arctan2(y, x), latitude])))

    def between(self, from_m: float, to_m: float) -> Array | None:
        """Longitude and latitude of each vertex of that stretch. None if it lies off the route."""
        from_m, to_m = max(from_m, self.span_m[0]), min(to_m, self.span_m[1])
        inner = slice(np.searchsorted(self._chainage_m, from_m, "right"), np.searchsorted(self._chainage_m, to_m))
        return self.degrees_at(np.array([from_m, *self._chainage_m[inner], to_m])) if from_m < to_m else None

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
    return _route_of(_read_parts(path), path, line, part_names)


def load_named_routes(path: Path, lines: Sequence[str]) -> dict[str, Route]:
    """The route of each of these lines that the file names."""
    parts = _read_parts(path)
    names = {name for part in parts for name in part.names}
    return {line: _route_of(parts, path, line, ()) for line in lines if line.casefold() in names}


def _read_parts(path: Path) -> list[_Part]:
    try:
        return _parts(json.loads(path.read_bytes()))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise RailedgeError(f"{path} is not GeoJSON with lines in longitude and latitude ({error}).") from None


def _route_of(parts: list[_Part], path: Path, line: str, part_names: Sequence[str]) -> Route:
    if missing := [name for name in part_names if not any(name.casefold() in part.names for part in parts)]:
        raise RailedgeError(f"{path} has no line with the id or name {missing[0]!r}. Check position.route_parts.")
    chosen = [part for name in part_names or [line] for part in parts if name.casefold() in part.names] or parts
    if not chosen:
        raise RailedgeError(f"{path} holds no LineString.")
    points: list[Array] = []
    chainage_m: list[Array] = []
    for number, part in enumerate(chosen):
        is_reversed = _is_reversed(part, points[-1] if points else None, chosen[number + 1 : number + 2])
        own = part.points[::-1] if is_reversed else part.points
        if points and np.linalg.norm(own[0] - points[-1][-1]) > _JOIN_M:
            raise RailedgeError(
                f"the lines in {path} do not join end to end. List this line's parts in order in position.route_parts."
            )
        along_m = np.concatenate(([0], np.cumsum(np.linalg.norm(np.diff(own, axis=0), axis=1))))
        start_m, end_m = (part.end_m, part.start_m) if is_reversed else (part.start_m, part.end_m)
        if start_m is None and end_m is not None:
            start_m = end_m - along_m[-1]
        elif start_m is None:
            start_m = chainage_m[-1][-1] if points else 0.0
        if points and abs(start_m - chainage_m[-1][-1]) > _JOIN_M:
            raise RailedgeError(
                f"the chainage in {path} breaks from {chainage_m[-1][-1]:.0f} to {start_m:.0f} m. Give each part its "
                "end_m as well as its start_m. At a true break, make each side a line of its own."
            )
        if end_m is not None and not 0.5 < abs(end_m - start_m) / along_m[-1] < 2:
            raise RailedgeError(
                f"a line in {path} is {along_m[-1]:.0f} m long, but its chainage runs from {start_m:g} to {end_m:g}. "
                "Give start_m and end_m in metres, with no thousands separator."
            )
        points.append(own)
        chainage_m.append(start_m + along_m * (1 if end_m is None else (end_m - start_m) / along_m[-1]))
    return Route(np.concatenate(points), np.concatenate(chainage_m))


def _is_reversed(part: _Part, before: Array | None, following: list[_Part]) -> bool:
    """Whether a part was drawn in the opposite direction to the order of the parts."""
    ends = part.points[[0, -1]]
    if before is not None:
        from_first, from_last = np.linalg.norm(ends - before[-1], axis=1)
        return bool(from_last < from_first)
    if following:
        from_first, from_last = np.linalg.norm(ends[:, None] - following[0].points[[0, -1]], axis=2).min(axis=1)
        return bool(from_first <= from_last)
    return False


def _parts(geojson: dict[str, Any]) -> list[_Part]:
    parts = []
    for feature in geojson.get("features", [geojson]):
        # Shapefiles and spreadsheets change the case of names.
        properties = {key.strip().lower(): value for key, value in (feature.get("properties") or {}).items()}
        given = (feature.get("id"), *map(properties.get, _NAME_KEYS))
        names = {str(name).strip().casefold() for name in given if name is not None}
        start_m, end_m = (_metres(key, properties.get(key)) for key in ("start_m", "end_m"))
        pieces = [_Part(names, _points(line), None, None) for line in _lines(feature.get("geometry", feature) or {})]
        if pieces and (start_m, end_m) != (None, None):
            pieces = [_Part(names, _joined(pieces), start_m, end_m)]
        parts += pieces
    return parts


def _lines(geometry: dict[str, Any]) -> list[Any]:
    if geometry.get("type") == "GeometryCollection":
        return [line for member in geometry["geometries"] for line in _lines(member)]
    lines = {"LineString": [geometry.get("coordinates")], "MultiLineString": geometry.get("coordinates")}
    return lines.get(geometry.get("type", "")) or []


def _points(line: Any) -> Array:
    degrees = np.array([(vertex[0], vertex[1]) for vertex in line or () if not isinstance(vertex, str)], np.float64)
    if degrees.shape != (len(line or ()), 2) or not (np.abs(degrees) <= (180, 90)).all():
        raise ValueError("a line is empty, or is not in degrees")
    points = earth_xyz(degrees[:, 1], degrees[:, 0])
    if not (np.linalg.norm(np.diff(points, axis=0), axis=1) > 0.01).any():
        raise ValueError("a line has no length")
    return points


def _joined(pieces: list[_Part]) -> Array:
    """The chainage of a feature runs over all its pieces."""
    points: list[Array] = []
    for number, piece in enumerate(pieces):
        is_reversed = _is_reversed(piece, points[-1] if points else None, pieces[number + 1 : number + 2])
        points.append(piece.points[::-1] if is_reversed else piece.points)
        if number and np.linalg.norm(points[-1][0] - points[-2][-1]) > _JOIN_M:
            raise ValueError("the pieces of a line that has start_m or end_m do not join end to end")
    return np.concatenate(points)


def _metres(key: str, value: Any) -> float | None:
    if value is None or value == "":
        return None
    if isinstance(value, bool) or not re.fullmatch(r"-?\d{1,9}(\.\d*)?(e-\d+)?", str(value).strip()):
        raise ValueError(f"{key} is {value!r:.40}, which is no plain number of metres")
    return float(value)
