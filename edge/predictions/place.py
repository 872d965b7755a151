"""What a segment's own passes say of the track under it.

The rail's roughness goes by wavelength, and changes slowly. An error in the track's response goes by frequency, so
it moves along the spectrum as the speed changes, and stiffer pads come and go with the weather. Whatever differs
between the last few passes in those ways is therefore the track's, and is taken out of the latest.
"""

import math
from dataclasses import replace

import numpy as np
from pydantic import BaseModel, Field

from railedge.edge import quality
from railedge.edge.config import DAY_S
from railedge.edge.measurements.medians import median
from railedge.edge.measurements.pass_facts import PassFacts
from railedge.edge.measurements.roughness.estimate import Roughness
from railedge.edge.measurements.spectrum import BAND_BINS, BIN_CENTRES, iso_3095_um2
from railedge.edge.stored import Floats
from railedge.firmware_bridge.blocks import Array

_THIRDS_PER_M = np.sqrt(BIN_CENTRES[1::4] * BIN_CENTRES[2::4])
_ISO_3095_DB = 10 * np.log10(iso_3095_um2(_THIRDS_PER_M))
_IN_BAND = BAND_BINS.reshape(len(BAND_BINS), -1, 4).mean(axis=2)
_USED = (_THIRDS_PER_M > 1.1) & (_THIRDS_PER_M < 70)
_MAIN_THIRDS = _IN_BAND[1:3].any(axis=0)
_SPEEDS = 3
_SAME_SPEED = 1.12
_OLDEST_S = 200 * DAY_S
_FEWEST_THIRDS = 8
_WORTH_A_LOOK_DB = 2.0
_LEAST_EVIDENCE = 2.0  # the natural logarithm of the odds that the pads have changed
_WORST_MISFIT = 3.5

# Standard deviations, in dB.
_NOISE_DB = np.interp(np.log(_THIRDS_PER_M), np.log([1.2, 4, 10]), [1.6, 0.8, 0.6])
_PEAK_DB, _GROWTH_DB = 5.0, 2.5  # a third of an octave that far above the rest may have grown by this
_GROWTH_DB_A_DAY = 0.08
_RUN_DB = 0.7
_PLACE_DB, _PLACE_OCTAVES = 2.2, 0.7  # the error that all passes over another form of track share
_PASS_DB = 1.3  # and that which each has alone
_PADS, _LEAST_PADS = 0.35, 0.1  # of the logarithm of their stiffness


class _Visit(BaseModel):
    time_s: float
    speed_mps: float
    pads: float  # how unsure its pads still are
    curves: Floats  # by third of an octave: the level, the pads' pattern and the noise


class Place(BaseModel):
    response_id: str = ""
    is_other_form: bool = False
    visits: list[_Visit] = Field(default_factory=list)  # the latest at each of a few speeds

    def settle(self, facts: PassFacts) -> Roughness | None:
        """The pass's roughness, corrected or flagged. It is the very same object if the place adds nothing."""
        roughness = facts.roughness
        if roughness is None or roughness.track is None or not facts.ground_speed_mps:
            return roughness
        track = roughness.track
        if roughness.doubts:  # its spectrum is not the rail's alone
            return _unknown(roughness) if track.is_other_form else roughness
        if (facts.response_id, track.is_other_form) != (self.response_id, self.is_other_form):
            self.response_id = facts.response_id or ""
            self.is_other_form = track.is_other_form
            self.visits = []
        visit = _visit(facts.time_s, facts.ground_speed_mps, roughness.third_octaves_db, track.per_pad_db)
        earlier = [each for each in self.visits if facts.time_s - each.time_s < _OLDEST_S]
        error_db = None
        if earlier and (self.is_other_form or _differs(visit, earlier)):
            error_db = _track_error_db(visit, earlier, is_other_form=self.is_other_form)
        others = [each for each in earlier if abs(math.log(each.speed_mps / visit.speed_mps)) > math.log(_SAME_SPEED)]
        self.visits = [*others, visit][-_SPEEDS:]
        if self.is_other_form and (error_db is None or len(self.visits) < _SPEEDS):
            return _unknown(roughness)
        if error_db is None:
            return roughness
        # A band is the mean of many frequencies, but corrugation rests on the response at one.
        is_unsure = self.is_other_form and (visit.curves[2] == _GROWTH_DB)[_MAIN_THIRDS].any()
        return replace(_corrected(roughness, error_db), doubts=(quality.UNSURE_TRACK,) if is_unsure else ())


