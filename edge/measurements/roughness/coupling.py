"""Telling the two rails apart, though the axle carries each one's vibration to both boxes.

A wheelset is nearly symmetric. The sum of its boxes then answers the sum of the rails, and their difference the
difference. One complex number at each frequency, the ratio T of those two answers, undoes the mixing:

    own rail ~ sum + T · difference        other rail ~ sum − T · difference

T moves a little with the track and the load. Where one rail is much the louder, the pass itself shows T exactly, and
that value is used if it lies near the calibrated one. If it does not, both rails are corrugated in step.
"""

from functools import cached_property

import numpy as np
from pydantic import PositiveFloat, model_validator

from railedge.edge.measurements.spectrum import BIN_CENTRES, KNOTS_PER_DECADE
from railedge.edge.stored import Record
from railedge.firmware_bridge.blocks import Array

_SEPARATED = BIN_CENTRES > 2.0  # longer waves are the track's geometry, which both rails share
_RIGID_KNOTS = 14  # up to 45 Hz
_WIDEST_BOXES_DB = -3.5
_SILENT_BOX = 0.05
_STEEP = 1.5
_NEAR, _FAR = 0.55, 0.95  # between the logarithms of the pass's T and the calibrated one


class Coupling(Record):
    """T, at KNOTS_PER_DECADE from the lowest frequency up."""

    lowest_hz: PositiveFloat
    ratio_db: tuple[float, ...]
    phase_rad: tuple[float, ...]

    @model_validator(mode="after")
    def _check_shapes(self) -> "Coupling":
        if not len(self.ratio_db) == len(self.phase_rad) >= 2:
            raise ValueError("a coupling's curves have the wrong length")
        return self

    @cached_property
    def _curves(self) -> tuple[Array, Array, Array]:
        """The knots, the logarithm of T, and how far that moves within a knot or two."""
        knots = np.log10(self.lowest_hz) + np.arange(len(self.ratio_db)) / KNOTS_PER_DECADE
        logarithm = np.array(self.ratio_db) * np.log(10) / 20 + 1j * np.unwrap(self.phase_rad)
        return knots, logarithm, np.abs(np.gradient(logarithm))

    @property
    def rigid_db(self) -> float:
        """Outboard boxes follow the sum of the rails exactly, and magnify their difference."""
        ratio_db = np.clip(np.median(self.ratio_db[:_RIGID_KNOTS]), _WIDEST_BOXES_DB, 0)
        return float(10 * np.log10((1 + 10 ** (-ratio_db / 10)) / 2))

    def crossing_share(self, speed_mps: float) -> Array:
        """By bin: the power that a rail gives the far box, over that which it gives the near one."""
        knots, logarithm, _ = self._curves
        ratio = np.exp(np.interp(np.log10(BIN_CENTRES * speed_mps), knots, logarithm))
        return np.asarray(np.square(np.abs((ratio - 1) / (ratio + 1))))

    def steepness(self, speed_mps: float) -> Array:
        """By bin: how far the logarithm of T moves within it. That is far only at the wheelset's resonances."""
        knots, _, steepness = self._curves
        return np.asarray(np.interp(np.log10(BIN_CENTRES * speed_mps), knots, steepness))

    def own_power(self, own: Array, opposite: Array, speed_mps: float) -> Array:
        """By bin: what this box would read if both rails were like its own.

        `opposite` has three rows: the other box's power, and the real and imaginary parts of their cross power.
        """
        knots, logarithm, _ = self._curves
        at = np.log10(BIN_CENTRES * speed_mps)
        expected = np.interp(at, knots, logarithm)
        other, in_phase, in_quadrature = opposite
        both = own + other + 1e-30
        of_sum = np.maximum(both + 2 * in_phase, 1e-6 * both)
        of_difference = np.maximum(both - 2 * in_phase, 1e-6 * both)
        coherence = (own - other - 2j * in_quadrature) * (of_sum * of_difference) ** -0.5
        size_off = 0.5 * np.log(of_sum / of_difference) - expected.real
        phase = np.angle(coherence) - expected.imag
        phase_off = (phase + np.pi / 2) % np.pi - np.pi / 2  # half a turn only says that the other rail is the louder
        distance = np.hypot(size_off, phase_off) - _STEEP * self.steepness(speed_mps)
        trust = np.clip((_FAR - distance) / (_FAR - _NEAR), 0, 1)
        # Two rails in step would hardly cancel in one box.
        trust[(np.minimum(own, other) < _SILENT_BOX * both) & (np.cos(expected.imag) > 0)] = 1
        imbalance = np.abs(coherence) * np.cos(phase - trust * phase_off) / np.cosh((1 - trust) * size_off)
        return np.where(_SEPARATED & (at <= knots[-1] + 2 / KNOTS_PER_DECADE), both * (1 + imbalance) / 2, own)
