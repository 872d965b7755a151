"""Bytes in the railedge binary format to blocks of samples."""

import math
import struct
from collections import deque

import numpy as np

from railedge.firmware_bridge.blocks import MAX_ACCEL_MS2, MAX_POSITION, Array, SampleBlock, Stream, wrapped
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.settings import FeedSettings, column_key
from railedge.firmware_bridge.wire import frames
from railedge.firmware_bridge.wire.frames import MAX_FRAME_BYTES, Descriptor, Quantity, WireField

MAX_WAITING_NOTES = 1024  # beyond which the oldest go
_KEPT_BYTES = 1 << 20  # of a frame that is too long. A valid CRC shows that it is the sender's mistake, not noise
_LARGEST_INDEX = 2**53  # that a float holds exactly
_MOST_LOST_IN_A_WRAP = 4096  # samples

_ENDS_AT = frames.HEAD.size + frames.SAMPLES_HEAD.size
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class FrameDecoder:
    """Checks each frame, and converts each run of consecutive frames in one go."""

    def __init__(self, settings: FeedSettings) -> None:
        self.rejected = 0
        self._settings = settings
        self._tail = bytearray()
        self._described = self._latest = b""  # the payloads of the latest descriptor, and of the latest samples
        self._samples_head = b""  # how each frame of this stream's samples begins
        self._run: list[bytes] = []
        self._run_index, self._run_is_after_noise = 0, False
        self._blocks: list[SampleBlock] = []
        self._notes: deque[bytes] = deque(maxlen=MAX_WAITING_NOTES)
        self._next_index: int | None = None

    def feed(self, data: bytes) -> list[SampleBlock]:
        *sealed, rest = data.split(b"\0")
        was_too_long = len(self._tail) > MAX_FRAME_BYTES
        if sealed:
            sealed[0] = bytes(self._tail) + sealed[0]
            self._tail = bytearray()
        self._tail += rest[: _KEPT_BYTES - len(self._tail)]
        # An unfinished frame counts as rejected while it is too long, since its end may never come.
        self.rejected += int(len(self._tail) > MAX_FRAME_BYTES) - int(was_too_long)
        for frame in filter(None, sealed):
            payload = frames.unseal(frame) if len(frame) < _KEPT_BYTES else None
            if payload is not None and len(frame) > MAX_FRAME_BYTES:
                raise RailedgeError(
                    f"the feed has a frame of {len(frame):,} bytes, and the limit is {MAX_FRAME_BYTES:,}. "
                    "Have the sender put fewer samples in a frame."
                )
            if payload is None or not self._accept(payload):
                self.rejected += 1
        self._close_run()
        blocks, self._blocks = self._blocks, []
        return blocks

    def skip(self) -> None:
        self._tail.clear()
        if self._described and self._descriptor.counter_bits == 16:  # it may have wrapped around during the gap
            self._begin_stream(None)

    def restart(self) -> None:
        self._tail.clear()
        self._described = self._samples_head = b""

    def finish(self) -> list[SampleBlock]:
        return self.feed(b"\0")

    def _accept(self, payload: bytes) -> bool:
        if payload[: frames.HEAD.size] == self._samples_head:
            return self._take_samples(payload)
        version, frame_type, stream_id = frames.HEAD.unpack_from(payload)
        if version > frames.WIRE_VERSION:
            raise RailedgeError(
                f"the feed is in wire format {version}, and this railedge reads up to "
                f"{frames.WIRE_VERSION}. Upgrade railedge."
            )
        if (version, frame_type) == (frames.WIRE_VERSION, frames.NOTE):
            self._close_run()
            self._notes.append(payload[frames.HEAD.size :])
            return True
        if (version, frame_type) != (frames.WIRE_VERSION, frames.DESCRIPTOR):
            return False
        return payload == self._described or self._describe(stream_id, payload)

    def _describe(self, stream_id: int, payload: bytes) -> bool:
        try:
            descriptor = Descriptor.unpack(payload[frames.HEAD.size :])
        except (ValueError, struct.error):
            return False
        self._close_run()
        self._layout = FrameLayout(descriptor, self._settings)
        self._described, self._descriptor = payload, descriptor
        self._samples_head = frames.HEAD.pack(frames.WIRE_VERSION, frames.SAMPLES, stream_id)
        self._counter_range: int = 2**descriptor.counter_bits
        # A counter that wraps does not say how long ago sample 0 was.
        self._begin_stream(descriptor.start_s if descriptor.counter_bits == 64 else None)
        return True

    def _begin_stream(self, start_s: float | None) -> None:
        descriptor = self._descriptor
        self._stream = Stream(descriptor.counted, start_s, descriptor.simulated, descriptor.acquisition)
        self._latest, self._next_index = b"", None

    def _take_samples(self, payload: bytes) -> bool:
        rows_bytes = len(payload) - self._layout.rows_at
        if rows_bytes <= 0 or payload == self._latest:  # which was sent twice
            return False
        counter, count, flags = frames.SAMPLES_HEAD.unpack_from(payload, frames.HEAD.size)
        if rows_bytes != count * self._layout.row_bytes or counter >= _LARGEST_INDEX or counter >= self._counter_range:
            return False
        index = self._next_index
        after_noise = flags & frames.AFTER_NOISE_FLAG
        if index is None or counter != index % self._counter_range or after_noise:
            self._close_run()
            index = self._index_of(counter)
        if not self._run:
            self._run_index, self._run_is_after_noise = index, bool(after_noise)
        self._run.append(payload)
        self._latest, self._next_index = payload, index + count
        return True

    def _index_of(self, counter: int) -> int:
        """If the counter goes back from near its end, it wrapped. Otherwise the sender restarted with the same id."""
        if self._next_index is None:
            return counter
        lost = (counter - self._next_index) % self._counter_range
        if counter >= self._next_index % self._counter_range or lost <= _MOST_LOST_IN_A_WRAP:
            return self._next_index + lost
        # Only a named acquisition that is played again has the same date again.
        self._begin_stream(self._stream.start_s if self._stream.acquisition else None)
        return counter

    def _close_run(self) -> None:
        run, self._run = self._run, []
        if not run or self._deliver(run, self._run_index, self._run_is_after_noise):
            return
        # Some frame passed its check but holds an impossible value, and it alone is dropped.
        index, after_noise = self._run_index, self._run_is_after_noise
        for payload in run:
            if not self._deliver([payload], index, after_noise):
                self.rejected += 1
            index = index + frames.SAMPLES_HEAD.unpack_from(payload, frames.HEAD.size)[1]
            after_noise = False

    def _deliver(self, run: list[bytes], first_index: int, after_noise: bool) -> bool:
        columns = self._layout.columns(run)
        if columns is None:
            return False
        self._blocks.append(SampleBlock(self._stream, first_index, *columns, after_noise, tuple(self._notes)))
        self._notes.clear()
        return True


