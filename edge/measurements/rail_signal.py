"""A pass without its joints and welds, as spectral lines that a response can turn into roughness.

Cutting a signal spreads the power of its strong waves over its weak ones. In acceleration the long
waves are the weak ones and in displacement the short, so impacts are cut from the velocity.
"""

import numpy as np
from scipy import fft, ndimage

from railedge.edge.measurements.spectrum import end_taper
from railedge.firmware_bridge.blocks import Array

_TAPER_M = 1.0
_LOWEST_PER_M = 0.6
_BLOCK_M = 0.2
_CONTEXT_BLOCKS = 21  # whatever lasts over half of these 4 m is corrugation, and stays
_IMPACT_RATIO = 12.0
_RINGING_RATIO = 2.5
_BURST_RATIO = 9.0


def rail_lines(signal: Array, spacing_m: float, *, with_impacts: bool = False) -> tuple[Array, float]:
    """The lines of the acceleration along the last axis, and the share of its power that was kept."""
    points = signal.shape[-1]
    window = end_taper(points, min(0.1, _TAPER_M / spacing_m / points))
    lines = fft.rfft(signal * window)
    if with_impacts or (mask := _impact_mask(signal, spacing_m)) is None:
        return lines, float(np.square(window).mean())
    wavenumbers = fft.rfftfreq(points, spacing_m).astype(np.float32)
    integrator = np.minimum(wavenumbers / _LOWEST_PER_M, 1) ** 4 / np.maximum(wavenumbers, _LOWEST_PER_M)
    velocity = fft.irfft(lines * integrator * -1j, points)
    return fft.rfft(velocity * mask) * wavenumbers * 1j, float(np.square(window * mask).mean())


def sustained_bursts(signal: Array, spacing_m: float) -> Array | None:
    """Where the signal stays far above the rest of its pass for 2 m or more. A box plot would cut such a patch."""
    size, energy = _block_energy(signal, spacing_m)
    bar = _BURST_RATIO * np.median(energy)
    if (energy > bar).sum() <= _CONTEXT_BLOCKS // 2:
        return None
    is_burst = ndimage.median_filter(energy, _CONTEXT_BLOCKS, mode="reflect") > bar
    return np.asarray(is_burst[np.minimum(np.arange(len(signal)) // size, len(energy) - 1)])


def _block_energy(signal: Array, spacing_m: float) -> tuple[int, Array]:
    size = max(2, min(round(_BLOCK_M / spacing_m), len(signal) // 4))
    return size, np.square(signal[: len(signal) // size * size]).reshape(-1, size).sum(axis=1)


def _impact_mask(signal: Array, spacing_m: float) -> Array | None:
    """0 over each impact and its ringing, and 1 elsewhere. None where there is no impact."""
    ratios = []
    for view in (signal, np.diff(signal, prepend=signal[:1])):  # a small weld shows only in short waves
        size, energy = _block_energy(view, spacing_m)
        usual = np.maximum(ndimage.median_filter(energy, _CONTEXT_BLOCKS, mode="reflect"), np.median(energy))
        ratios.append(energy / (usual + 1e-30))
    ratio, count = np.maximum(*ratios), len(energy)
    if ratio.max() < _IMPACT_RATIO:
        return None
    struck = ndimage.binary_propagation(ratio >= _IMPACT_RATIO, mask=ratio >= _RINGING_RATIO)
    clear = 1.0 - ndimage.binary_dilation(struck, iterations=2)
    ramps = np.interp(
        np.arange(len(signal)) / size - 0.5,
        np.arange(count),
        np.convolve(np.pad(clear, 1, "edge"), [0.25, 0.5, 0.25], "valid"),
    )
    return np.asarray(np.square(np.sin(np.pi / 2 * ramps)).astype(np.float32))
