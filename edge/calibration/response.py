"""From calibration runs to a car's response."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy import fft

from railedge.edge.calibration.response_fit import FLAT_BELOW_HZ, Gain, Observations, fit_gain
from railedge.edge.calibration.trolley import Trolley
from railedge.edge.calibration.wheel_roughness import combine_wheel, find_comb
from railedge.edge.config import Config
from railedge.edge.measurements import spectrum
from railedge.edge.measurements.measure import fuse, measure
from railedge.edge.measurements.roughness.response import Response, SideResponse
from railedge.edge.measurements.spectrum import BIN_CENTRES, contact_filter
from railedge.edge.passes.rail_pass import Pass, Segment
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError

FEWEST_SEGMENTS = 8
LEAST_SPEED_RATIO = 1.5
FASTEST_SLOW_RUN_KMH = 55
WORST_MISFIT_DB = 2.5
_SEGMENT_M = 25.0
_USUAL_DIAMETER_M = 0.92


@dataclass(frozen=True)
class _MeasuredPass:
    run: int
    segment: Segment
    speed_mps: float
    speed_spread: float
    bins: Array
    line_power: Array
    quietest_density: float  # (m/s²)² per Hz


@dataclass(frozen=True)
class SideReport:
    side: str
    segments: int
    misfit_db: float
    response: SideResponse
    comb_diameter_m: float | None  # of the wheel, by its roughness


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
        for rail_pass in passes:
            if rail_pass.waveform is not None and (trolley is None or trolley.covers(rail_pass.segment)):
                by_side = by_form.setdefault(rail_pass.form, {side: [] for side in config.sides})
                by_side[rail_pass.side].append(_measure_pass(run, rail_pass, config))
    fitted = []
    for form, by_side in by_form.items():
        shared = {side: passes if trolley else _at_several_speeds(passes) for side, passes in by_side.items()}
        if min(len({each.segment for each in passes}) for passes in shared.values()) < FEWEST_SEGMENTS:
            continue
        reports = [_fit_side(side, passes, config, noise_by_side.get(side), trolley) for side, passes in shared.items()]
        fastest_mps = max(each.speed_mps for passes in shared.values() for each in passes)
        response = Response(
            rig=rig,
            load=config.car.load,
            form=form,
            sides={report.side: report.response for report in reports},
            shortest_mm=_shortest_mm(fastest_mps, config),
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
    merged = {(each.load, each.form): each for each in (*known, *new)}.values()
    shortest_mm = max(each.shortest_mm for each in merged)
    return tuple(Response.model_validate(each.model_dump() | {"shortest_mm": shortest_mm}) for each in merged)


def _require_suitable(config: Config, runs: int, trolley: Trolley | None) -> None:
    layout = config.layout
    if not layout.spacing_mm:
        raise RailedgeError("a fixed site has no speeds to compare, so it has no response. Use `calibrate baseline`.")
    if trolley is None and any(layout.mounts[channel] != "axle_box" for channel in layout.vertical):
        raise RailedgeError("only an axle box follows long waves exactly. For this mount, give --trolley.")
    if trolley is None and runs < 2:
        raise RailedgeError("give two or more runs over one stretch, best at about 30, 60 and 80 km/h, or --trolley.")


def _measure_pass(run: int, rail_pass: Pass, config: Config) -> _MeasuredPass:
    layout, speed_mps, waveform = config.layout, rail_pass.ground_speed_mps, rail_pass.waveform
    assert waveform is not None and speed_mps
    measurement, lines = measure(waveform, layout, speed_mps)
    assert lines and measurement.rail_spectrum is not None
    power = spectrum.line_power(lines[0], layout.points) / lines[1]
    highest = int(layout.length_m * layout.rate_hz / spectrum.SAMPLES_PER_WAVE / speed_mps)
    power[highest:] = 0
    # Waves of several metres give next to no acceleration at the axle box, so they show the noise.
    window = np.hanning(layout.points) ** 2
    windowed = fft.rfft(fuse(waveform[layout.vertical]) * window)
    slowest = spectrum.line_power(windowed, layout.points) / np.mean(window**2)
    quietest = min(slowest[3:7].mean(), power[: min(highest, len(power))][-len(power) // 25 :].mean())
    density = float(quietest * layout.length_m / speed_mps)
    bins = measurement.rail_spectrum
    return _MeasuredPass(run, rail_pass.segment, speed_mps, rail_pass.speed_spread, bins, power, density)


def _at_several_speeds(passes: list[_MeasuredPass]) -> list[_MeasuredPass]:
    speeds: dict[Segment, list[float]] = {}
    for each in passes:
        speeds.setdefault(each.segment, []).append(each.speed_mps)
    return [each for each in passes if max(speeds[each.segment]) >= LEAST_SPEED_RATIO * min(speeds[each.segment])]


def _fit_side(
    side: str, passes: list[_MeasuredPass], config: Config, noise: float | None, trolley: Trolley | None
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
        bins=np.array([each.bins for each in passes], np.float64),
        speed_mps=np.array([each.speed_mps for each in passes]),
        segment=np.array([segments.index(each.segment) for each in passes]),
        run=np.array([each.run for each in passes]),
        length_m=config.layout.length_m,
    )
    found = []  # the wheel's comb in each run that shows one
    for run in runs:
        line_power = np.array([each.line_power for each in run])
        if comb := find_comb(line_power, observations.length_m, config.position.wheel_diameter_m):
            found.append((comb, run))
    diameter_m = config.position.wheel_diameter_m or _USUAL_DIAMETER_M

    def response_of(gain: Gain, wheel_um2: Array) -> SideResponse:
        return SideResponse(
            lowest_hz=gain.lowest_hz,
            gain_db=tuple(gain.gain_db.round(3)),
            is_flat_below=trolley is None,
            noise_ms2_per_root_hz=noise,
            wheel_um2=tuple(wheel_um2),
            wheel_diameter_m=diameter_m,
            wheel_load_kn=config.car.wheel_load_kn,
        )

    wheel_um2 = np.zeros(len(BIN_CENTRES))
    reference = None
    # A trolley does not measure the wheel. The wheel's roughness and the gain then depend on each other, so iterate.
    for _ in range(4 if trolley and found else 1):
        if trolley:
            contact = contact_filter(BIN_CENTRES, config.car.wheel_load_kn, diameter_m)
            reference = np.mean([trolley.bins_um2(each.segment) for each in passes], axis=0) * contact + wheel_um2
        gain = _checked(fit_gain(observations, noise, reference), side)
        if found:
            response = response_of(gain, wheel_um2)
            wheel_um2 = combine_wheel([comb.power / _mean_gain(response, run) for comb, run in found])
    comb_m = float(np.median([comb.circumference_m for comb, _ in found])) / np.pi if wheel_um2.any() else None
    return SideReport(side, len(segments), gain.misfit_db, response_of(gain, wheel_um2), comb_m)


def _checked(gain: Gain | None, side: str) -> Gain:
    if gain is None:
        raise RailedgeError(f"the {side} sensor reads little but its own noise. Check its mount and its range.")
    if gain.misfit_db > WORST_MISFIT_DB:
        raise RailedgeError(
            f"on the {side} side the runs disagree by {gain.misfit_db:.1f} dB, over the {WORST_MISFIT_DB:g} allowed. "
            "Check that they are over the same rail, and that the sensor is not loose."
        )
    return gain


def _mean_gain(response: SideResponse, run: list[_MeasuredPass]) -> Array:
    gains = np.array([response.gain(each.speed_mps, each.speed_spread) for each in run])
    return np.asarray(np.where(np.isfinite([each.bins for each in run]), gains, np.nan).mean(axis=0))


def _shortest_mm(fastest_mps: float, config: Config) -> float:
    resolved_mm = 1000 * fastest_mps * spectrum.SAMPLES_PER_WAVE / config.sensor.rate_hz
    return next((float(mm) for mm in (30, 100) if resolved_mm <= mm), 300.0)
