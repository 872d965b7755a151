"""How the track under a bogie shapes its response, and the tracks that a calibrated car may meet.

The model is simple: rigid wheels, a contact spring, and a Timoshenko rail on pads, sleepers and a bed. It lacks the
wheelset's own modes, so it cannot replace a measured response. But those modes cancel in the ratio of two tracks'
responses, and only that ratio is used.
"""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import special

from railedge.edge.measurements.spectrum import KNOTS_PER_DECADE
from railedge.firmware_bridge.blocks import Array

KNOTS_HZ = 10.0 * 10 ** (np.arange(84) / KNOTS_PER_DECADE)

_RAIL_BENDING_NM2 = 6.4e6
_RAIL_SHEAR_N = 2.4e8
_RAIL_KG_PER_M = 60.0
_SPACING_M = 0.6
_CONTACT_N_PER_M = 1.2e9
_SUSPENSION_LOSS = 0.04


class Track(NamedTuple):
    """For one wheel, and for one rail at one sleeper. Each may be an array over many tracks."""

    unsprung_kg: Array
    wheelbase_m: Array
    pad_n_per_m: Array
    pad_loss: Array
    sleeper_kg: Array
    bed_n_per_m: Array
    bed_damping: Array  # as a share of the critical


def _form(*usual_and_spread: tuple[float, float]) -> Array:
    return np.asarray(np.log(usual_and_spread).T)


# For each field of Track: its usual value, and the factor by which it commonly differs.
_CAR = ((700, 1.3), (2.3, 1.12))
_BALLAST = _form(*_CAR, (200e6, 1.9), (0.2, 1.4), (140, 1.25), (90e6, 1.6), (0.4, 1.5))
_SLAB = _form(*_CAR, (80e6, 2.2), (0.18, 1.5), (2000, 1.1), (3e9, 1.5), (0.4, 1.1))
_RESILIENT = _form(*_CAR, (14e6, 1.6), (0.18, 1.5), (2000, 1.1), (3e9, 1.5), (0.4, 1.1))
_BOOTED = _form(*_CAR, (150e6, 2.0), (0.2, 1.4), (120, 1.5), (20e6, 1.6), (0.15, 1.6))
_FLOATING = _form(*_CAR, (70e6, 2.2), (0.18, 1.5), (900, 1.6), (8e6, 2.0), (0.1, 1.5))

_FITTED_FORMS = [_BALLAST] * 8 + [_SLAB] * 5 + [_RESILIENT, _BOOTED, _BOOTED]
_FITTED = (KNOTS_HZ > 15) & (KNOTS_HZ < 800)
_MAGNIFIED_DB = (1.0, 3.0, 6.0)  # at 40, 100 and 400 Hz
_FITS_KEPT = 12
_FIT_ROUNDS = 12
_OTHER_FORMS = (_BALLAST, _SLAB, _RESILIENT, _BOOTED, _FLOATING)
_DRAWS_OF_A_FORM = 512
_PAD_FACTORS = 2 ** (np.arange(-6, 9) / 5)
_BED_FACTORS = 2 ** (np.arange(-2, 3) / 3)
_PAD_OCTAVES, _BED_OCTAVES = 0.6, 0.3
_SHARE_UNCHANGED, _SHARE_OTHER_FORM = 0.4, 0.01
_MUCH_DB = 3.0


def rigid_gain(frequency_hz: Array) -> Array:
    """(m/s²)² for each µm², of a wheel that followed the rail exactly, as plain double integration assumes."""
    return np.square(np.square(2 * np.pi * frequency_hz) * 1e-6)


def force_db(logarithms: Array) -> Array:
    """By knot: the contact force in N for each µm of roughness."""
    unsprung_kg = np.exp(logarithms[Track._fields.index("unsprung_kg")])
    return np.asarray(gain_db(logarithms) + 10 * np.log10(rigid_gain(KNOTS_HZ) * unsprung_kg**2))


def gain_db(logarithms: Array, frequency_hz: Array = KNOTS_HZ) -> Array:
    """Takes the logarithms of Track's fields along the last axis. The bogie's other wheel adds its power."""
    track = Track(*np.moveaxis(np.exp(logarithms), -1, 0)[..., None])
    omega = 2 * np.pi * frequency_hz
    pad = track.pad_n_per_m * (1 + 1j * track.pad_loss)
    bed_ns_per_m = 2 * track.bed_damping * np.sqrt(track.bed_n_per_m * track.sleeper_kg)
    bed = track.bed_n_per_m + 1j * omega * bed_ns_per_m - track.sleeper_kg * omega**2
    support = pad * bed / (pad + bed) / _SPACING_M - _RAIL_KG_PER_M * omega**2
    # The rail carries two waves, which decay as exp(−wave × distance).
    middle = support / (2 * _RAIL_SHEAR_N)
    apart = np.sqrt(middle**2 - support / _RAIL_BENDING_NM2)
    waves = np.sqrt([middle + apart, middle - apart])
    sizes = (1 / _RAIL_BENDING_NM2 - waves**2 / _RAIL_SHEAR_N) / (4 * waves * np.array([-apart, apart]))
    across = (sizes * np.exp(-waves * track.wheelbase_m)).sum(axis=0)
    wheel = -1 / (track.unsprung_kg * omega**2 * (1 - 1j * _SUSPENSION_LOSS))
    own = wheel + 1 / _CONTACT_N_PER_M + sizes.sum(axis=0)
    power = np.abs(wheel / (own**2 - across**2)) ** 2 * (np.abs(own) ** 2 + np.abs(across) ** 2)
    return np.asarray(10 * np.log10(power))


