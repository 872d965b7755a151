"""Which track a pass was on, by where its resonances lie.

Roughness is a smooth function of wavelength, apart from corrugation, which only ever adds. A track that differs from
the calibration's leaves a pattern of peaks and troughs in it. Each candidate track is weighed by how smooth the
surroundings look once its pattern is taken out. The pass's own spectrum then gives the local stiffness.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from railedge.edge.measurements.medians import median
from railedge.edge.measurements.roughness.track_model import KNOTS_HZ, Track, candidates_for, force_db, gain_db
from railedge.edge.measurements.spectrum import BIN_CENTRES
from railedge.firmware_bridge.blocks import Array

_OCTAVES = np.log2(KNOTS_HZ)
_FEWEST_KNOTS = 24
_ABOVE_P2 = (KNOTS_HZ > 70) & (KNOTS_HZ < 300)
_SOFTEST_DB = -4.5
_SPEED_STEPS = 6  # in an octave

# Standard deviations, in dB.
_ANY_HUMPS_DB = 1.4  # of any rail's roughness about the ISO 3095 curve, over an octave or so
_KNOWN_HUMPS_DB = 0.6  # about that of the calibration's stretch, on a line that is like it
_LOCAL_HUMPS_DB = 1.0  # of one pass about its surroundings
_HUMP_OCTAVES = 1.0
_RIPPLE_DB, _RIPPLE_OCTAVES = 0.4, 0.15
_RAGGED_DB = 2.3  # of one bin at 300 mm, which holds few waves in one pass
_LEAST_NOISE_DB = 0.6
_MODEL_ERRORS_DB = (0.3, 0.8, 1.8, 2.2)  # for each kind of candidate
_MODEL_ERROR_OCTAVES = 0.2
_BROAD_ERROR = 1.1  # as a share of those: what the calibration's own track may be misjudged by, over octaves
_PEAK_SIGMAS = 1.5

# Natural logarithms of the local stiffness of the pads and of the bed, over that of the surroundings.
_LOCAL_STEPS = np.array(list(product(np.linspace(-0.64, 0.64, 17), np.linspace(-0.3, 0.3, 5))))
_LOCAL_PRIOR = -2.5 * np.log1p(np.square(_LOCAL_STEPS / 0.24)).sum(axis=1)  # mostly within an eighth
_STIFFNESSES = np.array([np.equal(Track._fields, name) for name in ("pad_n_per_m", "bed_n_per_m")])
_HIGHEST_LOCAL_DB = 8.0
_PAD_STEP = 0.45


@dataclass(frozen=True)
class TrackChange:
    """From the calibration's track. Arrays are by knot."""

    gain_db: Array
    variance_db2: Array
    per_pad_db: Array  # what pads e times as stiff would add
    force_db: Array  # N of contact force for each µm of roughness
    is_other_form: bool


class _Scales(NamedTuple):
    """For one range of knots, one kind of candidate and one guess at the rail."""

    kind: slice
    rail_db: Array
    precision: Array
    to_smooth: Array  # from what a candidate leaves unexplained
    to_pattern: Array
    pattern_variance: Array
    weighted: Array  # candidate × knot: its pattern times the precision
    constant: Array  # by candidate: all of its log probability that does not depend on the pass
    noise_db: Array


class _Around(NamedTuple):
    change: TrackChange
    levels_db: Array
    local_db: Array  # step × knot
    local_weighted: Array
    local_constant: Array


