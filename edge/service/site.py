"""A config with the files beside it: the calibration and the route."""

from dataclasses import dataclass
from pathlib import Path

from railedge.edge.calibration.calibration_file import Calibration, load_calibration
from railedge.edge.config import Config, load_config
from railedge.edge.position.survey import Survey
from railedge.edge.roughness.response import Response


@dataclass(frozen=True)
class Site:
    config: Config
    calibration: Calibration
    survey: Survey

    @property
    def responses(self) -> tuple[Response, ...]:
        """Those that were calibrated on these very sensors."""
        return tuple(response for response in self.calibration.responses if response.rig.id == self.config.rig.id)


def load_site(config_path: Path) -> Site:
    config, calibration = load_config(config_path), load_calibration(config_path)
    diameter_m = calibration.wheel.diameter_for(config) if calibration.wheel else None
    return Site(config, calibration, Survey.load(config, config_path.parent, diameter_m))
