"""From a pass's spectrum to the roughness of its rail alone, bin by bin, with how sure that is.

The response and the track give the scale. Three things then remain that are not this rail: what the other rail still
leaks, the skirts of the wheel's strongest orders, and the harmonics that the contact makes of large corrugation. Each
can explain a known part of a bin, at most. A bin is lowered by that part, but never below the rail beside it.
"""

from dataclasses import dataclass

import numpy as np

from railedge.edge import quality
from railedge.edge.measurements.isolated import Isolated
from railedge.edge.measurements.medians import moving_median
from railedge.edge.measurements.roughness.coupling import Coupling
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.measurements.roughness.stiffness import TrackChange
from railedge.edge.measurements.roughness.track_model import KNOTS_HZ
from railedge.edge.measurements.spectrum import BAND_BINS, BIN_CENTRES, KNOTS_PER_DECADE, iso_3095_um2
from railedge.edge.measurements.surroundings import by_frequency_db
from railedge.firmware_bridge.blocks import Array

_ISO_3095_UM2 = iso_3095_um2(BIN_CENTRES)
_IN_BANDS = BAND_BINS.T.astype(float)
_LOG_KNOTS = np.log(KNOTS_HZ)
_LOG_BINS = np.log(BIN_CENTRES)
_FLOOR_BINS = 21
_OVER_MEDIAN = 1.3
_NEAR_BINS = np.array([0.1, 1, 1, 1, 0.1])
_ONE_SIDED = 0.75
_NOISE_SHARE = 0.3  # beyond which a bin says nothing of the track

# Shares of the other rail's power: the part that usually stays after separation, and the most that may.
_USUAL_LEAK, _MOST_LEAK = 0.03, 0.15
_LEAK_AT_RESONANCE = 1.0
_OVER_CALIBRATED = 3.0  # an axle that couples little cannot leak much
_UNSEPARATED_LEAK, _IN_STEP = 0.5, 0.7  # with no calibrated coupling, where the boxes are at least this coherent
_SKIRTS = 0.02 * np.array([0.3, 0.5, 1, 0.5, 0.3])  # of the power that was taken out as the car's

# The RMS of the contact force, over the wheel's load.
_LIFT_OFF = 0.35
_BENDING = 0.1  # Hertz's spring is no longer straight
_HARMONIC_BINS = [round(KNOTS_PER_DECADE * np.log10(multiple)) for multiple in range(2, 7)]
_HARMONICS = 0.5
_HARMONIC_OVER_FLOOR = 2.5
_HARMLESS_DB = 3.0


@dataclass(frozen=True)
class RailPower:
    """Arrays are by bin, in µm² unless their names say otherwise."""

    scale: Array  # µm² for each (m/s²)²
    total: Array  # all that the box read, without what was taken out as the car's
    rail: Array
    least: Array  # if all that may be foreign is
    most: Array
    track_db: Array  # the correction for the track
    variance_db2: Array  # of that
    per_pad_db: Array
    is_other_form: bool
    doubts: dict[str, Array]  # by word of `quality`: the bands that it spoils


def rail_power(
    bins: Array, isolated: Isolated | None, response: Response, side_name: str, speed_mps: float, speed_spread: float
) -> RailPower:
    side = response.sides[side_name]
    noise = side.noise(speed_mps)
    scale = 1 / (side.gain(speed_mps, speed_spread) * side.contact)
    nothing = np.zeros(len(bins))
    if isolated is None:  # release 0.1.0 measured it, with the wheel in
        rail = (bins - noise) * scale - side.wheel / side.contact
        return RailPower(scale, bins * scale, rail, rail, rail + side.wheel, nothing, nothing, nothing, False, {})
    opposite = isolated.opposite(bins)
    both = bins if opposite is None else (bins + opposite[0]) / 2
    own = bins
    if opposite is not None and response.coupling:
        own = response.coupling.own_power(bins, opposite, speed_mps)
    # What is on one rail only is corrugation, and says nothing of the track.
    is_one_sided = np.convolve(np.abs(own - both), _NEAR_BINS, "same") > _ONE_SIDED * np.convolve(
        both, _NEAR_BINS, "same"
    )
    change = _track_change(
        np.where(is_one_sided, np.nan, both), _NOISE_SHARE * both > noise, isolated, response, speed_mps
    )
    track_db, variance_db2, per_pad_db, force_db = _by_bin(change, speed_mps)
    scale *= 10 ** (-track_db / 10)
    total = own * scale
    read = total - noise * scale
    other = np.maximum(2 * both - own, 0) * scale * (opposite is not None)
    removed = np.fmax(isolated.removed(bins) * scale, 0)
    floor = _floor(np.maximum(read, 0.05 * total))
    usual_leak, most_leak = _leaks(bins, opposite, response.coupling, speed_mps)
    skirts = np.convolve(removed, _SKIRTS, "same")
    force_n2 = (np.fmax(read, 0) * side.contact + removed) * 10 ** (force_db / 10)
    swing = np.sqrt(force_n2.sum()) / (1000 * side.wheel_load_kn)
    harmonics = _harmonics(force_n2, swing) / 10 ** (force_db / 10) / side.contact if swing > _BENDING else nothing
    rail = _lowered(read, usual_leak * other + skirts + harmonics, floor)
    without = {
        quality.OTHER_RAIL: _lowered(rail, most_leak * other, floor),
        quality.ROUGH_WHEEL: _lowered(rail, 3 * skirts, floor),
    }
    harmless = _in_bands(rail) * 10 ** (-_HARMLESS_DB / 10)
    doubts = {word: _in_bands(least) < harmless for word, least in without.items()}
    least = np.minimum(*without.values())
    most = rail + (read - rail) / 3
    if isolated.has_unsure_tone:
        most = most + removed * (BIN_CENTRES > 15)
        doubts[quality.GEAR_TONE] = _in_bands(most) > _in_bands(rail) * 10 ** (_HARMLESS_DB / 10)
    if isolated.has_wheel_left:
        least = 0 * least
        doubts[quality.ROUGH_WHEEL] = np.ones(len(BAND_BINS), bool)
    strongest = int(force_n2.argmax())
    if swing > _LIFT_OFF and _has_harmonics(read / floor, strongest):
        is_spoilt = ~BAND_BINS[:, strongest]
        doubts[quality.CONTACT_LOSS] = is_spoilt
        is_own = np.arange(len(bins)) < strongest + _HARMONIC_BINS[0] - 3
        rail = np.where(is_own, rail, np.minimum(rail, floor))
        least = np.where(is_own, least, 0)
        most = np.where(is_own, 4 * read, read)  # a wheel in the air does not reach the troughs
    doubts = {word: bands for word, bands in doubts.items() if bands.any()}
    is_other_form = bool(change and change.is_other_form)
    return RailPower(scale, total, rail, least, most, track_db, variance_db2, per_pad_db, is_other_form, doubts)


