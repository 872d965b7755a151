"""What is stored of the wheel, the other rail and the track around a pass, so that any response can allow for them."""

from dataclasses import dataclass

import numpy as np

from railedge.edge.measurements.spectrum import BIN_CENTRES
from railedge.firmware_bridge.blocks import Array

_REMOVED, _OTHER, _IN_PHASE, _IN_QUADRATURE, _SURROUNDINGS = _ROWS = range(5)
_WHEEL_GAIN, _PASSES_AROUND, _HAS_UNSURE_TONE, _HAS_WHEEL_LEFT = _SCALARS = range(-4, 0)
_TINY = 1e-30


@dataclass(frozen=True)
class Isolated:
    """Half floats, to keep the log small. Powers are in dB over the pass's own, and NaN where there is none."""

    values: Array

    @classmethod
    def of(
        cls,
        own: Array,
        removed: Array | None = None,
        opposite: tuple[Array, Array] | None = None,
        surroundings: tuple[Array, int] | None = None,
        *,
        wheel_gain: float = 1.0,
        has_unsure_tone: bool = False,
        has_wheel_left: bool = False,
    ) -> "Isolated":
        """By bin: the rail's power, what was taken out as the car's, and the other box's power and cross power."""
        own = own.astype(np.float64) + _TINY
        values = np.full(len(_ROWS) * len(own) + len(_SCALARS), np.nan)
        rows = values[: -len(_SCALARS)].reshape(len(_ROWS), -1)
        rows[_REMOVED] = 10 * np.log10((0 if removed is None else removed) / own + 1e-6)
        if opposite:
            other = opposite[0] + np.float64(_TINY)
            coherence = opposite[1] * (own * other) ** -0.5
            rows[_OTHER : _IN_QUADRATURE + 1] = 10 * np.log10(other / own), coherence.real, coherence.imag
        rows[_SURROUNDINGS], passes = surroundings or (np.nan, 0)
        values[-len(_SCALARS) :] = wheel_gain, passes, has_unsure_tone, has_wheel_left
        return cls(values.astype("<f2"))

    def _row(self, row: int) -> Array:
        return self.values[row * len(BIN_CENTRES) : (row + 1) * len(BIN_CENTRES)].astype(np.float64)

    def removed(self, own: Array) -> Array:
        return np.asarray(own * 10 ** (self._row(_REMOVED) / 10))

    def opposite(self, own: Array) -> Array | None:
        """The other box's power, and the two parts of their cross power. None if that box gave no pass."""
        other_db = self._row(_OTHER)
        if np.isnan(other_db).all():
            return None
        size = 10 ** (other_db / 20)
        return np.asarray(own * size * np.array([size, self._row(_IN_PHASE), self._row(_IN_QUADRATURE)]))

    @property
    def surroundings(self) -> tuple[Array, int]:
        """Their levels by frequency, and how many passes those rest on."""
        return self._row(_SURROUNDINGS), int(self.values[_PASSES_AROUND])

    @property
    def wheel_gain(self) -> float:
        """The RMS of the CHI's acceleration with the wheel, over that without it."""
        return float(self.values[_WHEEL_GAIN])

    @property
    def has_unsure_tone(self) -> bool:
        """A tone was taken out that may have been the rail's."""
        return bool(self.values[_HAS_UNSURE_TONE])

    @property
    def has_wheel_left(self) -> bool:
        """The car has a rough wheel, and too few of its turns were seen here to take it out."""
        return bool(self.values[_HAS_WHEEL_LEFT])
