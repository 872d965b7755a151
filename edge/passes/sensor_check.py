"""The faults of a sensor that show in the raw samples of one pass.

A channel may be flat (one value), stuck (it holds a value for a while), clipped (it reaches the end of its range)
or silent (no sensor is connected, so it shows only the converter's noise and mains hum).
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import fft

from railedge.edge import quality
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.settings import STANDARD_GRAVITY, Channel

# The least that a rolling wheel gives a vertical sensor on its axle box: a tenth of quiet rail on a real line.
_QUIETEST_MS2 = 0.1
_SPEEDS_MPS, _SPEED_SHARES = (0.0, 3.0, 20.0), (0.0, 0.5, 1.0)
_MOUNT_SHARES = {"axle_box": 1.0, "bogie": 0.25, "body": 0.05}
_ACROSS_SHARE = 0.25
# The share of the samples that may be clipped. It is lower on a line, whose weak long waves are easily distorted.
_HARMLESS_ON_LINE, _HARMLESS_AT_SITE = 0.005, 0.01

_NEAR_RANGE = 0.95  # a sensor's filter rounds what its front end has cut
_END_ZONES = np.array([0.01, 0.02, 0.04, 0.08, 0.16])  # of the way from the extreme to the mean
_PILE_RATIO = 2.5  # a sine's own crests reach 1 / (√2 − 1)
_CHANCE_PILE = 9  # samples
_PURE_TONE = 0.997
_SWAY_CYCLES = 2
_SHORTEST_HOLD = 8
_SURELY_HELD_SHARE = 0.1
_LONGEST_CREST_SHARE = 0.03
_FEWEST_LEVELS = 4

_MAINS_HZ, _HARMONICS = (50.0, 60.0), 7
_MAINS_REPEAT_S = 0.1  # whole cycles of both
_UNREPEATED_SHARE = 0.15
_FEWEST_SAMPLES = 128
_SILENT_SHARE = 0.15  # of a pass
_LOUDEST_NOISE_MS2 = 0.5
_UNDER_PEER, _FAR_UNDER = 4.0, 4.0
_WHITE_LAGS, _WHITE_CORRELATION = 4, 0.25


class SensorCheck:
    def __init__(self, channels: Sequence[Channel], rate_hz: float, range_g: float | None = None) -> None:
        self._rate_hz = rate_hz
        self._range_ms2 = range_g and range_g * STANDARD_GRAVITY
        kinds = np.array([f"{each.axis} {each.mount}" for each in channels])
        self._peers = (kinds[:, None] == kinds) & ~np.eye(len(kinds), dtype=bool)
        shares = [_MOUNT_SHARES[each.mount] * (1 if each.axis == "vertical" else _ACROSS_SHARE) for each in channels]
        self._quietest_ms2 = _QUIETEST_MS2 * np.array(shares)

    def faults(self, accel_ms2: Array, speed_mps: float = 0.0) -> list[str | None]:
        """The fault of each channel. Takes channel × sample. A fixed site has no speed, and may be at rest."""
        quietest_ms2 = self._quietest_ms2 * np.interp(speed_mps, _SPEEDS_MPS, _SPEED_SHARES)
        silent = _find_silent(accel_ms2, self._rate_hz, self._peers, quietest_ms2)
        harmless = accel_ms2.shape[1] * (_HARMLESS_ON_LINE if speed_mps else _HARMLESS_AT_SITE)
        return [self._fault(values, is_silent, harmless) for values, is_silent in zip(accel_ms2, silent, strict=True)]

    def _fault(self, values: Array, is_silent: bool, harmless: float) -> str | None:
        if _is_flat(values):
            return quality.DEAD_CHANNEL
        if _is_stuck(values, harmless):
            return quality.STUCK_CHANNEL
        if is_silent:
            return quality.DEAD_CHANNEL
        return quality.CLIPPED if _is_clipped(values, self._range_ms2, harmless) else None


def _is_clipped(values: Array, range_ms2: float | None, harmless: float) -> bool:
    """Vibration has few samples near its extremes, and a clipped signal has many. `harmless` is in samples."""
    low, high = values.min(), values.max()
    threshold = np.inf if range_ms2 is None else _NEAR_RANGE * range_ms2
    if max(high, -low) >= threshold and np.count_nonzero(np.abs(values) >= threshold) > harmless:
        return True
    mean = values.sum() / len(values)
    widest = float(_END_ZONES[-1])
    outer = (values >= high - widest * (high - mean)) | (values <= low + widest * (mean - low))
    if np.count_nonzero(outer) <= harmless:
        return False
    ordered = np.sort(values)
    repeats = len(values) / np.count_nonzero(values[1:] != values[:-1])
    step = _smallest_step(ordered)
    chance = _CHANCE_PILE * repeats
    piled = _piled(ordered - low, mean - low, step, chance) + _piled(high - ordered[::-1], high - mean, step, chance)
    is_flat_topped = np.count_nonzero((values == low) | (values == high)) > max(harmless, chance)
    return piled > harmless and not _is_naturally_piled(values - mean, bool(is_flat_topped))


def _is_flat(values: Array) -> bool:
    """Whether it holds one value, or only flickers between a converter's neighbouring ones."""
    return len(set(values[:16].tolist())) < _FEWEST_LEVELS and len(np.unique(values)) < _FEWEST_LEVELS


