"""The railedge binary format, and its encoder. docs/wire.md is the specification."""

import secrets
import struct
import zlib
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from cobs import cobs

from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.settings import FeedSettings

WIRE_VERSION = 1
MAX_FRAME_BYTES = 8192
MAX_NOTE_BYTES = 8000
DESCRIPTOR, SAMPLES, NOTE = 1, 2, 3
SIMULATED_FLAG, UNCOUNTED_FLAG, DATED_FLAG = 1, 2, 4  # of a descriptor
AFTER_NOISE_FLAG = 1  # of samples
NUMBER_TYPES = {1: "<i2", 2: "<i4", 3: "<f4", 4: "<f8"}
FLOAT32, FLOAT64 = 3, 4

HEAD = struct.Struct("<BBI")  # version, frame type, stream id
SAMPLES_HEAD = struct.Struct("<QHB")  # index of the first sample, count, flags
_DESCRIPTOR_HEAD = struct.Struct("<BBddB")  # flags, width of the counter, rate, UTC of sample 0, number of fields
_FIELD_HEAD = struct.Struct("<BBBdB")  # quantity, number type, per block, scale, length of the name
_FRAMES_PER_DESCRIPTOR = 16
_EARLIEST_S, _LATEST_S = 946_684_800, 1e10  # the years 2000 and 2286
_ROW_PARTS = ("accel", "position", "speed")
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
    start_s: float | None = None
    simulated: bool = False
    counted: bool = True
    acquisition: str | None = None
    counter_bits: int = 64

    def record_type(self, *, per_block: bool) -> np.dtype[Any]:
        chosen = [field for field in self.fields if field.per_block == per_block]
        return np.dtype([(field.name, NUMBER_TYPES[field.number_type]) for field in chosen])

    def pack(self) -> bytes:
        flags = SIMULATED_FLAG if self.simulated else 0
        flags |= 0 if self.counted else UNCOUNTED_FLAG
        flags |= 0 if self.start_s is None else DATED_FLAG
        body = _DESCRIPTOR_HEAD.pack(flags, self.counter_bits, self.rate_hz, self.start_s or 0.0, len(self.fields))
        for field in self.fields:
            name = field.name.encode()
            body += _FIELD_HEAD.pack(field.quantity, field.number_type, field.per_block, field.scale, len(name))
            body += name
        acquisition = (self.acquisition or "").encode()
        return body + bytes([len(acquisition)]) + acquisition

    @classmethod
    def unpack(cls, body: bytes) -> "Descriptor":
        """Raises ValueError or struct.error on a body that is no descriptor."""
        flags, counter_bits, rate_hz, start_s, count = _DESCRIPTOR_HEAD.unpack_from(body)
        fields = []
        at = _DESCRIPTOR_HEAD.size
        for _ in range(count):
            quantity, number_type, per_block, scale, length = _FIELD_HEAD.unpack_from(body, at)
            at += _FIELD_HEAD.size + length
            if number_type not in NUMBER_TYPES or not length:
                raise ValueError("unusable field")
            fields.append(WireField(body[at - length : at].decode(), quantity, number_type, scale, bool(per_block)))
        length, acquisition = body[at : at + 1], body[at + 1 :]
        if length != bytes([len(acquisition)]) or len({field.name for field in fields}) < count:
            raise ValueError("inconsistent descriptor")
        if counter_bits not in (16, 32, 64):
            raise ValueError("unusable counter")
        earliest_s = -_LATEST_S if flags & DATED_FLAG else _EARLIEST_S  # an uptime, say, is no date
        return cls(
            rate_hz,
            tuple(fields),
            start_s if earliest_s <= start_s < _LATEST_S else None,
            simulated=bool(flags & SIMULATED_FLAG),
            counted=not flags & UNCOUNTED_FLAG,
            acquisition=acquisition.decode() or None,
            counter_bits=counter_bits,
        )


def position_quantity(settings: FeedSettings) -> Quantity:
    return Quantity.TACHO if settings.position.has_tacho else Quantity.CHAINAGE