class TrackJudge:
    def __init__(self, response_db: Array, rail_db: Array | None) -> None:
        """Takes the calibration's response by knot, and its rail over the ISO 3095 curve by bin."""
        self.response_db = response_db
        self._candidates = candidates_for(response_db)
        self._rail_db = rail_db
        self._scales = lru_cache(maxsize=24)(self._make_scales)
        self._near = lru_cache(maxsize=256)(self._make_near)
        # The passes of 150 m share their surroundings, and so do the two rails.
        self._around = lru_cache(maxsize=8)(self._judge_around)

    def judge(self, around_db: Array, passes: int, own_db: Array, is_heard: Array, speed_mps: float) -> TrackChange:
        """All by knot. The spectra are NaN where they are unknown, and `is_heard` where they lie above the noise."""
        known = np.flatnonzero(np.isfinite(around_db + self.response_db) & is_heard)
        if len(known) < _FEWEST_KNOTS:
            _, per_pad_db, force = self._near(0)
            return TrackChange(0 * per_pad_db, np.square(_PAD_STEP * per_pad_db), per_pad_db, force, False)
        first, stop = (int(known[0]) + 1) // 2 * 2, (int(known[-1]) + 1) // 2 * 2  # rounded, so that they repeat
        speed_step = round(_SPEED_STEPS * np.log2(speed_mps))
        around = self._around(around_db.tobytes(), min(passes.bit_length() - 1, 4), first, stop, speed_step)
        apart_db = (own_db - self.response_db)[first:stop] - around.levels_db
        is_known = np.isfinite(apart_db)
        if is_known.sum() >= _FEWEST_KNOTS:
            apart_db = np.interp(_OCTAVES[first:stop], _OCTAVES[first:stop][is_known], apart_db[is_known])
            apart_db = np.minimum(apart_db - median(apart_db), _HIGHEST_LOCAL_DB)
        else:
            apart_db = np.zeros(stop - first)
        weights = _normalised(around.local_constant + around.local_weighted @ apart_db)
        shift_db = weights @ around.local_db
        variance = np.maximum(weights @ np.square(around.local_db) - np.square(shift_db), 0)
        change = around.change
        change_db = change.gain_db + shift_db
        # No season makes a track this much softer, and to miss such a form would take bad rail off the list.
        is_other_form = change.is_other_form or bool(change_db[_ABOVE_P2].mean() < _SOFTEST_DB)
        return TrackChange(change_db, change.variance_db2 + variance, change.per_pad_db, change.force_db, is_other_form)

    def _judge_around(self, packed: bytes, doublings: int, first: int, stop: int, speed_step: int) -> _Around:
        used = slice(first, stop)
        levels_db = np.frombuffer(packed) - self.response_db
        is_known = np.isfinite(levels_db)
        levels_db = np.interp(_OCTAVES[used], _OCTAVES[is_known], levels_db[is_known])
        patterns_db = self._candidates.change_db
        every = self._scales(first, stop, speed_step, doublings)
        weighed = [_weigh(levels_db - each.rail_db, patterns_db[each.kind, used], each) for each in every]
        highest = max(scores.max() for scores, _ in weighed)
        weights = np.zeros(len(patterns_db))
        mended_db, variance = np.zeros((2, len(KNOTS_HZ)))
        for scales, (scores, rest_db) in zip(every, weighed, strict=True):
            if scores.max() > highest - 10:
                own = np.exp(np.maximum(scores - highest, -50))
                weights[scales.kind] += own
                mended_db[used] += own.sum() * (scales.to_pattern @ rest_db)
                variance[used] += own.sum() * scales.pattern_variance
        total = weights.sum()
        likely = np.flatnonzero(weights > 1e-4 * total)
        shares = weights[likely] / weights[likely].sum()
        mean_db = shares @ patterns_db[likely]
        variance = variance / total + shares @ np.square(patterns_db[likely] - mean_db)
        local_db, per_pad_db, force = self._near(int(weights.argmax()))
        is_other_form = weights[self._candidates.kinds[-1]].sum() > total / 2
        change = TrackChange(mean_db + mended_db / total, variance, per_pad_db, force, bool(is_other_form))
        weighted = local_db[:, used] @ _local_precision(first, stop, speed_step)
        constant = _LOCAL_PRIOR - 0.5 * np.einsum("ck,ck->c", weighted, local_db[:, used])
        return _Around(change, levels_db, local_db, weighted, constant)

    def _make_near(self, candidate: int) -> tuple[Array, Array, Array]:
        track = self._candidates.logarithms[candidate]
        steps = np.vstack([_LOCAL_STEPS, [[_PAD_STEP, 0], [-_PAD_STEP, 0]]])
        *local_db, stiffer_db, softer_db = gain_db(track + steps @ _STIFFNESSES) - gain_db(track)
        return np.array(local_db), (stiffer_db - softer_db) / (2 * _PAD_STEP), force_db(track)

    def _make_scales(self, first: int, stop: int, speed_step: int, doublings: int) -> list[_Scales]:
        octaves = _OCTAVES[first:stop]
        wavelength_m = 2 ** (speed_step / _SPEED_STEPS - octaves)
        strays = np.interp(np.log(wavelength_m), np.log([0.013, 0.03, 0.35, 1.0]), [2, 1, 1, 2])
        noise = np.diag(_raggedness_db(wavelength_m) ** 2 / 2**doublings + _LEAST_NOISE_DB**2)
        noise += _RIPPLE_DB**2 * _alike(octaves, _RIPPLE_OCTAVES)
        guesses = [(np.zeros(len(octaves)), _smooth(octaves, _ANY_HUMPS_DB * strays))]
        if self._rail_db is not None:
            rail_db = np.interp(1 / wavelength_m, BIN_CENTRES, self._rail_db)
            guesses.append((rail_db, _smooth(octaves, _KNOWN_HUMPS_DB * strays)))
        of_model = np.interp(octaves, np.log2([25, 70]), [0.3, 1])  # every track lets the wheel follow slow waves
        of_model = np.outer(of_model, of_model) * np.exp(-np.abs(octaves[:, None] - octaves) / _MODEL_ERROR_OCTAVES)
        broad = np.interp(octaves, np.log2([50, 120]), [0, 1])
        broad = np.outer(broad, broad) * _alike(octaves, 1.0)
        every = []
        for (rail_db, smooth), (kind, error_db) in product(
            guesses, zip(self._candidates.kinds, _MODEL_ERRORS_DB, strict=True)
        ):
            if kind.start == kind.stop:
                continue
            errors = error_db**2 * of_model + _BROAD_ERROR**2 * error_db**2 * broad
            covariance = smooth + errors + noise
            precision = np.linalg.inv(covariance)
            patterns = self._candidates.change_db[kind, first:stop]
            weighted = patterns @ precision
            constant = self._candidates.log_prior[kind] - 0.5 * np.einsum("ck,ck->c", weighted, patterns)
            every.append(
                _Scales(
                    kind=kind,
                    rail_db=rail_db,
                    precision=precision,
                    to_smooth=smooth @ precision,
                    to_pattern=errors @ precision,
                    pattern_variance=(errors - errors @ precision @ errors).diagonal(),
                    weighted=weighted.astype(np.float32),
                    constant=constant - 0.5 * np.linalg.slogdet(covariance)[1],
                    noise_db=np.sqrt((errors + noise).diagonal()),
                )
            )
        return every


