"""From a pass's spectrum to the roughness of its rail alone, bin by bin, with how sure that is.

The response and the track give the scale. Three things then remain that are not this rail: what the other rail still
leaks, the skirts of the wheel's strongest orders, and the harmonics that the contact makes of large corrugation. Each
can explain a known part of a bin, at most. A bin is lowered by that part, but never below the rail beside it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from railedge.edge import quality
from railedge.edge.measurements.isolated import Isolated
from railedge.edge.measurements.medians import moving_median
from railedge.edge.measurements.roughness.contact import Contact
from railedge.edge.measurements.roughness.coupling import Coupling
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.measurements.roughness.stiffness import TrackChange
from railedge.edge.measurements.roughness.surroundings import by_frequency_db
from railedge.edge.measurements.roughness.track_model import KNOTS_HZ
from railedge.edge.measurements.spectrum import BAND_BINS, BIN_CENTRES, ISO_3095_BY_BIN_UM2
from railedge.firmware_bridge.blocks import Array

_IN_BANDS = BAND_BINS.T.astype(float)
_LOG_KNOTS = np.log(KNOTS_HZ)
_LOG_BINS = np.log(BIN_CENTRES)
_FLOOR_BINS = 21
_OVER_MEDIAN = 1.3
_NEAR_BINS = np.array([0.1, 1, 1, 1, 0.1])
_ONE_SIDED = 0.75
_NOISE_SHARE = 0.3  # beyond which a bin says nothing of the track

# Shares of the other rail's power: the part that usually stays after separation, and the most that may.
_USUAL_LEAK, _MOST_LEAK = 0.05, 0.15
_LEAK_AT_RESONANCE = 1.0
_OVER_CALIBRATED = 3.0  # an axle that couples little cannot leak much
_UNSEPARATED_LEAK, _IN_STEP = 0.5, 0.7  # with no calibrated coupling, where the boxes are at least this coherent
_SKIRTS = 0.02 * np.array([0.3, 0.5, 1, 0.5, 0.3])  # of the power that was taken out as the car's

_FEWEST_POINTS = 4.5  # in a wave
_HARMLESS_DB = 3.0
_FELT_ACROSS = 0.05  # of a rail's power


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
    if isolated is None:  # release 0.1.0 measured it, with the wheel in
        wheel = side.wheel / side.contact
        rail = (bins - noise) * scale - wheel
        nothing = np.zeros(len(bins))
        return RailPower(scale, bins * scale, rail, rail, rail + wheel, nothing, nothing, nothing, False, {})
    rails = _separate(bins, isolated.opposite(bins), response.coupling, speed_mps)
    change = _track_change(rails, noise, isolated, response, speed_mps)
    track_db, variance_db2, per_pad_db, force_db = _by_bin(change, speed_mps)
    scale *= 10 ** (-track_db / 10)
    total = rails.own * scale
    read = total - noise * scale
    removed = np.fmax(isolated.removed(bins) * scale, 0)
    guessed = _shortest_of_wheel(read, removed, response.rig.layout.spacing_mm or 1.0)
    read -= guessed
    floor = _floor(np.maximum(read, 0.05 * total))
    skirts = np.convolve(removed, _SKIRTS, "same")
    contact = Contact(read, removed / side.contact, side.contact * 10 ** (force_db / 10), side.wheel_load_kn)
    with_harmonics = _lowered(read, rails.usual_leak * scale + skirts, floor)
    rail = _lowered(with_harmonics, contact.harmonics_um2(), floor)
    most = with_harmonics + (read + guessed - with_harmonics) / 3
    wheel_left = rail if isolated.has_wheel_left else guessed / 6
    least_by_cause = {
        quality.OTHER_RAIL: _lowered(rail, rails.most_leak * scale, floor),
        quality.ROUGH_WHEEL: _lowered(rail, 3 * skirts, floor) - wheel_left,
    }
    least = np.minimum(*least_by_cause.values())
    doubts = {word: _is_far_below(each, rail) for word, each in least_by_cause.items()}
    if isolated.has_unsure_tone:
        most = most + removed
        doubts[quality.GEAR_TONE] = _is_far_below(rail, most)
    # Large harmonics cannot be told from shorter corrugation, even while the wheel stays on the rail.
    doubts[quality.CONTACT_LOSS] = _is_far_below(2 * rail, with_harmonics)
    if contact.is_lost(read / floor, rails.own / (rails.mean + 1e-30)):
        is_other_band = ~BAND_BINS[:, contact.strongest_bin]
        doubts[quality.ROUGH_WHEEL if contact.is_wheels_doing else quality.CONTACT_LOSS] |= is_other_band
        is_spoilt = is_other_band @ BAND_BINS
        least = np.where(is_spoilt, 0, least)
        most = np.where(is_spoilt, 2, 4) * read  # a wheel in the air does not reach the troughs
    doubts = {word: bands for word, bands in doubts.items() if bands.any()}
    is_other_form = bool(change and change.is_other_form)
    return RailPower(scale, total, rail, least, most, track_db, variance_db2, per_pad_db, is_other_form, doubts)


class _Rails(NamedTuple):
    """By bin, in (m/s²)²."""

    own: Array
    mean: Array  # of both
    usual_leak: Array  # what the other rail usually leaves in this one's power
    most_leak: Array


def _separate(bins: Array, opposite: Array | None, coupling: Coupling | None, speed_mps: float) -> _Rails:
    nothing = np.zeros(len(bins))
    if opposite is None:  # where the axle carries it across, any peak may be the other rail's
        return _Rails(
            bins, bins, nothing, bins * (coupling.crossing_share(speed_mps) > _FELT_ACROSS) if coupling else nothing
        )
    other, in_phase, in_quadrature = opposite
    mean = (bins + other) / 2
    if coupling is None:
        is_in_step = np.square(in_phase) + np.square(in_quadrature) > _IN_STEP * bins * other
        return _Rails(bins, mean, nothing, _UNSEPARATED_LEAK * other * is_in_step)
    own = coupling.own_power(bins, opposite, speed_mps)
    other = np.maximum(2 * mean - own, 0)
    unseparated = np.minimum(_OVER_CALIBRATED * coupling.crossing_share(speed_mps), 1)
    most = np.minimum(_MOST_LEAK + _LEAK_AT_RESONANCE * coupling.steepness(speed_mps), unseparated)
    return _Rails(own, mean, other * np.minimum(_USUAL_LEAK, unseparated), other * most)


def _track_change(
    rails: _Rails, noise: Array, isolated: Isolated, response: Response, speed_mps: float
) -> TrackChange | None:
    around_db, passes = isolated.surroundings
    if not passes or response.track_judge is None:
        return None
    heard_hz = BIN_CENTRES[_NOISE_SHARE * rails.mean > noise] * speed_mps
    is_heard = (heard_hz.min(initial=np.inf) <= KNOTS_HZ) & (heard_hz.max(initial=0) >= KNOTS_HZ)
    # What is on one rail only is corrugation, and says nothing of the track.
    apart, mean = (np.convolve(each, _NEAR_BINS, "same") for each in (np.abs(rails.own - rails.mean), rails.mean))
    own_db = by_frequency_db(np.where(apart > _ONE_SIDED * mean, np.nan, rails.mean), speed_mps)
    return response.track_judge.judge(around_db, passes, own_db, is_heard, speed_mps)


def _by_bin(change: TrackChange | None, speed_mps: float) -> list[Array]:
    if change is None:
        return [*np.zeros((3, len(BIN_CENTRES))), np.full(len(BIN_CENTRES), -300.0)]
    at = _LOG_BINS + np.log(speed_mps)
    curves = (change.gain_db, change.variance_db2, change.per_pad_db, change.force_db)
    return [np.interp(at, _LOG_KNOTS, curve) for curve in curves]


def _shortest_of_wheel(read: Array, removed: Array, spacing_mm: float) -> Array:
    """What stays of the wheel in waves of too few points to follow. It is taken to have its share of longer ones."""
    points = 1000 / BIN_CENTRES / spacing_mm
    is_longer = (points > _FEWEST_POINTS) & (points < 2.5 * _FEWEST_POINTS) & (read > 0)
    if not (is_longer.any() and np.isfinite(read[points < _FEWEST_POINTS]).any()):
        return np.zeros(len(read))
    over_rail = np.mean(removed[is_longer] / read[is_longer])
    return np.where(points < _FEWEST_POINTS, np.fmax(read - (read + removed) / (1 + over_rail), 0), 0)


def _floor(power: Array) -> Array:
    """The rail between the peaks."""
    is_known = np.isfinite(power)
    floor = np.full(len(power), np.nan)
    if is_known.any():
        floor[is_known] = moving_median((power / ISO_3095_BY_BIN_UM2)[is_known], _FLOOR_BINS)
    return np.asarray(floor * ISO_3095_BY_BIN_UM2 * _OVER_MEDIAN)


def _lowered(power: Array, foreign: Array, floor: Array) -> Array:
    return np.asarray(np.maximum(power - foreign, np.minimum(power, floor)))


def _is_far_below(lower: Array, higher: Array) -> Array:
    """By band."""
    lower_um2, higher_um2 = np.fmax((lower, higher), 0) @ _IN_BANDS
    return np.asarray(lower_um2 < higher_um2 * 10 ** (-_HARMLESS_DB / 10))