def _is_stuck(values: Array, harmless: float) -> bool:
    """A coarse converter repeats itself too, but only where the signal moves by single steps."""
    moves = values[1:] != values[:-1]
    if np.count_nonzero(~(moves[1:] | moves[:-1])) <= harmless / 2:
        return False
    ends = np.append(np.flatnonzero(moves), len(moves))
    lengths, held = np.diff(ends, prepend=-1), values[ends]
    if lengths.max() >= _SURELY_HELD_SHARE * len(values):
        return True
    # Some senders repeat every sample a few times. A short stay at an extreme is clipping, unless it is at zero.
    is_crest = ((held == held.min()) | (held == held.max())) & (held != 0)
    is_crest &= lengths < _LONGEST_CREST_SHARE * len(values)
    is_long = (lengths >= max(_SHORTEST_HOLD, 4 * float(np.median(lengths)))) & ~is_crest
    if lengths[is_long].sum() <= harmless:
        return False
    sizes = np.abs(np.diff(held))
    runs = np.flatnonzero(is_long)[:, None]
    reach = np.arange(1, _SHORTEST_HOLD + 1)
    before, after = (sizes.take(at, mode="wrap").mean(axis=1) for at in (runs - 1 - reach, runs + reach))
    return bool(lengths[is_long][np.minimum(before, after) > 2 * _smallest_step(np.sort(held))].sum() > harmless)


def _smallest_step(ordered: Array) -> float:
    steps = np.diff(ordered)
    return float(steps[steps > 0].min())


def _piled(depths: Array, reach: float, step: float, chance: float) -> int:
    """How many more samples lie at an extreme than in as wide a zone beside it. `depths` rise from 0."""
    widths = np.ceil(_END_ZONES * reach / step) * step
    outer, both = np.searchsorted(depths, np.outer((1, 2), widths) - step / 2)
    inner = both - outer
    return int(np.where(outer > _PILE_RATIO * inner + chance, outer - inner, 0).max())


def _is_naturally_piled(centred: Array, is_flat_topped: bool) -> bool:
    """Two healthy signals also pile up at an extreme: a pure tone, and the slow sway of a car in a curve."""
    power = np.square(np.abs(fft.rfft(centred * np.hanning(len(centred)))))
    peak = int(power.argmax())
    is_tone = power[max(0, int(0.8 * peak) - 2) : int(1.25 * peak) + 3].sum() > _PURE_TONE * power.sum()
    return bool(is_tone or (peak <= _SWAY_CYCLES and not is_flat_topped))