def _track_change(
    bins: Array, is_heard: Array, isolated: Isolated, response: Response, speed_mps: float
) -> TrackChange | None:
    around_db, passes = isolated.surroundings
    if not passes or response.track_judge is None:
        return None
    heard_hz = BIN_CENTRES[is_heard] * speed_mps
    is_heard = (heard_hz.min(initial=np.inf) <= KNOTS_HZ) & (heard_hz.max(initial=0) >= KNOTS_HZ)
    return response.track_judge.judge(around_db, passes, by_frequency_db(bins, speed_mps), is_heard, speed_mps)


def _leaks(bins: Array, opposite: Array | None, coupling: Coupling | None, speed_mps: float) -> tuple[Array, Array]:
    """By bin: the share of the other rail's power that usually stays in this rail's, and the most that may."""
    nothing = np.zeros(len(bins))
    if opposite is None:
        return nothing, nothing
    if coupling is None:
        coherence = (np.square(opposite[1]) + np.square(opposite[2])) / (bins * opposite[0] + 1e-60)
        return nothing, _UNSEPARATED_LEAK * (coherence > _IN_STEP)
    unseparated = _OVER_CALIBRATED * coupling.crossing_share(speed_mps)
    most = np.minimum(_MOST_LEAK + _LEAK_AT_RESONANCE * coupling.steepness(speed_mps), np.minimum(unseparated, 1))
    return np.minimum(_USUAL_LEAK, unseparated), most


def _by_bin(change: TrackChange | None, speed_mps: float) -> list[Array]:
    if change is None:
        return [*np.zeros((3, len(BIN_CENTRES))), np.full(len(BIN_CENTRES), -300.0)]
    at = _LOG_BINS + np.log(speed_mps)
    curves = (change.gain_db, change.variance_db2, change.per_pad_db, change.force_db)
    return [np.interp(at, _LOG_KNOTS, curve) for curve in curves]


def _floor(power: Array) -> Array:
    """The rail between the peaks."""
    is_known = np.isfinite(power)
    floor = np.full(len(power), np.nan)
    if is_known.any():
        floor[is_known] = moving_median((power / _ISO_3095_UM2)[is_known], _FLOOR_BINS)
    return np.asarray(floor * _ISO_3095_UM2 * _OVER_MEDIAN)


def _lowered(power: Array, foreign: Array, floor: Array) -> Array:
    return np.asarray(np.maximum(power - foreign, np.minimum(power, floor)))


def _harmonics(force_n2: Array, swing: float) -> Array:
    """The most force that the contact's own curvature can put at multiples of each wavenumber."""
    spread = np.convolve(force_n2, [0.5, 1, 0.5], "same")
    harmonics = np.zeros(len(force_n2))
    for number, bins in enumerate(_HARMONIC_BINS, 1):
        harmonics[bins:] += spread[:-bins] * _HARMONICS * min(swing, 0.5) ** (1 + number)
    return harmonics


def _has_harmonics(over_floor: Array, strongest: int) -> bool:
    """The force is only estimated, so a loss of contact must also show."""
    near = (over_floor[strongest + bins - 1 : strongest + bins + 2] for bins in _HARMONIC_BINS[:2])
    return any(each.sum() > 3 * _HARMONIC_OVER_FLOOR for each in near)


def _in_bands(power: Array) -> Array:
    return np.asarray(np.fmax(power, 0) @ _IN_BANDS)
