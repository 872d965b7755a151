"""The railedge binary format, and its encoder. docs/formats.md is the specification."""

import secrets
import struct
import zlib
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from cobs import cobs

from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.settings import FeedSettings

WIRE_VERSION = 1
MAX_FRAME_BYTES = 8192
DESCRIPTOR, SAMPLES = 1, 2
SIMULATED_FLAG = 1
NUMBER_TYPES = {1: "<i2", 2: "<i4", 3: "<f4", 4: "<f8"}
FLOAT32, FLOAT64 = 3, 4

HEAD = struct.Struct("<BBI")  # version, frame type, stream id
SAMPLES_HEAD = struct.Struct("<QH")  # index of the first sample, count
_DESCRIPTOR_HEAD = struct.Struct("<BddB")  # flags, rate, UTC of sample 0, number of fields
_FIELD_HEAD = struct.Struct("<BBBdB")  # quantity, number type, per block, scale, length of the name
_FRAMES_PER_DESCRIPTOR = 16
_EARLIEST_S = 946_684_800  # the year 2000
_PAYLOAD_BYTES = 2048


class Quantity(IntEnum):
    ACCELERATION = 1
    CHAINAGE = 2
    SPEED = 3
    TACHO = 4


@dataclass(frozen=True)
class WireField:
    name: str
    quantity: int
    number_type: int
    scale: float = 1.0  # SI units for each unit sent
    per_block: bool = False  # sent for a frame's first and last sample only


@dataclass(frozen=True)
class Descriptor:
    rate_hz: float
    fields: tuple[WireField, ...]
    start_s: float = 0.0  # 0 when the sender has no clock
    simulated: bool = False

    @cached_property
    def row_type(self) -> np.dtype[Any]:
        return self._record_type(per_block=False)

    @cached_property
    def ends_type(self) -> np.dtype[Any]:
        return self._record_type(per_block=True)

    def _record_type(self, *, per_block: bool) -> np.dtype[Any]:
        chosen = [field for field in self.fields if field.per_block == per_block]
        return np.dtype([(field.name, NUMBER_TYPES[field.number_type]) for field in chosen])

    def pack(self) -> bytes:
        flags = SIMULATED_FLAG * self.simulated
        body = _DESCRIPTOR_HEAD.pack(flags, self.rate_hz, self.start_s, len(self.fields))
        for field in self.fields:
            name = field.name.encode()
            body += _FIELD_HEAD.pack(field.quantity, field.number_type, field.per_block, field.scale, len(name))
            body += name
        return body

    @classmethod
    def unpack(cls, body: bytes) -> "Descriptor":
        """Raises ValueError or struct.error on a body that is no descriptor."""
        flags, rate_hz, start_s, count = _DESCRIPTOR_HEAD.unpack_from(body)
        fields, at = [], _DESCRIPTOR_HEAD.size
        for _ in range(count):
            quantity, number_type, per_block, scale, length = _FIELD_HEAD.unpack_from(body, at)
            at += _FIELD_HEAD.size + length
            if number_type not in NUMBER_TYPES or not length:
                raise ValueError("unusable field")
            fields.append(WireField(body[at - length : at].decode(), quantity, number_type, scale, bool(per_block)))
        if at != len(body) or len({field.name for field in fields}) < count:
            raise ValueError("inconsistent descriptor")
        start_s = start_s if _EARLIEST_S <= start_s < 1e10 else 0.0  # an uptime, say, is no date
        return cls(rate_hz, tuple(fields), start_s, bool(flags & SIMULATED_FLAG))


def position_quantity(settings: FeedSettings) -> Quantity:
    return Quantity.TACHO if settings.position.has_tacho else Quantity.CHAINAGE


def seal(frame_type: int, stream_id: int, body: bytes) -> bytes:
    payload = HEAD.pack(WIRE_VERSION, frame_type, stream_id) + body
    return bytes(cobs.encode(payload + zlib.crc32(payload).to_bytes(4, "little"))) + b"\0"


def unseal(frame: bytes) -> bytes | None:
    """The payload of a frame without its delimiter, or None if it is damaged."""
    if len(frame) > MAX_FRAME_BYTES:
        return None
    try:
        checked: bytes = cobs.decode(frame)
    except cobs.DecodeError:
        return None
    payload = checked[:-4]
    intact = len(payload) >= HEAD.size and zlib.crc32(payload) == int.from_bytes(checked[-4:], "little")
    return payload if intact else None


class FrameEncoder:
    """Writes blocks as floats with a position for each sample, so that nothing is rounded."""

    def __init__(self, settings: FeedSettings, stream_id: int | None = None) -> None:
        self._settings = settings
        self._next_id = secrets.randbits(31) if stream_id is None else stream_id
        self._stream: Stream | None = None

    def encode(self, block: SampleBlock) -> bytes:
        # The leading zero ends whatever noise the reader has seen so far.
        frames = [b"\0"] if block.stream is not self._stream else []
        if frames:
            self._begin(block)
        rows = np.empty(len(block), self._descriptor.row_type)
        columns = [*block.accel_ms2.T, *(c for c in (block.position, block.speed_mps) if c is not None)]
        for field, column in zip(self._descriptor.fields, columns, strict=True):
            rows[field.name] = column
        per_frame = _PAYLOAD_BYTES // rows.itemsize
        for start in range(0, len(rows), per_frame):
            if self._frames_sent % _FRAMES_PER_DESCRIPTOR == 0:
                frames.append(seal(DESCRIPTOR, self._stream_id, self._descriptor.pack()))
            part = rows[start : start + per_frame]
            body = SAMPLES_HEAD.pack(block.first_index + start, len(part)) + part.tobytes()
            frames.append(seal(SAMPLES, self._stream_id, body))
            self._frames_sent += 1
        return b"".join(frames)

    def _begin(self, block: SampleBlock) -> None:
        sensor, position = self._settings.sensor, self._settings.position
        fields = [WireField(channel.column, Quantity.ACCELERATION, FLOAT32) for channel in sensor.channels]
        if block.position is not None:
            fields.append(WireField(position.column or "position", position_quantity(self._settings), FLOAT64))
        if block.speed_mps is not None:
            fields.append(WireField(position.speed_column or "speed", Quantity.SPEED, FLOAT32))
        stream = self._stream = block.stream
        self._descriptor = Descriptor(sensor.rate_hz, tuple(fields), stream.start_s or 0.0, stream.simulated)
        self._stream_id, self._next_id = self._next_id, self._next_id + 1
        self._frames_sent = 0
