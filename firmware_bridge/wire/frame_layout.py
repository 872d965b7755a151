"""Where a config's columns lie in the frames that a descriptor describes, and their values in SI units."""

import math
import struct

import numpy as np

from railedge.firmware_bridge.blocks import MAX_ACCEL_MS2, MAX_POSITION, Array, wrapped
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.settings import FeedSettings, column_key
from railedge.firmware_bridge.wire import frames
from railedge.firmware_bridge.wire.frames import Descriptor, Quantity, WireField

_ENDS_AT = frames.HEAD.size + frames.SAMPLES_HEAD.size
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class FrameLayout:
    def __init__(self, descriptor: Descriptor, settings: FeedSettings) -> None:
        """Refuses a feed that the config does not describe."""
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
        self._names, scales = [field.name for field in channels], [field.scale for field in channels]
        # Most senders put just these channels in a row, all alike, and then a row needs no taking apart.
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
        if not field.per_block:
            values = np.frombuffer(data, self._row_type)[field.name].astype(np.float64)
        else:
            values = self._interpolate(field, payloads)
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
