"""A flexible wheelset: a beam that carries two wheels, two outboard axle boxes and a gear wheel.

Each box feels both rails. The gear wheel is off centre, so the two sides are not quite alike.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from railedge.firmware_bridge.blocks import Array

_NODES_M = np.array([-1.0, -0.875, -0.75, -0.55, -0.35, -0.12, 0.12, 0.35, 0.55, 0.75, 0.875, 1.0])
_BOX_NODES = [0, 11]
_WHEEL_NODES = [2, 9]
_GEAR_NODE = 7
_STEEL_PA = 210e9
_STEEL_KG_PER_M3 = 7850.0
_JOURNAL_SHARE = 0.8  # of the axle's diameter, outside the wheels
_SUSPENSION_N_PER_M = 1.2e6
_SUSPENSION_DAMPING = 0.2
_HIGHEST_HZ = 2000.0


@dataclass(frozen=True)
class Modes:
    """Each has a modal mass of 1 kg. Shapes are side × mode, with the left side first."""

    angular_frequency: Array
    damping: Array
    at_wheels: Array
    at_boxes: Array
    at_gear: Array


@dataclass(frozen=True)
class Wheelset:
    axle_diameter_m: float
    wheel_kg: float
    wheel_inertia_kg_m2: float  # against tilting
    box_kg: float
    gear_kg: float
    damping: float
    wheelbase_m: float  # to the bogie's other wheelset

    @classmethod
    def random(cls, seed: int) -> "Wheelset":
        uniform = np.random.default_rng([seed, 7]).uniform
        return cls(
            axle_diameter_m=uniform(0.15, 0.19),
            wheel_kg=uniform(280, 420),
            wheel_inertia_kg_m2=uniform(5, 18),
            box_kg=uniform(40, 110),
            gear_kg=uniform(0, 150),
            damping=uniform(0.015, 0.04),
            wheelbase_m=uniform(2.0, 2.6),
        )

    def modes(self) -> Modes:
        squares, shapes = linalg.eigh(*self._stiffness_and_mass())
        kept = squares < (2 * np.pi * _HIGHEST_HZ) ** 2
        heights = shapes[::2, kept]
        damping = np.full(kept.sum(), self.damping)
        damping[:2] = _SUSPENSION_DAMPING  # bounce and roll
        return Modes(np.sqrt(squares[kept]), damping, heights[_WHEEL_NODES], heights[_BOX_NODES], heights[_GEAR_NODE])

    def _stiffness_and_mass(self) -> tuple[Array, Array]:
        """Each node has a height and a slope."""
        stiffness = np.zeros((2 * len(_NODES_M),) * 2)
        mass = np.zeros(2 * len(_NODES_M))
        for node, length_m in enumerate(np.diff(_NODES_M)):
            is_journal = not _WHEEL_NODES[0] <= node < _WHEEL_NODES[1]
            diameter_m = self.axle_diameter_m * (_JOURNAL_SHARE if is_journal else 1)
            own = slice(2 * node, 2 * node + 4)
            stiffness[own, own] += _beam_stiffness(length_m, diameter_m)
            half_kg = _STEEL_KG_PER_M3 * np.pi / 8 * diameter_m**2 * length_m
            mass[own] += half_kg * np.tile([1, diameter_m**2 / 16], 2)
        for node in _WHEEL_NODES:
            mass[2 * node] += self.wheel_kg
            mass[2 * node + 1] += self.wheel_inertia_kg_m2
        for node in _BOX_NODES:
            mass[2 * node] += self.box_kg
            stiffness[2 * node, 2 * node] += _SUSPENSION_N_PER_M
        mass[2 * _GEAR_NODE] += self.gear_kg
        return stiffness, np.diag(mass)


def _beam_stiffness(length_m: float, diameter_m: float) -> Array:
    """Of a round Timoshenko beam, from the flexibility of its free end when the other is clamped."""
    bending = _STEEL_PA * np.pi / 64 * diameter_m**4
    shear = 0.9 * _STEEL_PA / 2.6 * np.pi / 4 * diameter_m**2
    coupling = length_m**2 / (2 * bending)
    flexibility = np.array([[length_m**3 / (3 * bending) + length_m / shear, coupling], [coupling, length_m / bending]])
    deformation = np.array([[-1, -length_m, 1, 0], [0, -1, 0, 1]])
    return np.asarray(deformation.T @ np.linalg.inv(flexibility) @ deformation)
