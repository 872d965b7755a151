"""What the contact between wheel and rail makes of large corrugation: harmonics, and at last a loss of contact."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from railedge.edge.measurements.medians import median
from railedge.edge.measurements.spectrum import KNOTS_PER_DECADE
from railedge.firmware_bridge.blocks import Array

# The RMS of the contact force, over the wheel's load.
_BENDING = 0.1  # Hertz's spring is no longer straight
_LIFT_OFF = 0.28
_HARMONIC_BINS = [round(KNOTS_PER_DECADE * np.log10(multiple)) for multiple in range(2, 7)]
_HARMONIC_SHARE = 0.5
_HARMONIC_OVER_FLOOR = 2.0
_RATTLE, _FEWEST_BINS = 1.4, 10  # over the mean of both rails
_SKIRT_BINS = 3


@dataclass(frozen=True)
class Contact:
    """Arrays are by bin."""

    rail_um2: Array
    wheel_um2: Array
    n2_per_um2: Array
    load_kn: float

    @cached_property
    def _force_n2(self) -> Array:
        return np.asarray(np.fmax((self.rail_um2 + self.wheel_um2) * self.n2_per_um2, 0))

    @cached_property
    def _swing(self) -> float:
        return float(np.sqrt(self._force_n2.sum())) / (1000 * self.load_kn)

    @property
    def strongest_bin(self) -> int:
        return int(self._force_n2.argmax())

    @property
    def is_wheels_doing(self) -> bool:
        return bool(self.wheel_um2[self.strongest_bin] > self.rail_um2[self.strongest_bin])

    def harmonics_um2(self) -> Array:
        """The most that the rail's harmonics can add. The wheel's repeat with its turns, and went out with it."""
        harmonics = np.zeros(len(self._force_n2))
        if self._swing < _BENDING:
            return harmonics
        spread = np.convolve(np.fmax(self.rail_um2 * self.n2_per_um2, 0), [0.5, 1, 0.5], "same")
        for multiple, bins in enumerate(_HARMONIC_BINS, 2):
            harmonics[bins:] += spread[:-bins] * _HARMONIC_SHARE * min(self._swing, 0.5) ** multiple
        return np.asarray(harmonics / self.n2_per_um2)

    def is_lost(self, over_floor: Array, over_both_rails: Array) -> bool:
        """The force is only estimated, so the spectrum must show harmonics too, or a rattle on this side alone."""
        if self._swing < _LIFT_OFF:
            return False
        centres = (self.strongest_bin + bins for bins in _HARMONIC_BINS[:2])
        if any(over_floor[centre - 1 : centre + 2].sum() > 3 * _HARMONIC_OVER_FLOOR for centre in centres):
            return True
        shorter = over_both_rails[self.strongest_bin + _HARMONIC_BINS[0] - _SKIRT_BINS :]
        shorter = shorter[np.isfinite(shorter)]
        return len(shorter) >= _FEWEST_BINS and bool(median(shorter) > _RATTLE)
