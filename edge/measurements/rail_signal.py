"""A pass without its joints and welds, as spectral lines that a response can turn into roughness.

Cutting a signal leaks the power of its strong waves into its weak ones. In acceleration the long waves are weak,
and in displacement the short ones are. So impacts are cut from the velocity, which lies between the two.
"""

from functools import lru_cache

import numpy as np
from scipy import fft

from railedge.edge.measurements.medians import median, moving_median
from railedge.edge.measurements.spectrum import end_taper
from railedge.firmware_bridge.blocks import Array

_TAPER_M = 1.0
_LOWEST_PER_M = 0.6
_BLOCK_M = 0.2
_CONTEXT_BLOCKS = 21  # whatever lasts over half of these 4 m is corrugation, and stays
_IMPACT_RATIO = 10.0
_RINGING_RATIO = 2.5
_BURST_RATIO = 9.0


def rail_lines(signal: Array, spacing_m: float, mask: Array | None) -> tuple[Array, float]:
    """The lines of the acceleration along the last axis, and the share of its power that the mask kept."""
    points = signal.shape[-1]
    window = end_taper(points, min(0.1, _TAPER_M / spacing_m / points))
    lines = fft.rfft(signal * window)
    if mask is None:
        return lines, _mean_square(window)
    integrator, differentiator = _integrator_and_differentiator(points, spacing_m)
    return fft.rfft(fft.irfft(lines * integrator, points) * mask) * differentiator, _mean_square(window * mask)


@lru_cache(maxsize=4)
def _integrator_and_differentiator(points: int, spacing_m: float) -> tuple[Array, Array]:
    wavenumbers = fft.rfftfreq(points, spacing_m)
    integrator = np.minimum(wavenumbers / _LOWEST_PER_M, 1) ** 4 / np.maximum(wavenumbers, _LOWEST_PER_M)
    return (integrator * -1j).astype(np.complex64), (wavenumbers * 1j).astype(np.complex64)


def _mean_square(values: Array) -> float:
    return float(values @ values) / len(values)


def sustained_bursts(signal: Array, spacing_m: float) -> Array | None:
    """Where the signal stays far above the rest of its pass for 2 m or more. A box plot would cut such a patch."""
    size, energy = _block_energy(signal, spacing_m)
    threshold = _BURST_RATIO * median(energy)
    if (energy > threshold).sum() <= _CONTEXT_BLOCKS // 2:
        return None
    is_burst = moving_median(energy, _CONTEXT_BLOCKS) > threshold
    return np.asarray(is_burst[np.minimum(np.arange(len(signal)) // size, len(energy) - 1)])


def _block_energy(signal: Array, spacing_m: float) -> tuple[int, Array]:
    size = max(2, min(round(_BLOCK_M / spacing_m), len(signal) // 4))
    blocks = signal[: len(signal) // size * size].reshape(-1, size)
    return size, np.einsum("ij,ij->i", blocks, blocks)


def impact_mask(signal: Array, spacing_m: float) -> Array | None:
    """0 over each impact and its ringing, and 1 elsewhere. None where there is no impact."""
    slope = np.zeros_like(signal)  # a small weld shows only in short waves
    np.subtract(signal[1:], signal[:-1], out=slope[1:])
    (size, level), (_, steep) = _block_energy(signal, spacing_m), _block_energy(slope, spacing_m)
    views = [(energy, median(energy) + 1e-30) for energy in (level, steep)]
    if all(energy.max() < _IMPACT_RATIO * usual for energy, usual in views):
        return None
    ratio = np.maximum(*(energy / np.maximum(moving_median(energy, _CONTEXT_BLOCKS), usual) for energy, usual in views))
    if ratio.max() < _IMPACT_RATIO:
        return None
    ringing = ratio >= _RINGING_RATIO
    runs = np.cumsum(~ringing)  # the same number all along each run of ringing
    struck = ringing & (np.bincount(runs, ratio >= _IMPACT_RATIO)[runs] > 0)
    clear = np.convolve(struck, np.ones(5))[2:-2] == 0
    edged = np.concatenate((clear[:1], clear, clear[-1:]))
    smoothed = np.convolve(edged, [0.25, 0.5, 0.25], "valid")
    ramps = np.interp(np.arange(len(signal)) / size - 0.5, np.arange(len(clear)), smoothed)
    return np.asarray(np.square(np.sin(ramps.astype(np.float32) * np.float32(np.pi / 2))))
