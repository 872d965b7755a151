"""Mutated input to the frame, WitMotion and NMEA decoders, whole and split."""

import random
import tracemalloc
from dataclasses import astuple, replace
from functools import partial, reduce
from operator import xor

import numpy as np
import pytest

from railedge.firmware_bridge.blocks import MAX_ACCEL_MS2, SampleBlock, Stream
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.gnss import NmeaDecoder
from railedge.firmware_bridge.wire import frames
from railedge.firmware_bridge.wire.frame_decoder import FrameDecoder
from railedge.firmware_bridge.wire.frames import Descriptor, Quantity, WireField
from railedge.firmware_bridge.wire.witmotion import WitMotionDecoder, WitMotionEncoder
from support.signals import config_of
from support.workspace import BEARING_CONFIG

pytestmark = pytest.mark.filterwarnings("error")

TRACK, RIG = config_of(), config_of(BEARING_CONFIG.replace("horizontal", "x").replace("vertical", "z"))
FIELDS = (
    WireField("left", Quantity.ACCELERATION, 1, 0.01),
    WireField("right", Quantity.ACCELERATION, frames.FLOAT32),
    WireField("m", Quantity.CHAINAGE, 2, 0.001, per_block=True),
    WireField("v", Quantity.SPEED, frames.FLOAT64, per_block=True),
)
DESCRIPTOR = Descriptor(2000, FIELDS, 1.8e9, acquisition="a", counter_bits=16)
VALUES = (
    np.array([(5, 1.0), (900, 2.0)], "<i4,<f8").tobytes() + np.array([(-7, 0.5), (8, 2), (1, 3)], "<i2,<f4").tobytes()
)
BODIES = [
    (frames.DESCRIPTOR, DESCRIPTOR.pack()),
    *((frames.SAMPLES, frames.SAMPLES_HEAD.pack(index, 3, 0) + VALUES) for index in (65_530, 65_533, 0)),
    (frames.NOTE, b"note"),
    (frames.SAMPLES, frames.SAMPLES_HEAD.pack(3, 3, 1) + VALUES),
    (frames.DESCRIPTOR, replace(DESCRIPTOR, counter_bits=64).pack()),
    (frames.SAMPLES, frames.SAMPLES_HEAD.pack(0, 3, 0) + VALUES),
]
RMC = b"GNRMC,120000.50,A,3330.000,S,07030.000,W,30.0,90.0,020126,1.5,E,A,V"
WITMOTION = WitMotionEncoder(RIG).encode(SampleBlock(Stream(), 0, np.linspace(-150, 150, 40).reshape(-1, 2)))
TOKENS = [
    b"\0",
    b"\xff" * 8,
    b"\xf0\x7f",
    b"\x80\x7f",
    b"\xef\x7f",
    b"UQ",
    b",",
    b".",
    b"-",
    b"1e999",
    b"nan",
    b"9" * 40,
]


def mutate(data, rng, times):
    data = bytearray(data)
    for _ in range(times):
        at, source = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        new = rng.choice([rng.randbytes(1), rng.choice(TOKENS), data[source : source + rng.randrange(30)], b""])
        data[at : at + rng.choice([len(new), len(new), 0, rng.randrange(12)])] = new
    return bytes(data)


def sentence(body):
    return b"$%s*%02X\r\n" % (body, reduce(xor, body, 0))


def damaged_frames(rng):
    return mutate(b"".join(frames.seal(kind, 1, body) for kind, body in BODIES), rng, 3)


def resealed_frames(rng):
    return b"".join(frames.seal(kind, 1, mutate(body, rng, rng.random() < 0.4)) for kind, body in BODIES)


def sentences(rng):
    return mutate(b"".join(sentence(mutate(RMC, rng, rng.randrange(3))) for _ in range(4)), rng, 1)


def outcome(make_decoder, chunks):
    """All that a decoder says of each sample or fix, in a form that does not depend on its blocks."""
    decoder, said, streams = make_decoder(), [], {}
    try:
        items = [item for chunk in chunks for item in decoder.feed(chunk)]
    except RailedgeError as error:
        return str(error)
    if isinstance(decoder, NmeaDecoder):
        assert all(abs(fix.latitude) <= 90 and abs(fix.longitude) <= 180 and abs(fix.time_s) < 1e10 for fix in items)
        return items
    for block in items + decoder.finish():
        columns = [column for column in (block.accel_ms2, block.position, block.speed_mps) if column is not None]
        assert np.abs(block.accel_ms2).max() < MAX_ACCEL_MS2
        table = np.column_stack(columns)
        assert np.isfinite(table).all()
        stream = streams.setdefault(block.stream, (len(streams), astuple(block.stream)))
        said += [mark for mark in (block.notes, block.after_noise) if mark]
        said += [(stream, index, row) for index, row in enumerate(table.tolist(), block.first_index)]
    return [*said, decoder.rejected] if said else []


DECODERS = {"frames": partial(FrameDecoder, TRACK), "witmotion": partial(WitMotionDecoder, RIG), "nmea": NmeaDecoder}


@pytest.mark.parametrize(
    ("name", "make_input"),
    [
        ("frames", damaged_frames),
        ("frames", resealed_frames),
        ("witmotion", lambda rng: mutate(WITMOTION, rng, 3)),
        ("nmea", sentences),
    ],
)
def test_mutated_input_gives_sane_values_or_a_refusal_however_it_is_split(name, make_input):
    rng, fruitful = random.Random(0), 0
    for _ in range(300):
        data = make_input(rng)
        cuts = sorted(rng.sample(range(len(data)), rng.choice([1, 3, 40])))
        whole = outcome(DECODERS[name], [data])
        assert outcome(DECODERS[name], [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]) == whole
        fruitful += isinstance(whole, list) and bool(whole)
    assert fruitful > 150  # or the mutations would test only the first check


@pytest.mark.parametrize(
    ("name", "pattern", "megabytes"),
    [
        ("frames", b"\x01", 20),
        ("frames", frames.seal(frames.NOTE, 1, bytes(range(250)) * 4), 12),
        ("witmotion", b"UQ", 4),
        ("nmea", b"$GNRMC," + b"1" * 500, 4),
    ],
    ids=["no delimiter", "only notes", "witmotion", "nmea"],
)
def test_memory_is_bounded_on_input_that_never_gives_a_sample(name, pattern, megabytes):
    decoder, chunk = DECODERS[name](), pattern * (50_000 // len(pattern))
    tracemalloc.start()
    try:
        assert not any(decoder.feed(chunk) for _ in range(20 * megabytes))
        assert tracemalloc.get_traced_memory()[1] < 2e6
    finally:
        tracemalloc.stop()