def _find_silent(channels: Array, rate_hz: float, peers: Array, quietest_ms2: Array) -> Array:
    """Whether each channel is silent. `peers` is channel × channel, and true for those that should vibrate alike.

    Without its hum, a silent channel is quieter than its peers or than any rolling wheel. It is also white noise,
    or else it is far quieter. A pass is judged in blocks, which finds a cable that comes out part-way.
    """
    repeat = _MAINS_REPEAT_S * rate_hz
    half = min(round(repeat * np.ceil(_FEWEST_SAMPLES / 2 / repeat)), channels.shape[1] // 2)
    count = channels.shape[1] // (2 * half)
    blocks = channels[:, : count * 2 * half].reshape(len(channels), count, 2 * half)
    # Subtracting half a block from the other cancels the offset and most of the hum, at little cost.
    unrepeated = _power(blocks[..., :half] - blocks[..., half:]) / 2
    centred = blocks - blocks.mean(axis=-1, keepdims=True)
    peer_power = (peers * unrepeated.max(axis=1)).max(axis=1)
    threshold = np.maximum(quietest_ms2**2, np.minimum(_LOUDEST_NOISE_MS2**2, peer_power / _UNDER_PEER**2))
    is_suspect = (unrepeated < 2 * threshold[:, None]) | (unrepeated < _UNREPEATED_SHARE * _power(centred))
    is_silent: Array = is_suspect.sum(axis=1) >= _SILENT_SHARE * count
    if not is_silent.any() or 2 * half < _FEWEST_SAMPLES:
        return np.zeros(len(channels), bool)
    hum = _hum_basis(2 * half, rate_hz)
    rest = centred - centred @ hum @ hum.T
    for channel in np.flatnonzero(is_silent):
        peer_ms2 = max(map(_broadband_ms2, rest[peers[channel]]), default=0.0)
        least_ms2 = max(quietest_ms2[channel], peer_ms2 / _UNDER_PEER)
        levels_ms2 = np.sqrt(_power(rest[channel]))
        quiet = rest[channel][levels_ms2 < min(_LOUDEST_NOISE_MS2, least_ms2)]
        is_far_under = np.mean(levels_ms2 < min(_LOUDEST_NOISE_MS2, least_ms2 / _FAR_UNDER)) >= _SILENT_SHARE
        is_silent[channel] = is_far_under or (len(quiet) >= _SILENT_SHARE * count and _is_white(quiet))
    return is_silent


def _power(blocks: Array) -> Array:
    return np.asarray(np.einsum("...i,...i->...", blocks, blocks) / blocks.shape[-1])


@lru_cache(maxsize=4)
def _hum_basis(samples: int, rate_hz: float) -> Array:
    """The offset and each harmonic, free to drift over the block, since neither clock is exact."""
    from scipy import linalg  # slow to import, and seldom needed

    frequencies_hz = np.outer(_MAINS_HZ, np.arange(_HARMONICS + 1)).ravel()
    phases = np.outer(np.arange(samples) * 2 * np.pi / rate_hz, frequencies_hz[frequencies_hz < rate_hz / 2])
    waves = np.hstack([np.cos(phases), np.sin(phases)])
    return np.asarray(linalg.orth(np.hstack([waves, waves * np.linspace(-1, 1, samples)[:, None]]), rcond=1e-6))


def _broadband_ms2(blocks: Array) -> float:
    """The level of white noise that has the same median spectral line. Corrugation and impacts do not raise it."""
    return float(np.median(np.abs(fft.rfft(blocks))) / np.sqrt(np.log(2) * blocks.shape[-1]))


def _is_white(blocks: Array) -> bool:
    flat = blocks.ravel()
    threshold = _WHITE_CORRELATION * (flat @ flat)
    return all(abs(flat[lag:] @ flat[:-lag]) <= threshold for lag in range(1, _WHITE_LAGS + 1))
