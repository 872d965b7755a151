"""A car as it is set up: its config, its calibration, its route and its bundle, checked against each other."""

from dataclasses import dataclass, replace
from pathlib import Path

from railedge.edge.calibration.calibration_file import Calibration, calibration_path, load_calibration
from railedge.edge.config import Config, load_config
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.position.survey import Survey
from railedge.edge.predictions.context import DerivationContext, Rules
from railedge.edge.runtimes.bundle import Bundle, load_bundle
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG


@dataclass(frozen=True)
class Site:
    config: Config
    calibration: Calibration
    survey: Survey
    config_path: Path = DEFAULT_CONFIG

    @property
    def responses(self) -> tuple[Response, ...]:
        """Those that were calibrated on these very sensors."""
        return tuple(response for response in self.calibration.responses if response.rig.id == self.config.rig.id)


def load_site(config_path: Path) -> Site:
    config = load_config(config_path)
    calibration = load_calibration(config_path)
    diameter_m = calibration.wheel.diameter_for(config) if calibration.wheel else None
    return Site(config, calibration, Survey.load(config, config_path.parent, diameter_m), config_path)


@dataclass(frozen=True)
class Installation:
    site: Site
    rules: Rules
    bundle: Bundle | None

    def notices(self) -> list[str]:
        """What the user should know before trusting the results."""
        rules = self.rules
        notices = []
        if (rules.limits.rms_um or rules.limits.depth_um) and not rules.responses:
            notices.append("Limits in µm wait for `railedge calibrate response`.")
        if self.bundle is None:
            if not rules.baseline:
                notices.append("No baseline, so no CHI yet: see `railedge calibrate baseline`.")
            return notices
        manifest = self.bundle.manifest
        if manifest.domain != "rail":
            source = {"simulated": "simulated track", "bearings": "bearings"}[manifest.domain]
            notices.append(f"These models were trained on {source}, and say nothing of real rail.")
        if manifest.trend and rules.baseline and rules.baseline.id != manifest.chi.id:
            notices.append(
                "The forecast is on the bundle's CHI scale, not the calibration's, so it stays empty. "
                f"To adopt the bundle's: railedge calibrate baseline --models {self.bundle.folder}"
            )
        if manifest.trend and manifest.trend.model.step_s != rules.step_s:
            notices.append(f"Steps are {manifest.trend.model.step_s:g} s long, as the trend network was trained.")
        if manifest.life and manifest.life.model.limits and DerivationContext(rules, manifest).has_other_limits:
            notices.append(
                f"life_left stays empty: the network learned lives that end at {manifest.life.model.limits}, and "
                f"the config has {rules.limits}. Run `railedge recompute` on its training log, and train it again."
            )
        return notices


def load_installation(config_path: Path, bundle_path: Path | None) -> Installation:
    return _checked(load_site(config_path), load_bundle(bundle_path) if bundle_path else None)


def with_present_rules(installation: Installation) -> Installation:
    """With the limits, the steps and the calibration that its files now have. All else stays as it was read."""
    site = installation.site
    present = load_config(site.config_path)
    track = site.config.track.model_copy(update={"step_days": present.track.step_days})
    config = site.config.model_copy(update={"limits": present.limits, "track": track})
    return _checked(replace(site, config=config, calibration=load_calibration(site.config_path)), installation.bundle)


def _checked(site: Site, bundle: Bundle | None) -> Installation:
    config = site.config
    calibration = site.calibration
    if bundle:
        bundle.require_fit_for(config, site.responses)
    stale = [(response.rig, "response") for response in calibration.responses if response.rig.id != config.rig.id]
    if calibration.baseline and not all(calibration.baseline.serves(config.rig, side) for side in config.sides):
        stale.append((calibration.baseline.rig, "baseline"))
    if stale:
        rig, part = stale[0]
        raise RailedgeError(
            f"{calibration_path(site.config_path)} was fitted on car {rig.car!r} with {rig.layout}, and the config "
            f"describes other sensors. Correct the config, or run `railedge calibrate {part}` again."
        )
    rules = Rules(
        calibration_id=None if calibration.id == Calibration().id else calibration.id,
        baseline=calibration.baseline,
        responses=calibration.responses,
        limits=config.limits,
        step_s=config.step_s,
    )
    return Installation(site, rules, bundle)
