"""From calibration runs to a car's response."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy import fft

from railedge.edge.calibration.coupling_fit import Crossing, fit_coupling
from railedge.edge.calibration.response_fit import FLAT_BELOW_HZ, Gain, Observations, fit_gain
from railedge.edge.calibration.trolley import Trolley
from railedge.edge.config import Config
from railedge.edge.measurements import spectrum
from railedge.edge.measurements.crossing import RailSignal
from railedge.edge.measurements.isolated import Isolated
from railedge.edge.measurements.isolation import isolate_run
from railedge.edge.measurements.medians import moving_median
from railedge.edge.measurements.roughness.coupling import Coupling
from railedge.edge.measurements.roughness.response import Response, SideResponse
from railedge.edge.measurements.roughness.surroundings import SMOOTH_RAIL_UM2
from railedge.edge.measurements.spectrum import BAND_BINS, BIN_CENTRES, contact_filter
from railedge.edge.measurements.wheel.condition import WheelState
from railedge.edge.passes.rail_pass import Pass, Segment
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError

FEWEST_SEGMENTS = 8
LEAST_SPEED_RATIO = 1.5
FASTEST_SLOW_RUN_KMH = 55
WORST_MISFIT_DB = 2.5
_WORST_SCALE_DB = 1.5
_LOUD_WHEEL_DB, _TOO_LOUD_WHEEL_DB = 10.0, 20.0  # over the rail, in the usual bin
_SEGMENT_M = 25.0
_USUAL_DIAMETER_M = 0.92


@dataclass(frozen=True)
class _MeasuredPass:
    run: int
    segment: Segment
    speed_mps: float
    speed_spread: float
    bins: Array
    measured: RailSignal
    quietest_density: float  # (m/s²)² per Hz


@dataclass(frozen=True)
class SideReport:
    side: str
    segments: int
    misfit_db: float
    response: SideResponse
    rail_db: Array  # by bin, over the ISO 3095 curve
    wheel: WheelState | None
    warnings: list[str]


def for_calibration(config: Config) -> Config:
    """The runs are cut into 25 m whatever the car logs. Shorter passes blur the long waves that set the scale."""
    settings = config.model_dump()
    settings["track"]["segment_m"] = _SEGMENT_M
    return Config.model_validate(settings)


def fit_responses(
    runs: Sequence[Iterable[Pass]], config: Config, noise_by_side: dict[str, float], trolley: Trolley | None
) -> list[tuple[Response, list[SideReport]]]:
    """A response for each form of track that the runs cover enough of, cut as `for_calibration` says."""
    _require_suitable(config, len(runs), trolley)
    rig = config.rig
    config = for_calibration(config)
    by_form: dict[str, dict[str, list[_MeasuredPass]]] = {}
    for run, passes in enumerate(runs):
        for measured in isolate_run(passes, config):
            rail_pass = measured.rail_pass
            if measured.measurement and (trolley is None or trolley.covers(rail_pass.segment)):
                by_side = by_form.setdefault(rail_pass.form, {side: [] for side in config.sides})
                by_side[rail_pass.side].append(_measure_pass(run, measured, config))
    fitted = []
    for form, by_side in by_form.items():
        shared = {side: passes if trolley else _at_several_speeds(passes) for side, passes in by_side.items()}
        if min(len({each.segment for each in passes}) for passes in shared.values()) < FEWEST_SEGMENTS:
            continue
        coupling = _coupling(shared, config)
        reports = [
            _fit_side(side, passes, config, noise_by_side.get(side), trolley, coupling)
            for side, passes in shared.items()
        ]
        fastest_mps = max(each.speed_mps for passes in shared.values() for each in passes)
        response = Response(
            rig=rig,
            load=config.car.load,
            form=form,
            sides={report.side: report.response for report in reports},
            shortest_mm=_shortest_mm(fastest_mps, config),
            coupling=coupling,
            rail_db=tuple(np.mean([report.rail_db for report in reports], axis=0).round(2)),
        )
        fitted.append((response, reports))
    if not fitted:
        speeds = "" if trolley else f" at speeds at least {LEAST_SPEED_RATIO:g} times apart"
        raise RailedgeError(
            f"a response needs {FEWEST_SEGMENTS} segments of each rail that were crossed whole{speeds}, and these "
            "runs have fewer. Drive one 500 m stretch at about 30, 60 and 80 km/h, and check the chainage."
        )
    return fitted


def merge_responses(known: Sequence[Response], new: Sequence[Response]) -> tuple[Response, ...]:
    """Responses for other forms and loads are kept. All get the narrowest CHI band, so that they share a baseline."""
    merged = {(each.load, each.form): each for each in known}
    merged |= {(each.load, each.form): _with_wheels_of(merged.get((each.load, each.form)), each) for each in new}
    shortest_mm = max(each.shortest_mm for each in merged.values())
    return tuple(each.changed(shortest_mm=shortest_mm) for each in merged.values())


def _with_wheels_of(earlier: Response | None, response: Response) -> Response:
    """The passes that release 0.1.0 logged still need the wheels that it calibrated."""
    if earlier is None:
        return response
    sides = dict(response.sides)
    for name in sides.keys() & earlier.sides.keys():
        sides[name] = sides[name].changed(wheel_um2=earlier.sides[name].wheel_um2)
    return response.changed(sides=sides)


def _require_suitable(config: Config, runs: int, trolley: Trolley | None) -> None:
    layout = config.layout
    if not layout.spacing_mm:
        raise RailedgeError("a fixed site has no speeds to compare, so it has no response. Use `calibrate baseline`.")
    if trolley is None and any(layout.mounts[channel] != "axle_box" for channel in layout.vertical):
        raise RailedgeError("only an axle box follows long waves exactly. For this mount, give --trolley.")
    if trolley is None and runs < 2:
        raise RailedgeError("give two or more runs over one stretch, best at about 30, 60 and 80 km/h, or --trolley.")


def _measure_pass(run: int, measured: RailSignal, config: Config) -> _MeasuredPass:
    layout = config.layout
    rail_pass = measured.rail_pass
    speed_mps = rail_pass.ground_speed_mps
    assert speed_mps and measured.lines and measured.signal is not None
    assert measured.measurement and measured.measurement.rail_spectrum is not None
    power = spectrum.line_power(measured.lines[0], layout.points, measured.lines[1])
    highest = int(layout.length_m * layout.rate_hz / spectrum.SAMPLES_PER_WAVE / speed_mps)
    # Waves of several metres give next to no acceleration at the axle box, so they show the noise.
    window = np.hanning(layout.points) ** 2
    windowed = fft.rfft(measured.signal * window)
    slowest = spectrum.line_power(windowed, layout.points) / np.mean(window**2)
    quietest = min(slowest[3:7].mean(), power[: min(highest, len(power))][-len(power) // 25 :].mean())
    density = float(quietest * layout.length_m / speed_mps)
    bins = measured.measurement.rail_spectrum.astype(np.float64)
    return _MeasuredPass(run, rail_pass.segment, speed_mps, rail_pass.speed_spread, bins, measured, density)


def _coupling(by_side: dict[str, list[_MeasuredPass]], config: Config) -> Coupling | None:
    """None unless both boxes of an axle have a sensor."""
    layout = config.layout
    if len(by_side) < 2 or any(layout.mounts[channel] != "axle_box" for channel in layout.vertical):
        return None
    left, right = ({(each.run, each.measured.rail_pass.first_index): each for each in own} for own in by_side.values())
    crossings = [
        Crossing(_in_time(left[key]), _in_time(right[key]), left[key].speed_mps) for key in left if key in right
    ]
    if len(crossings) < 2 * FEWEST_SEGMENTS:
        return None
    return fit_coupling(crossings, layout.length_m / layout.points, layout.rate_hz)


def _in_time(each: _MeasuredPass) -> Array:
    assert each.measured.signal is not None
    return each.measured.signal[:: each.measured.rail_pass.direction]


def _own_bins(each: _MeasuredPass, coupling: Coupling | None) -> Array:
    opposite = _isolated(each).opposite(each.bins)
    return (
        each.bins if coupling is None or opposite is None else coupling.own_power(each.bins, opposite, each.speed_mps)
    )


def _isolated(each: _MeasuredPass) -> Isolated:
    assert each.measured.measurement and each.measured.measurement.isolated
    return each.measured.measurement.isolated


def _at_several_speeds(passes: list[_MeasuredPass]) -> list[_MeasuredPass]:
    speeds: dict[Segment, list[float]] = {}
    for each in passes:
        speeds.setdefault(each.segment, []).append(each.speed_mps)
    return [each for each in passes if max(speeds[each.segment]) >= LEAST_SPEED_RATIO * min(speeds[each.segment])]


def _fit_side(
    side: str,
    passes: list[_MeasuredPass],
    config: Config,
    noise: float | None,
    trolley: Trolley | None,
    coupling: Coupling | None,
) -> SideReport:
    slowest_kmh = 3.6 * float(np.percentile([each.speed_mps for each in passes], 10))
    if trolley is None and slowest_kmh > FASTEST_SLOW_RUN_KMH:
        raise RailedgeError(
            f"the slowest run is at {slowest_kmh:.0f} km/h. The scale comes from waves below {FLAT_BELOW_HZ:g} Hz, "
            f"which needs a run under {FASTEST_SLOW_RUN_KMH} km/h. Add one at about 30."
        )
    runs = [list(run) for _, run in groupby(passes, lambda each: each.run)]  # the passes are in order of run
    if noise is None:
        noise = float(np.sqrt(min(np.median([each.quietest_density for each in run]) for run in runs)))
    segments = sorted({each.segment for each in passes})
    observations = Observations(
        bins=np.array([_own_bins(each, coupling) for each in passes]),
        speed_mps=np.array([each.speed_mps for each in passes]),
        segment=np.array([segments.index(each.segment) for each in passes]),
        run=np.array([each.run for each in passes]),
        length_m=config.layout.length_m,
    )
    diameter_m = config.position.wheel_diameter_m or _USUAL_DIAMETER_M
    reference = None
    if trolley:
        contact = contact_filter(BIN_CENTRES, config.car.wheel_load_kn, diameter_m)
        reference = np.mean([trolley.bins_um2(each.segment) for each in passes], axis=0) * contact
    warnings = _wheel_warnings(side, passes)
    gain = _checked(fit_gain(observations, noise, reference, coupling.rigid_db if coupling else 0.0), side)
    if trolley is None:
        _require_scale(gain)
    response = SideResponse(
        lowest_hz=gain.lowest_hz,
        gain_db=tuple(gain.gain_db.round(3)),
        is_flat_below=trolley is None,
        noise_ms2_per_root_hz=noise,
        wheel_diameter_m=diameter_m,
        wheel_load_kn=config.car.wheel_load_kn,
    )
    wheel = next((each.measured.wheel for each in reversed(passes) if each.measured.wheel), None)
    if wheel and wheel.condition in ("polygon", "flat"):
        warnings.append(f"{wheel.problem(side)} It is taken out of every run, but it shakes the sensor.")
    return SideReport(side, len(segments), gain.misfit_db, response, _rail_db(response, observations), wheel, warnings)


def _wheel_warnings(side: str, passes: list[_MeasuredPass]) -> list[str]:
    """What stays of a wheel is about 20 dB below it."""
    over_rail = np.array([_isolated(each).removed(np.ones(len(BIN_CENTRES))) for each in passes]).mean(axis=0)
    over_rail = over_rail[BAND_BINS[1] | BAND_BINS[2]]
    over_rail_db = 10 * np.log10(np.nanmedian(over_rail)) if np.isfinite(over_rail).any() else 0.0
    cause = f"{side} wheel is {over_rail_db:.0f} dB rougher than this rail"
    if over_rail_db > _TOO_LOUD_WHEEL_DB:
        raise RailedgeError(f"the {cause}, which is too rough to measure with. Have it turned, and calibrate again.")
    if over_rail_db > _LOUD_WHEEL_DB:
        return [f"The {cause}. That is nearly too rough to measure smooth rail with."]
    return []


def _require_scale(gain: Gain) -> None:
    if gain.scale_doubt_db > _WORST_SCALE_DB:
        raise RailedgeError(
            "the scale cannot be found on this stretch: the wheel does not follow its longest waves, as on floating "
            "slab or very soft fastenings. Calibrate on ballast or plain slab, or give --trolley."
        )


def _rail_db(response: SideResponse, seen: Observations) -> Array:
    """Smoothed, and carried on beyond the bins that were measured."""
    gains = np.array([response.gain(speed_mps, 0.0) for speed_mps in seen.speed_mps])
    levels = seen.bins / gains / SMOOTH_RAIL_UM2
    is_known = (levels > 0).any(axis=0)
    levels_db = moving_median(10 * np.log10(np.nanmedian(levels[:, is_known], axis=0).clip(1e-6)), 5)
    return np.interp(np.arange(len(is_known)), np.flatnonzero(is_known), levels_db)


def _checked(gain: Gain | None, side: str) -> Gain:
    if gain is None:
        raise RailedgeError(f"the {side} sensor reads little but its own noise. Check its mount and its range.")
    if gain.misfit_db > WORST_MISFIT_DB:
        raise RailedgeError(
            f"on the {side} side the runs disagree by {gain.misfit_db:.1f} dB, over the {WORST_MISFIT_DB:g} allowed. "
            "Check that they are over the same rail, and that the sensor is not loose."
        )
    return gain


def _shortest_mm(fastest_mps: float, config: Config) -> float:
    resolved_mm = 1000 * fastest_mps * spectrum.SAMPLES_PER_WAVE / config.sensor.rate_hz
    return next((float(mm) for mm in (30, 100) if resolved_mm <= mm), 300.0)
