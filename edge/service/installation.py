"""A config, its calibration and a bundle, checked against each other."""

from dataclasses import dataclass
from pathlib import Path

from railedge.edge.calibration.calibration_file import calibration_path, load_calibration
from railedge.edge.config import Config, load_config
from railedge.edge.health.chi_fit import Rig
from railedge.edge.predictions.history import Rules
from railedge.edge.runtimes.bundle import Bundle, load_bundle
from railedge.firmware_bridge.errors import RailedgeError


@dataclass(frozen=True)
class Installation:
    config: Config
    rig: Rig
    rules: Rules
    bundle: Bundle | None

    def notices(self) -> list[str]:
        """What the user should know before trusting the results."""
        if self.bundle is None:
            return [] if self.rules.baseline else ["No baseline, so no CHI yet: see `railedge calibrate baseline`."]
        manifest, notices = self.bundle.manifest, []
        if manifest.domain != "rail":
            source = {"simulated": "simulated track", "bearings": "bearings"}[manifest.domain]
            notices.append(f"These models were trained on {source}, and say nothing of real rail.")
        if manifest.trend and self.rules.baseline and self.rules.baseline.id != manifest.chi.id:
            notices.append(
                "The forecast is on the bundle's CHI scale, not the calibration's, so it stays empty. "
                f"To adopt the bundle's: railedge calibrate baseline --models {self.bundle.folder}"
            )
        if manifest.trend and manifest.trend.step_s != self.rules.step_s:
            notices.append(f"Steps are {manifest.trend.step_s:g} s long, as the trend network was trained.")
        return notices


def load_installation(config_path: Path, bundle_path: Path | None) -> Installation:
    config = load_config(config_path)
    rig = Rig(car=config.sensor.car, layout=config.layout)
    calibration = load_calibration(config_path)
    baseline = calibration.baseline if calibration else None
    if baseline and not all(baseline.serves(rig, side) for side in config.sides):
        raise RailedgeError(
            f"{calibration_path(config_path)} was fitted on car {baseline.rig.car!r} with {baseline.rig.layout}, "
            "and the config describes other sensors. Run `railedge calibrate baseline` again."
        )
    bundle = load_bundle(bundle_path) if bundle_path else None
    if bundle:
        bundle.require_fit_for(config)
    rules = Rules(
        calibration_id=calibration.id if calibration else None,
        baseline=baseline,
        limits=config.limits,
        step_s=config.step_s,
    )
    return Installation(config, rig, rules, bundle)
