"""Finding a car's gain from runs over one stretch at several speeds.

The rail's roughness goes by wavenumber k, and the car's gain by frequency f = k v:

    log power(segment, k, run) = R(segment, k) + G(k v) + offset(pass)

Subtracting each (segment, k) mean removes R, and least squares then gives a smooth G. The offsets are needed
because a wheel never runs on quite the same line twice. Without them, G would tilt by several dB.
That leaves G's constant, and part of its tilt, unknown. They come from a trolley, or from physics: below
the P2 resonance at f₀, an axle box has H = 1 / (1 − (f / f₀)²).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from railedge.edge.measurements.roughness.response import noise_in_bins
from railedge.edge.measurements.roughness.track_model import rigid_gain
from railedge.edge.measurements.spectrum import BIN_CENTRES, KNOTS_PER_DECADE
from railedge.firmware_bridge.blocks import Array

FLAT_BELOW_HZ = 25.0
_DB = 10 / np.log(10)
_BEND_DB = 1.5  # how much G's slope is expected to change from one knot to the next
_RUN_SHARE = 0.3  # of the offsets' variance, which the passes of one run also have in common
_FLAT_DB = 0.1
_RISE_SHARE, _RISE_DOUBT = 0.88, 0.15  # the track's own mass and damping lessen the rise toward P2
_TROLLEY_DB = 1.0
_P2_HZ = (35.0, 160.0)
_HIGHEST_CHECKED_HZ = 50.0
_CHECKED_KNOTS = 6
_TILT_PER_SCATTER = 4.0
_LEAST_OVER_NOISE = 2.0
_LEAST_SPEED_CHANGE = 0.1


@dataclass(frozen=True)
class Observations:
    """One side's passes."""

    bins: Array  # pass × bin
    speed_mps: Array
    segment: Array  # numbered from 0
    run: Array
    length_m: float


@dataclass(frozen=True)
class Gain:
    lowest_hz: float
    gain_db: Array
    misfit_db: float  # of one bin in one pass
    scale_doubt_db: float  # how far the longest waves stray from the rule that sets the scale


def fit_gain(seen: Observations, noise: float, reference_um2: Array | None, rigid_db: float) -> Gain | None:
    """`reference_um2` is the mean roughness under the wheel by bin, where a trolley has measured it.

    `rigid_db` is the gain of a rigid axle, which is over 0 since its boxes lie outside the rails.
    """
    frequency_hz = seen.speed_mps[:, None] * BIN_CENTRES
    floor = np.array([noise_in_bins(noise, speed) for speed in seen.speed_mps])
    usable = seen.bins > _LEAST_OVER_NOISE * floor
    if reference_um2 is None:
        usable &= _seen_at_two_speeds(seen, usable)
    if usable.sum() < len(BIN_CENTRES):
        return None
    passes, bins = np.nonzero(usable)
    level = ((seen.bins - floor) / rigid_gain(frequency_hz))[usable]
    place = np.log10(frequency_hz[usable] / frequency_hz[usable].min()) * KNOTS_PER_DECADE
    knots_hz = frequency_hz[usable].min() * 10 ** (np.arange(int(place.max()) + 2) / KNOTS_PER_DECADE)
    knots = len(knots_hz)
    design = _design(place, knots + passes, knots + len(seen.run))  # the unknowns: G, then the offsets
    cells = seen.segment[passes] * len(BIN_CENTRES) + bins
    groups = sparse.csr_array((np.ones(len(bins)), (cells, np.arange(len(bins)))))
    lines = np.maximum(BIN_CENTRES[bins] * seen.length_m * np.log(10) / KNOTS_PER_DECADE, 1)
    expected_db = np.hypot(0.7, 2.0 / np.sqrt(lines))
    weights = expected_db**-2
    scatter_db = 1.0
    p2_hz = 70.0
    for _ in range(5):
        if reference_um2 is None:
            rows, values = _below_p2(knots_hz, p2_hz, rigid_db, design.shape[1])
        else:
            rows, values = _trolley(design, level, bins, seen.run[passes], reference_um2)
        prior = _prior(knots, seen.run, scatter_db) + rows.T @ rows, rows.T @ values
        solution, residual_db = _solve(design, _DB * np.log(level), groups, weights, prior)
        # The next round trusts less what fitted badly, such as a joint that was missed.
        weights = expected_db**-2 / np.maximum(1, np.abs(residual_db) / (1.5 * expected_db))
        scatter_db = max(0.1, 1.2 * float(solution[knots:].std()))
        p2_hz = _find_p2(knots_hz, solution[:knots])
    misfit_db = float(np.hypot(1.4826 * np.median(np.abs(residual_db)), scatter_db))
    # Without the rule for the longest waves, and with the runs taken as alike, the runs alone give their shape.
    free_prior = (_prior(knots, seen.run, 0.1), np.zeros(len(solution)))
    free_db = _solve(design, _DB * np.log(level), groups, weights, free_prior)[0]
    within_run_db = np.mean([solution[knots:][seen.run == run].std() for run in np.unique(seen.run)])
    doubt_db = _scale_doubt_db(knots_hz, (free_db - solution)[:knots], float(within_run_db))
    return Gain(float(knots_hz[0]), solution[:knots], misfit_db, doubt_db)


