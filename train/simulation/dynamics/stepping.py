"""The equations of motion of two wheelsets on two rails, compiled by Numba.

Each rail is a Timoshenko beam, bent into a ring of 32 sleepers so that its cost does not grow with the line. As the
bogie goes round, the sleeper opposite it takes the values of the next one ahead. Dampers near that place absorb
the waves that an endless rail would carry away. Heights are positive upward.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from railedge.firmware_bridge.blocks import Array
from railedge.train.simulation.dynamics.supports import SLEEPER_SPACING_M, Support
from railedge.train.simulation.dynamics.wheelset import Modes

LEAST_RATE_HZ = 36_000
RING_SLEEPERS = 32
RAIL_BENDING_NM2 = 6.4e6
RAIL_SHEAR_N = 2.4e8
RAIL_KG_PER_M = 60.0
RAIL_GYRATION_M2 = 0.004
CREEP_S = 1 / (2 * np.pi * 70)

_RING_M = RING_SLEEPERS * SLEEPER_SPACING_M
_WAVES = 64
_RAIL_DAMPING = 0.005
_ABSORBER_NS_PER_M3 = 2400.0
_ABSORBS_BEYOND_M = 4.5
_CONTACT_DAMPING_S = 1e-5
_PAD, _PAD_DAMPING, _CREEP, _SLEEPER, _BED, _BED_DAMPING, _SLAB = range(len(Support._fields))


class Ring(NamedTuple):
    """A rail's modes: the cosine of each wave, and then its sine."""

    mass_kg: Array
    stiffness_n_per_m: Array
    damping_ns_per_m: Array
    at_sleepers: Array  # sleeper × mode


def make_ring() -> Ring:
    wavenumber = np.tile(2 * np.pi * np.arange(_WAVES) / _RING_M, 2)
    length_m = np.where(wavenumber > 0, _RING_M / 2, _RING_M)
    bent_share = 1 / (1 + RAIL_BENDING_NM2 / RAIL_SHEAR_N * wavenumber**2)  # the rest is shear
    mass_kg = RAIL_KG_PER_M * length_m * (1 + RAIL_GYRATION_M2 * (wavenumber * bent_share) ** 2)
    stiffness = RAIL_BENDING_NM2 * wavenumber**4 * bent_share * length_m
    phases = np.outer(np.arange(RING_SLEEPERS) * SLEEPER_SPACING_M, wavenumber[:_WAVES])
    at_sleepers = np.hstack([np.cos(phases), np.sin(phases)], dtype=np.float32)
    return Ring(mass_kg, stiffness, 2 * _RAIL_DAMPING * np.sqrt(stiffness * mass_kg), at_sleepers)


class Rails(NamedTuple):
    """The state of both. The first three are rail × mode, and the others rail × sleeper."""

    height: Array
    speed: Array
    rounded_height: Array  # in float32, which halves the time of the largest sums
    at_sleepers_m: Array
    sleeper_m: Array
    sleeper_mps: Array
    crept_m: Array


def rails_at_rest() -> Rails:
    by_mode = np.zeros((2, 2 * _WAVES))
    return Rails(by_mode, by_mode.copy(), by_mode.astype(np.float32), *np.zeros((4, 2, RING_SLEEPERS)))


class Bogie(NamedTuple):
    angular_frequency: Array
    damping: Array
    at_wheels: Array
    at_boxes: Array
    at_gear: Array
    axles_m: Array  # from the chainage that is given
    hertz_n_per_m1_5: float

    @classmethod
    def of(cls, modes: Modes, axles_m: Array, hertz_n_per_m1_5: float) -> "Bogie":
        return cls(**vars(modes), axles_m=axles_m, hertz_n_per_m1_5=hertz_n_per_m1_5)


_compiled = njit(cache=True, fastmath=True, error_model="numpy")


@_compiled
def _shapes_at(chainage_m: float, shapes: Array) -> None:
    turn = np.exp(2j * np.pi * chainage_m / _RING_M)
    phasor = 1 + 0j
    for wave in range(_WAVES):
        shapes[wave] = phasor.real
        shapes[_WAVES + wave] = phasor.imag
        phasor *= turn


