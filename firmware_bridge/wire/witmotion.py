"""WitMotion's standard frames: 0x55, a type, four 16-bit words, and the sum of those ten bytes.

One false frame in 256 has a correct 8-bit sum, so a frame is accepted only between two other correct frames.
Damage therefore also costs the frame on each side of it, and a sample waits for the frame after it.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from railedge.firmware_bridge.blocks import Array, SampleBlock, Stream
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.settings import STANDARD_GRAVITY, FeedSettings

FRAME_BYTES = 11
_SYNC, _ACCELERATION, _ANGULAR_RATE = 0x55, 0x51, 0x52
_DEFAULT_RANGE_G = 16.0
_PROOF_FRAMES = 4  # random bytes look like this many frames only once in 2**80


def is_witmotion(head: bytes) -> bool:
    """Whether a file that begins with `head` holds these frames. ASCII text never does, even if its sums fit."""
    is_intact = _intact_frames(np.frombuffer(head, np.uint8))
    span = (_PROOF_FRAMES - 1) * FRAME_BYTES + 1
    if len(is_intact) < span:
        return False
    in_a_row = sliding_window_view(is_intact, span)[:, ::FRAME_BYTES].all(axis=1)
    return bool(in_a_row.any()) and not head.isascii()


class WitMotionDecoder:
    """Each stretch of damage counts as one rejected frame."""

    _tail: bytes
    _is_in_step: bool  # the tail begins where an intact frame ended, or where the input began

    def __init__(self, settings: FeedSettings) -> None:
        self.rejected = 0
        self._axes, self._ms2_per_count = _axes_and_scale(settings)
        self.restart()

    def feed(self, data: bytes) -> list[SampleBlock]:
        text = np.frombuffer(self._tail + data, np.uint8)
        is_intact = _intact_frames(text)
        pairs = np.flatnonzero(is_intact[:-FRAME_BYTES] & is_intact[FRAME_BYTES:])
        blocks = []
        at = 0
        while True:
            if not self._is_in_step:
                found = np.searchsorted(pairs, at)
                if found == len(pairs):
                    at = max(at, len(is_intact) - FRAME_BYTES)
                    break
                at = int(pairs[found]) + FRAME_BYTES
                self._is_in_step = True
            ahead = is_intact[at::FRAME_BYTES]
            is_broken = not ahead.all()
            accepted = max(0, (int(ahead.argmin()) if is_broken else len(ahead)) - 1)
            blocks += self._samples_of(text[at : at + accepted * FRAME_BYTES])
            at += accepted * FRAME_BYTES
            if not is_broken:
                break
            self.rejected += 1
            self._is_in_step, self._after_noise = False, True
        self._tail = text[at:].tobytes()
        return blocks

    def skip(self) -> None:
        self._tail = b""
        self._is_in_step = False
        self._after_noise = True

    def restart(self) -> None:
        self._stream, self._index = Stream(), 0
        self._tail = b""
        self._is_in_step = True
        self._after_noise = False

    def finish(self) -> list[SampleBlock]:
        """The last frame is accepted if nothing follows it, or only the start of another frame."""
        last = self._tail[:FRAME_BYTES]
        rest = self._tail[FRAME_BYTES:]
        self._tail = b""
        if self._is_in_step and len(last) == FRAME_BYTES and rest[:1] in (b"", bytes([_SYNC])):
            return self._samples_of(np.frombuffer(last, np.uint8))
        return []

    def _samples_of(self, text: Array) -> list[SampleBlock]:
        frames = text.reshape(-1, FRAME_BYTES)
        words = frames[frames[:, 1] == _ACCELERATION, 2:8].copy().view("<i2")
        if not len(words):
            return []
        accel = (words[:, self._axes] * self._ms2_per_count).astype(np.float32)
        block = SampleBlock(self._stream, self._index, accel, after_noise=self._after_noise)
        self._index, self._after_noise = block.end_index, False
        return [block]


class WitMotionEncoder:
    """Rounds and clips as the sensor does. An empty frame follows each block, so that its last sample is accepted."""

    def __init__(self, settings: FeedSettings) -> None:
        self._axes, self._ms2_per_count = _axes_and_scale(settings)
        self._filler = _seal(_ANGULAR_RATE, np.zeros((1, 4), "<i2"))
        self._next_index: int | None = None

    def encode(self, block: SampleBlock) -> bytes:
        # The format cannot number a loss, so a stray byte marks the place.
        has_gap = block.after_noise or self._next_index not in (None, block.first_index)
        self._next_index = block.end_index
        words = np.zeros((len(block), 4), "<i2")
        words[:, self._axes] = np.rint(block.accel_ms2 / self._ms2_per_count).clip(-(2**15), 2**15 - 1)
        lead = b"\0" + self._filler if has_gap else b""
        return lead + _seal(_ACCELERATION, words) + self._filler


def bytes_per_sample(settings: FeedSettings) -> tuple[float, float]:
    """The sensor usually sends three frames of other types with each frame of acceleration."""
    return FRAME_BYTES, 4 * FRAME_BYTES


def _axes_and_scale(settings: FeedSettings) -> tuple[list[int], float]:
    try:
        axes = settings.witmotion_axes()
    except ValueError as error:
        raise RailedgeError(f"{error}.") from None
    return axes, (settings.sensor.range_g or _DEFAULT_RANGE_G) * STANDARD_GRAVITY / 2**15


def _intact_frames(text: Array) -> Array:
    """For each offset that has a frame's length after it, whether a frame there passes its checks."""
    count = max(0, len(text) - FRAME_BYTES + 1)
    sums = np.concatenate([np.zeros(1, np.uint8), np.cumsum(text, dtype=np.uint8)])
    has_head = (text[:count] == _SYNC) & (text[1 : count + 1] >> 4 == 5)  # types run from 0x50 to 0x5F
    return np.asarray(has_head & (sums[10 : count + 10] - sums[:count] == text[10:]))


def _seal(frame_type: int, words: Array) -> bytes:
    frames = np.empty((len(words), FRAME_BYTES), np.uint8)
    frames[:, :2], frames[:, 2:10] = (_SYNC, frame_type), words.view(np.uint8)
    frames[:, 10] = frames[:, :10].sum(axis=1, dtype=np.uint8)
    return frames.tobytes()