def seal(frame_type: int, stream_id: int, body: bytes) -> bytes:
    payload = HEAD.pack(WIRE_VERSION, frame_type, stream_id) + body
    return bytes(cobs.encode(payload + zlib.crc32(payload).to_bytes(4, "little"))) + b"\0"


def unseal(frame: bytes) -> bytes | None:
    """The payload of a frame without its delimiter, or None if it is damaged."""
    try:
        checked: bytes = cobs.decode(frame)
    except cobs.DecodeError:
        return None
    payload = checked[:-4]
    intact = len(payload) >= HEAD.size and zlib.crc32(payload) == int.from_bytes(checked[-4:], "little")
    return payload if intact else None


def holds_a_frame(data: bytes, most: int = -1) -> bool:
    """Whether any frame is intact. `most` limits how many are tried."""
    return any(unseal(frame) for frame in data.split(b"\0", most))


def bytes_per_sample(settings: FeedSettings) -> tuple[float, float]:
    """The least is 16 bits for each channel. The usual is 32 bits for each column, and a tenth for the framing."""
    return 2 * len(settings.sensor.channels), 4 * len(settings.wanted_columns) * 1.1


class FrameEncoder:
    """Writes blocks as floats with a position for each sample, so that nothing is rounded."""

    def __init__(self, settings: FeedSettings, stream_id: int | None = None) -> None:
        self._settings = settings
        # Another encoder that is given this id and the current stream continues that stream.
        self.stream_id = secrets.randbits(32) if stream_id is None else stream_id
        self._stream: Stream | None = None
        self._frames_sent = self._flags = 0

    def encode(self, block: SampleBlock) -> bytes:
        if any(len(note) > MAX_NOTE_BYTES for note in block.notes):
            raise ValueError(f"a note holds at most {MAX_NOTE_BYTES} bytes")
        frames = []
        if block.stream is not self._stream:
            frames.append(b"\0")  # it ends any noise that the reader has seen so far
            self._begin(block)
        frames += [seal(NOTE, self.stream_id, note) for note in block.notes]
        columns = (block.accel_ms2, block.position, block.speed_mps)
        rows = np.empty(len(block), self._row_type)
        for name, column in zip(_ROW_PARTS, columns, strict=True):
            if column is not None:
                rows[name] = column
        per_frame = _PAYLOAD_BYTES // rows.itemsize
        if block.after_noise:
            self._flags |= AFTER_NOISE_FLAG
        for start in range(0, len(rows), per_frame):
            if self._frames_sent % _FRAMES_PER_DESCRIPTOR == 0:
                frames.append(self._sealed_descriptor)
            part = rows[start : start + per_frame]
            body = SAMPLES_HEAD.pack(block.first_index + start, len(part), self._flags) + part.tobytes()
            frames.append(seal(SAMPLES, self.stream_id, body))
            self._frames_sent = self._frames_sent + 1
            self._flags = 0
        return b"".join(frames)

    def _begin(self, block: SampleBlock) -> None:
        sensor, position = self._settings.sensor, self._settings.position
        fields = [WireField(channel.column, Quantity.ACCELERATION, FLOAT32) for channel in sensor.channels]
        row: list[Any] = [("accel", NUMBER_TYPES[FLOAT32], (len(fields),))]
        if block.position is not None:
            fields.append(WireField(position.column or "position", position_quantity(self._settings), FLOAT64))
            row.append(("position", NUMBER_TYPES[FLOAT64]))
        if block.speed_mps is not None:
            fields.append(WireField(position.speed_column or "speed", Quantity.SPEED, FLOAT32))
            row.append(("speed", NUMBER_TYPES[FLOAT32]))
        if self._stream is not None:
            self.stream_id = (self.stream_id + 1) % 2**32
        stream = self._stream = block.stream
        descriptor = Descriptor(
            sensor.rate_hz, tuple(fields), stream.start_s, stream.simulated, stream.counted, stream.acquisition
        )
        self._sealed_descriptor = seal(DESCRIPTOR, self.stream_id, descriptor.pack())
        self._row_type = np.dtype(row)
        self._frames_sent = self._flags = 0
