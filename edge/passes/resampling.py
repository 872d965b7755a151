"""From samples that are evenly spaced in time to points that are evenly spaced along the rail."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from railedge.firmware_bridge.blocks import Array

_KNOTS = 64
_PADDING = 64
_SAMPLES_PER_WAVE = 8  # linear interpolation then leaves images 34 dB down


@dataclass(frozen=True)
class Motion:
    """A cubic through the positions. Rounding in the chainage would otherwise read as roughness."""

    sample: Array
    position_m: Array
    worst_misfit_m: float

    @classmethod
    def through(cls, position_m: Array) -> "Motion":
        count = len(position_m)
        chosen = np.linspace(0, count - 1, min(count, 4 * _KNOTS)).round().astype(int)
        relative_m = position_m[chosen] - position_m[0]
        powers = np.vander(chosen / count, 4)
        cubic = np.linalg.solve(powers.T @ powers, powers.T @ relative_m)
        sample = np.linspace(-2, count + 1, _KNOTS)
        fitted_m = np.vander(sample / count, 4) @ cubic + position_m[0]
        return cls(sample, fitted_m, float(np.abs(powers @ cubic - relative_m).max()))

    @property
    def steps_m(self) -> Array:
        """The signed distance from one sample to the next, along the pass."""
        return np.asarray(np.diff(self.position_m) / (self.sample[1] - self.sample[0]))


def resample(accel: Array, motion: Motion, start_m: float, spacing_m: float, points: int) -> Array:
    """Channel × sample to channel × point, in order of chainage, without the steady offset.

    The signal is cut at the shortest wave that the points can hold and is oversampled through its
    spectrum, because plain interpolation takes 30% from a wave that is three samples long.
    """
    step_m = float(motion.steps_m.mean())
    order = slice(None, None, 1 if step_m > 0 else -1)
    at = np.interp(start_m + (np.arange(points) + 0.5) * spacing_m, motion.position_m[order], motion.sample[order])
    length = fft.next_fast_len(accel.shape[1] + 2 * _PADDING, real=True)
    centred = accel - accel.mean(axis=1, keepdims=True)
    spectrum = fft.rfft(np.pad(centred, ((0, 0), (_PADDING, length - accel.shape[1] - _PADDING)), "reflect"))
    highest = min(0.5, abs(step_m) / (2 * spacing_m))  # cycles per sample
    kept = int(highest * length)
    fine_length = fft.next_fast_len(_SAMPLES_PER_WAVE * kept, real=True)
    droop = np.sinc(np.arange(kept, dtype=np.float32) / fine_length) ** 2
    fine = fft.irfft(spectrum[:, :kept] * (fine_length / length / droop), fine_length)
    at = (at + _PADDING) * (fine_length / length)
    below = at.astype(int)
    share = (at - below).astype(np.float32)
    return np.asarray((fine[:, below] * (1 - share) + fine[:, below + 1] * share).astype(np.float32))