@dataclass(frozen=True)
class Candidates:
    """Tracks that a pass may have been on."""

    logarithms: Array  # candidate × field
    change_db: Array  # candidate × knot: its response over that of the calibration's track
    log_prior: Array
    kinds: list[slice]  # of the candidates: unchanged, a little changed, much changed, and of another form


def candidates_for(measured_db: Array) -> Candidates:
    """Takes a calibrated response by knot."""
    fits = _fit(measured_db)
    pads, beds = np.log(list(product(_PAD_FACTORS, _BED_FACTORS))).T
    changed = fits[:, None].repeat(len(pads), axis=1)
    changed[..., Track._fields.index("pad_n_per_m")] += pads
    changed[..., Track._fields.index("pad_loss")] -= pads / 4
    changed[..., Track._fields.index("bed_n_per_m")] += beds
    likeliness = np.exp(-(np.square(pads / _PAD_OCTAVES) + np.square(beds / _BED_OCTAVES)) / (2 * np.log(2) ** 2))
    others = np.concatenate([_draws(form, _DRAWS_OF_A_FORM) for form in _OTHER_FORMS])
    fit_of_other = np.arange(len(others)) % len(fits)
    others[:, : len(_CAR)] = fits[fit_of_other, : len(_CAR)]
    logarithms = np.concatenate([fits[:1], changed.reshape(-1, fits.shape[1]), others])
    fit_of = np.concatenate([[0], np.arange(len(fits)).repeat(len(pads)), fit_of_other])
    shares = (
        [_SHARE_UNCHANGED],
        np.tile(likeliness / likeliness.sum(), len(fits)) * (1 - _SHARE_UNCHANGED - _SHARE_OTHER_FORM) / len(fits),
        np.full(len(others), _SHARE_OTHER_FORM / len(others)),
    )
    change_db = (gain_db(logarithms) - gain_db(fits)[fit_of]).astype(np.float32)
    kind = np.where(np.sqrt(np.square(change_db[:, _FITTED]).mean(axis=1)) < _MUCH_DB, 1, 2)
    kind[0] = 0
    kind[-len(others) :] = 3
    order = kind.argsort(kind="stable")
    kinds = [slice(*ends) for ends in pairwise(np.searchsorted(kind[order], range(5)))]
    return Candidates(logarithms[order], change_db[order], np.log(np.concatenate(shares))[order], kinds)


def _draws(form: Array, count: int) -> Array:
    """Evenly spread, and the same on every machine."""
    usual, spread = form
    shares = (0.5 + np.outer(np.arange(count), np.sqrt([2, 3, 5, 7, 11, 13, 17]))) % 1
    return np.asarray(usual + spread * special.ndtri(shares.clip(0.005, 0.995)))


def _fit(measured_db: Array) -> Array:
    """Several tracks that could have given this response. Each is drawn toward another guess, so that they differ."""
    used = _FITTED & np.isfinite(measured_db)
    knots_hz = KNOTS_HZ[used]
    octaves = np.log2(knots_hz)
    # An axle box magnifies the wheel's motion, the more so at higher frequencies, and adds peaks of its own.
    magnified_db = np.interp(octaves, np.log2([40, 100, 400]), _MAGNIFIED_DB)
    peaks_db = np.interp(octaves, np.log2([30, 70, 200]), [0.4, 1.5, 4.0])
    covariance = np.outer(peaks_db, peaks_db) * np.exp(-np.abs(octaves[:, None] - octaves) / 0.3)
    covariance += np.outer(magnified_db, magnified_db) / 3 + 0.3 * np.eye(len(octaves))
    whitener = np.linalg.inv(np.linalg.cholesky(covariance))
    measured_db = measured_db[used] - magnified_db
    count = len(_FITTED_FORMS)
    guesses = np.array([_draws(form, count)[number] for number, form in enumerate(_FITTED_FORMS)])
    usuals, spreads = np.swapaxes(_FITTED_FORMS, 0, 1)
    nudges = np.vstack([np.zeros(guesses.shape[1]), 0.01 * np.eye(guesses.shape[1])])
    fits = guesses.copy()
    for _ in range(_FIT_ROUNDS):
        misfits = (measured_db - gain_db(fits[:, None] + nudges * spreads[:, None], knots_hz)) @ whitener.T
        slopes = (misfits[:, :1] - misfits[:, 1:]) / 0.01
        normal = slopes @ slopes.swapaxes(1, 2) + 2 * np.eye(fits.shape[1])
        pull = slopes @ misfits[:, 0, :, None] + ((guesses - fits) / spreads)[..., None]
        fits += spreads * np.clip(0.7 * np.linalg.solve(normal, pull)[..., 0], -0.6, 0.6)
    costs = np.square(misfits[:, 0]).sum(axis=1) + np.square((fits - usuals) / spreads).sum(axis=1)
    best = costs.argsort()[:_FITS_KEPT]
    return np.asarray(fits[best[costs[best] < costs.min() + 12]])
