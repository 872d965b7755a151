"""Where on earth the log's lines lie."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from railedge.edge.config import TrackSettings
from railedge.edge.position.route import Route, load_named_routes, load_route
from railedge.firmware_bridge.settings_file import read_settings


class _Position(BaseModel):
    route: str | None = None
    route_parts: tuple[str, ...] = ()


class _Geography(BaseModel):
    """The part of a config that places its lines. An office's config has no sensors."""

    position: _Position = _Position()
    track: TrackSettings = TrackSettings()


def load_routes(lines: Sequence[str], route_path: Path | None, config_path: Path) -> dict[str, Route]:
    """A route that does not name a line serves only the config's own lines, or a log's only line."""
    if route_path:
        named = load_named_routes(route_path, lines)
        return named or {line: load_route(route_path, line, ()) for line in lines if len(lines) == 1}
    config = read_settings(config_path, _Geography) if config_path.exists() else _Geography()
    if not config.position.route:
        return {}
    path = config_path.parent / config.position.route
    own = (config.track.line, config.track.down_line)
    routes = {line: load_route(path, config.track.line, config.position.route_parts) for line in lines if line in own}
    return routes | load_named_routes(path, [line for line in lines if line != config.track.line])
