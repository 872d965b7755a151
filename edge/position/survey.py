"""What a car knows of its wheel and its line before it moves, and the locator that follows from it."""

from dataclasses import dataclass
from pathlib import Path

from railedge.edge.config import Config
from railedge.edge.position.gnss_locator import GnssLocator
from railedge.edge.position.locator import ColumnLocator, Locator
from railedge.edge.position.route import Route, load_route
from railedge.edge.position.tacho_locator import TachoLocator

_NOMINAL_WHEEL_ERROR, _CALIBRATED_WHEEL_ERROR = 0.005, 0.0015


@dataclass(frozen=True)
class Survey:
    config: Config
    route: Route | None = None
    calibrated_diameter_m: float | None = None

    @classmethod
    def load(cls, config: Config, folder: Path, calibrated_diameter_m: float | None) -> "Survey":
        position = config.position
        route = None
        if position.source == "gnss" and position.route:
            route = load_route(folder / position.route, config.track.line, position.route_parts)
        return cls(config, route, calibrated_diameter_m)

    def locator(self) -> Locator:
        position = self.config.position
        if position.has_tacho:
            wheel_error = _CALIBRATED_WHEEL_ERROR if self.calibrated_diameter_m else _NOMINAL_WHEEL_ERROR
            return TachoLocator(self.config, position.m_per_count(self.calibrated_diameter_m), wheel_error, self.route)
        if self.route:
            return GnssLocator(self.config, self.route)
        return ColumnLocator(self.config) if position.source == "column" else Locator(self.config)