def _weigh(levels_db: Array, patterns_db: Array, scales: _Scales) -> tuple[Array, Array]:
    """Each candidate's log probability, and what the best leaves. Peaks in that are cut off, at a price."""
    clipped_db = levels_db
    for _ in range(4):
        used_db = clipped_db
        scores = scales.constant + scales.weighted @ used_db.astype(np.float32)
        pattern_db = patterns_db[scores.argmax()]
        rest_db = used_db - pattern_db
        clipped_db = np.minimum(levels_db, pattern_db + scales.to_smooth @ rest_db + _PEAK_SIGMAS * scales.noise_db)
        if np.abs(clipped_db - used_db).max() < 1:
            break
    price = 2 * np.log1p((levels_db - used_db) / scales.noise_db).sum()
    return scores - (0.5 * used_db @ scales.precision @ used_db + price), rest_db


def _normalised(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def _alike(octaves: Array, reach: float) -> Array:
    return np.asarray(np.exp(-0.5 * np.square((octaves[:, None] - octaves) / reach)))


def _smooth(octaves: Array, humps_db: Array) -> Array:
    """The covariance of a curve with any level, with humps, and with a slope of two thirds of a hump an octave."""
    slopes = (octaves - octaves.mean()) * humps_db.min() * 2 / 3
    return np.asarray(400 + np.outer(slopes, slopes) + np.outer(humps_db, humps_db) * _alike(octaves, _HUMP_OCTAVES))


def _raggedness_db(wavelength_m: Array) -> Array:
    return np.asarray(np.hypot(_RAGGED_DB * np.sqrt(wavelength_m / 0.3), 0.7))


@lru_cache(maxsize=64)
def _local_precision(first: int, stop: int, speed_step: int) -> Array:
    octaves = _OCTAVES[first:stop]
    noise = np.diag(_raggedness_db(2 ** (speed_step / _SPEED_STEPS - octaves)) ** 2 + 1)
    return np.linalg.inv(_smooth(octaves, np.full(len(octaves), _LOCAL_HUMPS_DB)) + noise + _alike(octaves, 0.15))