def _scale_doubt_db(knots_hz: Array, apart_db: Array, scatter_db: float) -> float:
    """A resonance among the longest waves shows as a bend. A tilt counts only beyond what scatter can make."""
    is_low = knots_hz < _HIGHEST_CHECKED_HZ
    smoothed_db = np.convolve(apart_db[is_low], np.ones(_CHECKED_KNOTS) / _CHECKED_KNOTS, "valid")
    if is_low.sum() < 2 * _CHECKED_KNOTS:
        return 0.0
    along = np.arange(len(smoothed_db))
    bend_db = np.ptp(smoothed_db - np.polyval(np.polyfit(along, smoothed_db, 1), along))
    return float(max(bend_db, np.ptp(smoothed_db) - _TILT_PER_SCATTER * scatter_db))


def _seen_at_two_speeds(seen: Observations, usable: Array) -> Array:
    linked = np.zeros_like(usable)
    for segment in np.unique(seen.segment):
        own = seen.segment == segment
        speeds = np.where(usable[own], seen.speed_mps[own, None], np.nan)
        linked[own] = np.fmax.reduce(speeds) > (1 + _LEAST_SPEED_CHANGE) * np.fmin.reduce(speeds)
    return linked


def _design(place: Array, offset_column: Array, unknowns: int) -> sparse.csr_array:
    below, count = place.astype(int), len(place)
    shares = np.concatenate([1 - (place - below), place - below, np.ones(count)])
    columns = np.concatenate([below, below + 1, offset_column])
    return sparse.csr_array((shares, (np.tile(np.arange(count), 3), columns)), shape=(count, unknowns))


def _prior(knots: int, run: Array, scatter_db: float) -> Array:
    """G is smooth. The offsets are small, and those of one run share a part."""
    precision = np.zeros((knots + len(run),) * 2)
    bends = np.diff(np.eye(knots), 2, axis=0) / _BEND_DB
    precision[:knots, :knots] = bends.T @ bends
    precision[knots:, knots:] = np.linalg.inv(np.eye(len(run)) + _RUN_SHARE * (run[:, None] == run)) / scatter_db**2
    return precision


def _find_p2(knots_hz: Array, gain_db: Array) -> float:
    """The frequency of the P2 resonance. If there is no peak in its usual range, the top of that range is used."""
    within_db = np.where((knots_hz >= _P2_HZ[0]) & (knots_hz <= _P2_HZ[1]), gain_db, -np.inf)
    return float(knots_hz[within_db.argmax()]) if within_db.max() >= 3 else _P2_HZ[1]


def _below_p2(knots_hz: Array, p2_hz: float, rigid_db: float, unknowns: int) -> tuple[Array, Array]:
    low = np.flatnonzero(knots_hz <= np.clip(0.5 * p2_hz, FLAT_BELOW_HZ, 40))
    rise_db = -2 * _DB * np.log(1 - np.square(knots_hz[low] / p2_hz)) * _RISE_SHARE
    whitener = np.linalg.inv(
        np.linalg.cholesky(_FLAT_DB**2 * np.eye(len(low)) + np.outer(rise_db, rise_db) * _RISE_DOUBT**2)
    )
    return whitener @ np.eye(unknowns)[low], whitener @ (rigid_db + rise_db)


def _trolley(design: sparse.csr_array, level: Array, bins: Array, run: Array, reference: Array) -> tuple[Array, Array]:
    """A row for each third of an octave in each run: its mean power against the trolley's."""
    rows, values = [], []
    cell = run * len(BIN_CENTRES) + bins // 4
    for each in np.unique(cell[np.isfinite(reference[bins])]):
        own = np.flatnonzero((cell == each) & np.isfinite(reference[bins]))
        rows.append(design[own].T @ (level[own] / level[own].sum()))
        values.append(_DB * np.log(level[own].sum() / reference[bins[own]].sum()))
    return np.array(rows).reshape(-1, design.shape[1]) / _TROLLEY_DB, np.array(values) / _TROLLEY_DB


def _solve(
    design: sparse.csr_array, level_db: Array, groups: sparse.csr_array, weights: Array, prior: tuple[Array, Array]
) -> tuple[Array, Array]:
    weighted, totals = sparse.diags_array(weights) @ design, np.maximum(groups @ weights, 1e-12)
    sums = groups @ weighted
    normal = (design.T @ weighted - sums.T @ sparse.diags_array(1 / totals) @ sums).toarray()

    def centred(values: Array) -> Array:
        return np.asarray(values - groups.T @ (groups @ (weights * values) / totals))

    solution = np.linalg.lstsq(normal + prior[0], weighted.T @ centred(level_db) + prior[1], rcond=None)[0]
    return solution, centred(level_db - design @ solution)