class FrameLayout:
    def __init__(self, descriptor: Descriptor, settings: FeedSettings) -> None:
        """Finds the config's columns in the frames. Refuses a feed that the config does not describe."""
        sensor, position = settings.sensor, settings.position
        if not math.isclose(descriptor.rate_hz, sensor.rate_hz, rel_tol=1e-3):
            raise RailedgeError(
                f"the feed is sampled at {descriptor.rate_hz:g} Hz, but sensor.rate_hz is {sensor.rate_hz:g}. "
                "Correct the config."
            )
        channels = [_channel(descriptor, channel.column) for channel in sensor.channels]
        by_quantity = {field.quantity: field for field in descriptor.fields}
        needed = frames.position_quantity(settings)
        self._position = by_quantity.get(needed) if settings.position_column else None
        self._speed = by_quantity.get(Quantity.SPEED) if position.speed_column else None
        if settings.position_column and self._position is None:
            raise RailedgeError(f"the feed carries no {needed.name.lower()}, which position.column asks for.")
        self._counter_bits = position.counter_bits
        self._row_type, ends_type = descriptor.record_type(per_block=False), descriptor.record_type(per_block=True)
        self.rows_at, self.row_bytes = _ENDS_AT + 2 * ends_type.itemsize, self._row_type.itemsize
        self._ends = {
            name: struct.Struct(f"<{_ENDS_AT + at}x{kind.char}{ends_type.itemsize - kind.itemsize}x{kind.char}")
            for name, (kind, at, *_) in (ends_type.fields or {}).items()
        }
        self._names = [field.name for field in channels]
        scales = [field.scale for field in channels]
        # Most senders put only these channels in a row, all of one type. The rows are then a plain matrix.
        kinds = {self._row_type[name] for name in self._names}
        self._plain_type = kinds.pop() if len(kinds) == 1 and self._row_type.names == tuple(self._names) else None
        self._scale = scales[0] if len(set(scales)) == 1 else np.array(scales)

    def columns(self, payloads: list[bytes]) -> tuple[Array, Array | None, Array | None] | None:
        """Acceleration, position and speed of consecutive frames, or None if any value is impossible."""
        data = b"".join([payload[self.rows_at :] for payload in payloads])
        position = speed = None
        with np.errstate(all="ignore"):  # whatever overflows is refused below
            accel = self._accel_ms2(data)
            if field := self._position:
                position = self._values(field, payloads, data)
                if field.scale != 1 or field.per_block:
                    position = position.round(6)  # scaling must not move a sample across a segment's edge
            if self._speed:
                speed = self._values(self._speed, payloads, data).astype(np.float32)
        for column, limit in ((accel, MAX_ACCEL_MS2), (position, MAX_POSITION), (speed, _LARGEST_FLOAT32)):
            if column is not None and not np.abs(column).max() < limit:
                return None
        return accel, position, speed

    def _accel_ms2(self, data: bytes) -> Array:
        if self._plain_type is not None:
            sent = np.frombuffer(data, self._plain_type).reshape(-1, len(self._names))
        else:
            rows = np.frombuffer(data, self._row_type)
            sent = np.column_stack([rows[name] for name in self._names])
        return np.asarray(np.multiply(sent, self._scale, dtype=np.float32))

    def _values(self, field: WireField, payloads: list[bytes], data: bytes) -> Array:
        if field.per_block:
            values = self._interpolate(field, payloads)
        else:
            values = np.frombuffer(data, self._row_type)[field.name].astype(np.float64)
        return values if field.scale == 1 else values * field.scale

    def _interpolate(self, field: WireField, payloads: list[bytes]) -> Array:
        unpack = self._ends[field.name].unpack_from
        half_turn = 2 ** (self._counter_bits - 1) if field.quantity == Quantity.TACHO else math.inf
        places: list[int] = []
        values: list[float] = []
        start = 0
        for payload in payloads:
            first, last = unpack(payload)
            if abs(last - first) >= half_turn:  # the counter wrapped inside this frame
                last = first + float(wrapped(np.array(last - first), self._counter_bits))
            stop = start + (len(payload) - self.rows_at) // self.row_bytes
            places += start, stop - 1
            values += first, last
            start = stop
        return np.asarray(np.interp(np.arange(start, dtype=np.float64), places, values))


def _channel(descriptor: Descriptor, name: str) -> WireField:
    channels = [field for field in descriptor.fields if field.quantity == Quantity.ACCELERATION and not field.per_block]
    for field in channels:
        if column_key(field.name) == column_key(name):
            return field
    raise RailedgeError(
        f"the feed has no channel {name!r}. It has {', '.join(repr(field.name) for field in channels) or 'none'}. "
        "Correct sensor.channels in the config."
    )