@_compiled
def _step_rails(ring: Ring, rails: Rails, force: Array, supports: Array, centre_m: float, step_s: float) -> None:
    """`force` has the wheels' forces, by rail and mode. Row 0 of `supports` is the sleeper at chainage 0."""
    height, speed, rounded_height, was_m, sleeper_m, sleeper_mps, crept_m = rails
    at_sleepers = ring.at_sleepers
    first = int(np.ceil(centre_m / SLEEPER_SPACING_M - RING_SLEEPERS / 2))
    for rail in range(2):
        for sleeper in range(first, first + RING_SLEEPERS):
            own = sleeper % RING_SLEEPERS
            rail_m = np.float32(0)
            for mode in range(2 * _WAVES):
                rail_m += at_sleepers[own, mode] * rounded_height[rail, mode]
            rail_mps = (rail_m - was_m[rail, own]) / step_s
            was_m[rail, own] = rail_m
            stretch_m = rail_m - sleeper_m[rail, own]
            crept_m[rail, own] += (stretch_m - crept_m[rail, own]) * step_s / CREEP_S
            pull_n = supports[sleeper, _PAD] * (
                stretch_m + supports[sleeper, _CREEP] * (stretch_m - crept_m[rail, own])
            )
            pull_n += supports[sleeper, _PAD_DAMPING] * (rail_mps - sleeper_mps[rail, own])
            beyond_m = max(abs(sleeper * SLEEPER_SPACING_M - centre_m) - _ABSORBS_BEYOND_M, 0.0)
            held_n = np.float32(pull_n + _ABSORBER_NS_PER_M3 * beyond_m**2 * rail_mps)
            for mode in range(2 * _WAVES):
                force[rail, mode] -= held_n * at_sleepers[own, mode]
            beside_m = sleeper_m[rail, own - 1] + sleeper_m[rail, (own + 1) % RING_SLEEPERS]
            lift_n = pull_n + supports[sleeper, _SLAB] * (beside_m - 2 * sleeper_m[rail, own])
            lift_n -= supports[sleeper, _BED] * sleeper_m[rail, own]
            lift_n -= supports[sleeper, _BED_DAMPING] * sleeper_mps[rail, own]
            sleeper_mps[rail, own] += lift_n / supports[sleeper, _SLEEPER] * step_s
        for own in range(RING_SLEEPERS):
            sleeper_m[rail, own] += sleeper_mps[rail, own] * step_s
        for mode in range(2 * _WAVES):
            restoring_n = ring.stiffness_n_per_m[mode] * height[rail, mode]
            restoring_n += ring.damping_ns_per_m[mode] * speed[rail, mode]
            speed[rail, mode] += (force[rail, mode] - restoring_n) / ring.mass_kg[mode] * step_s
            height[rail, mode] += speed[rail, mode] * step_s
            rounded_height[rail, mode] = height[rail, mode]
            force[rail, mode] = 0.0


@_compiled
def roll(
    ring: Ring,
    rails: Rails,
    bogie: Bogie,
    supports: Array,
    chainage_m: Array,
    roughness_m: Array,
    load_n: Array,
    gear_n: Array,
    step_s: float,
) -> tuple[Array, Array]:
    """Gives the acceleration of the boxes and the contact forces. They and the roughness are step × axle × side."""
    accel = np.zeros(roughness_m.shape, np.float32)
    contact_n = np.zeros(roughness_m.shape, np.float32)
    axles, modes = len(bogie.axles_m), len(bogie.damping)
    height = np.zeros((axles, modes))
    speed = np.zeros((axles, modes))
    squeezed_m = np.zeros((axles, 2))
    on_wheelset = np.zeros(modes)
    on_rails = np.zeros((2, 2 * _WAVES), np.float32)
    shapes = np.zeros(2 * _WAVES)
    centre_m = bogie.axles_m.mean()
    for step in range(len(chainage_m)):
        for axle in range(axles):
            _shapes_at(chainage_m[step] + bogie.axles_m[axle], shapes)
            for mode in range(modes):
                frequency = bogie.angular_frequency[mode]
                restoring = frequency * (frequency * height[axle, mode] + 2 * bogie.damping[mode] * speed[axle, mode])
                on_wheelset[mode] = gear_n[step] * bogie.at_gear[mode] - restoring
            for side in range(2):
                squeeze_m = float(roughness_m[step, axle, side])
                for mode in range(2 * _WAVES):
                    squeeze_m += shapes[mode] * rails.height[side, mode]
                for mode in range(modes):
                    squeeze_m -= bogie.at_wheels[side, mode] * height[axle, mode]
                damped_m = max(squeeze_m + _CONTACT_DAMPING_S * (squeeze_m - squeezed_m[axle, side]) / step_s, 0.0)
                squeezed_m[axle, side] = squeeze_m
                force_n = bogie.hertz_n_per_m1_5 * damped_m * np.sqrt(damped_m)
                contact_n[step, axle, side] = force_n
                for mode in range(modes):
                    on_wheelset[mode] += (force_n - load_n[step]) * bogie.at_wheels[side, mode]
                for mode in range(2 * _WAVES):
                    on_rails[side, mode] -= force_n * shapes[mode]
            for mode in range(modes):
                accel[step, axle, 0] += bogie.at_boxes[0, mode] * on_wheelset[mode]
                accel[step, axle, 1] += bogie.at_boxes[1, mode] * on_wheelset[mode]
                speed[axle, mode] += on_wheelset[mode] * step_s
                height[axle, mode] += speed[axle, mode] * step_s
        _step_rails(ring, rails, on_rails, supports, chainage_m[step] + centre_m, step_s)
    return accel, contact_n


def receptance(supports: Array, chainage_m: float) -> tuple[Array, Array]:
    """Frequencies, and how far an unloaded rail moves at each, in m/N. It comes from a blow with a hammer."""
    ring = make_ring()
    rails = rails_at_rest()
    shapes = np.zeros(2 * _WAVES)
    _shapes_at(chainage_m, shapes)
    force = np.array([shapes, shapes], np.float32) * LEAST_RATE_HZ
    heights_m = np.zeros(LEAST_RATE_HZ)
    for step in range(LEAST_RATE_HZ):
        heights_m[step] = shapes @ rails.height[0]
        _step_rails(ring, rails, force, supports, chainage_m, 1 / LEAST_RATE_HZ)
    return np.fft.rfftfreq(LEAST_RATE_HZ, 1 / LEAST_RATE_HZ), np.fft.rfft(heights_m) / LEAST_RATE_HZ
