"""A wheel tachometer's counts as signed distance toward the car's front."""

import numpy as np

from railedge.edge.position.interpolation import MAX_SPEED_MPS, StepInterpolator
from railedge.edge.position.samples import Samples
from railedge.firmware_bridge.blocks import Array

_LONGEST_GLITCH = 8  # samples; a count that stays wrong for longer is a counter that was reset


class Odometer:
    def __init__(self, rate_hz: float, m_per_count: float, counter_bits: int) -> None:
        self._rate_hz, self._m_per_count, self._modulus = rate_hz, m_per_count, 2.0**counter_bits
        self._most_per_sample = MAX_SPEED_MPS / m_per_count / rate_hz
        self._last: tuple[float, float] | None = None  # index and unwrapped count
        self._glitches = 0
        self._interpolator = StepInterpolator(rate_hz, self._most_per_sample * rate_hz)

    def push(self, samples: Samples) -> list[Samples | None]:
        """None marks a break, across which the distance is unknown."""
        parts: list[Samples | None] = []
        while len(samples):
            index, counts = self._last or (samples.index[0], samples.reported[0])
            unwrapped = counts + np.cumsum(self._wrapped(np.diff(samples.reported, prepend=counts)))
            reach = np.diff(samples.index, prepend=index) * self._most_per_sample + 2
            # Over a long gap, the counter may have gone right round.
            wrong = (np.abs(np.diff(unwrapped, prepend=counts)) > reach) | (reach > self._modulus / 2)
            good = int(wrong.argmax()) if wrong.any() else len(samples)
            if good:
                samples.reported[:good] = unwrapped[:good]
                self._last, self._glitches = (samples.index[good - 1], unwrapped[good - 1]), 0
                parts.append(self._in_metres(self._interpolator.push(samples[:good])))
            else:
                self._glitches += 1
                if self._glitches > _LONGEST_GLITCH:
                    parts += [*self.finish(), None]
            samples = samples[max(good, 1) :]
        return parts

    def finish(self) -> list[Samples]:
        self._last = None
        return [self._in_metres(part) for part in self._interpolator.finish()]

    def _wrapped(self, steps: Array) -> Array:
        return np.asarray((steps + self._modulus / 2) % self._modulus - self._modulus / 2)

    def _in_metres(self, samples: Samples) -> Samples:
        samples.odometer_m[:] *= self._m_per_count
        return samples