def _visit(time_s: float, speed_mps: float, levels_db: Array, per_pad_db: Array) -> _Visit:
    over_iso_db = np.where(_USED, levels_db - _ISO_3095_DB, np.nan)
    known_db = over_iso_db[np.isfinite(over_iso_db)]
    is_peak = over_iso_db > (median(known_db) if len(known_db) else 0) + _PEAK_DB
    curves = np.array([over_iso_db, per_pad_db, np.where(is_peak, _GROWTH_DB, _NOISE_DB)], np.float32)
    return _Visit.model_construct(time_s=time_s, speed_mps=speed_mps, pads=_PADS, curves=curves)


def _differs(visit: _Visit, earlier: list[_Visit]) -> bool:
    """A cheap test, which most passes fail."""
    for each in earlier:
        apart_db = (visit.curves[0] - each.curves[0])[np.maximum(visit.curves[2], each.curves[2]) < 1]
        apart_db = apart_db[np.isfinite(apart_db)]
        if len(apart_db) and np.abs(apart_db - median(apart_db)).max() > _WORTH_A_LOOK_DB:
            return True
    return False


def _track_error_db(visit: _Visit, earlier: list[_Visit], *, is_other_form: bool) -> Array | None:
    """By third of an octave. It also takes the pads' part out of the visit, so that later ones build on it."""
    visits = [*earlier, visit]
    levels_db, per_pad_db, noise_db = np.concatenate([each.curves for each in visits], axis=1, dtype=float)
    number, third = np.divmod(np.arange(len(levels_db)), len(_THIRDS_PER_M))
    is_known = np.isfinite(levels_db + per_pad_db)
    is_own = number == len(earlier)
    if (is_known & is_own).sum() < _FEWEST_THIRDS:
        return None
    noise_db += (
        (noise_db == _GROWTH_DB) * _GROWTH_DB_A_DAY * (visit.time_s - min(each.time_s for each in earlier)) / DAY_S
    )
    is_same_visit = number[:, None] == number
    pads_db = np.nan_to_num(per_pad_db) * np.array([each.pads for each in visits])[number]
    of_track = np.outer(pads_db, pads_db) * is_same_visit
    if is_other_form:
        octaves = np.log2(_THIRDS_PER_M[third] * np.array([each.speed_mps for each in visits])[number])
        reach = np.interp(octaves, np.log2([25, 70]), [0.3, 1])
        alike = np.outer(reach, reach) * np.exp(-np.abs(octaves[:, None] - octaves) / _PLACE_OCTAVES)
        of_track += alike * (_PLACE_DB**2 + _PASS_DB**2 * is_same_visit)
    known = np.ix_(is_known, is_known)
    rest = (400 * (third[:, None] == third) + _RUN_DB**2 * is_same_visit + np.diag(noise_db**2))[known]
    levels_db = levels_db[is_known]
    covariance = rest + of_track[known]
    weights, pad_weights = np.linalg.solve(covariance, np.array([levels_db, (pads_db * is_own)[is_known]]).T).T
    if levels_db @ weights > _WORST_MISFIT * (len(levels_db) - len(np.unique(third[is_known]))):
        return None  # the rail itself has changed
    if not is_other_form:
        gain = levels_db @ np.linalg.solve(rest, levels_db) - levels_db @ weights
        if (gain + np.linalg.slogdet(rest)[1] - np.linalg.slogdet(covariance)[1]) / 2 < _LEAST_EVIDENCE:
            return None
    own_pads_db = (pads_db * is_own)[is_known]
    visit.curves[0] -= pads_db[is_own] * (own_pads_db @ weights)
    visit.pads = max(_LEAST_PADS, visit.pads * math.sqrt(max(0.0, 1 - own_pads_db @ pad_weights)))
    return np.asarray(of_track[np.ix_(is_own, is_known)] @ weights)


def _corrected(roughness: Roughness, error_db: Array) -> Roughness:
    power = _IN_BAND * np.nan_to_num(10 ** (roughness.third_octaves_db / 10))
    gain = np.sqrt((power @ 10 ** (-error_db / 10) + 1e-30) / (power.sum(axis=1) + 1e-30)).astype(np.float32)
    return replace(
        roughness,
        rms_um=roughness.rms_um * gain,
        depth_um=roughness.depth_um * gain,
        bounds_um=roughness.bounds_um * gain,
        third_octaves_db=(roughness.third_octaves_db - error_db).astype(np.float32),
    )


def _unknown(roughness: Roughness) -> Roughness:
    return replace(
        roughness,
        rms_um=roughness.rms_um * np.nan,
        depth_um=roughness.depth_um * np.nan,
        third_octaves_db=roughness.third_octaves_db * np.nan,
        doubts=(*roughness.doubts, quality.UNKNOWN_TRACK),
    )
