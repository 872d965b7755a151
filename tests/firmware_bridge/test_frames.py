import struct
import zlib
from dataclasses import astuple, replace

import numpy as np
import pytest
from cobs import cobs

from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.wire.frame_decoder import MAX_WAITING_NOTES, FrameDecoder
from railedge.firmware_bridge.wire.frames import FrameEncoder
from support.signals import config_of, run_table, split_at_random
from support.workspace import TRACK_CONFIG

TABLE = run_table()
BLOCK = SampleBlock(Stream(), 0, TABLE[:, 2:].astype("f"), TABLE[:, 0] * 1000, TABLE[:, 1].astype("f"))
WIRE = FrameEncoder(config_of(), stream_id=7).encode(BLOCK)


def decode(chunks, config=TRACK_CONFIG):
    decoder = FrameDecoder(config_of(config))
    return [block for chunk in chunks for block in decoder.feed(chunk)], decoder.rejected


def frame(kind, body, version=1):
    """As docs/wire.md specifies it, without the package's encoder."""
    payload = struct.pack("<BBI", version, kind, 99) + body
    return cobs.encode(payload + struct.pack("<I", zlib.crc32(payload))) + b"\0"


def test_firmware_may_send_counts_with_a_position_for_each_block():
    fields = [(1, 1, 0, 0.01, b"right"), (1, 1, 0, 0.02, b"left"), (2, 2, 1, 0.001, b"mm")]
    descriptor = struct.pack("<BBddB", 0, 64, 2000, 0, 3)
    descriptor += b"".join(struct.pack("<BBBdB", *field[:4], len(field[4])) + field[4] for field in fields)
    descriptor += b"\0"
    samples = struct.pack("<QHB2i6h", 500, 3, 0, 1000, 1020, 1, 2, 3, 4, -5, -6)
    (block,), rejected = decode([frame(1, descriptor) + frame(2, samples)])
    assert (block.first_index, rejected) == (500, 0)
    np.testing.assert_allclose(block.accel_ms2, [[0.04, 0.01], [0.08, 0.03], [-0.12, -0.05]], rtol=1e-6)
    np.testing.assert_allclose(block.position, [1.0, 1.01, 1.02])


@pytest.mark.parametrize("seed", range(6))
def test_damage_lets_no_wrong_sample_through(seed):
    rng, wire = np.random.default_rng(seed), bytearray(WIRE)
    for at in rng.integers(3000, len(wire) - 3000, 12):
        wire[at : at + rng.integers(0, 3)] = rng.bytes(rng.integers(0, 4))
    blocks, rejected = decode(split_at_random(bytes(wire), seed))
    assert rejected > 0
    assert 0.7 * len(BLOCK) < sum(map(len, blocks)) < len(BLOCK)
    for block in blocks:
        np.testing.assert_array_equal(block.accel_ms2, BLOCK.accel_ms2[block.first_index : block.end_index])


def test_a_reader_that_joins_late_starts_at_the_next_descriptor():
    blocks, _ = decode([WIRE[5000:]])
    assert 0 < blocks[0].first_index < 2000
    assert blocks[-1].end_index == len(BLOCK)


def test_a_sender_that_restarts_begins_another_stream():
    first, second = decode([WIRE + WIRE])[0]
    assert first.stream is not second.stream


@pytest.mark.parametrize(
    ("wire", "config", "cause"),
    [
        (frame(1, b"", version=2), TRACK_CONFIG, "wire format 2"),
        (WIRE, TRACK_CONFIG.replace("2000", "4000"), "sampled at 2000 Hz"),
        (WIRE, TRACK_CONFIG.replace('"left", "right"]', '"a", "right"]').replace('n = "left"', 'n = "a"'), "'a'"),
    ],
    ids=["newer", "rate", "channel"],
)
def test_a_feed_that_the_config_does_not_describe_is_refused(wire, config, cause):
    with pytest.raises(RailedgeError, match=cause):
        decode([wire], config)


def test_intact_frames_with_senseless_bodies_are_rejected():
    rng = np.random.default_rng(0)
    blocks, rejected = decode(
        [frame(int(rng.choice([0, 1, 2, 4])), rng.bytes(rng.integers(0, 60))) for _ in range(2000)]
    )
    assert (blocks, rejected) == ([], 2000)


def test_a_repeated_frame_is_dropped():
    frames = WIRE.split(b"\0")
    (block,), rejected = decode([b"\0".join([*frames[:6], *frames[5:]])])
    assert (len(block), rejected) == (len(BLOCK), 1)


def test_input_with_no_delimiter_is_counted_once():
    noise = [b"1,2,3\n" * 1000] * 5
    assert decode(noise)[1] == decode([*noise, b"\0"])[1] == decode([b"".join(noise) + b"\0"])[1] == 1


@pytest.mark.parametrize(
    "stream", [Stream(), Stream(True, 1.8e9, True, "car 7/é"), Stream(False, 0.0), Stream(True, 86.5)], ids=str
)
def test_a_stream_and_its_blocks_survive_exactly(stream):
    whole = replace(BLOCK, stream=stream, position=BLOCK.position + 1 / 3)
    sent = [
        replace(whole.part(0, 10), notes=(b"", b"\0fix")),
        replace(whole.part(10, 500), after_noise=True),
        replace(whole.part(500, 501), notes=(bytes(range(256)) * 31,)),
        whole.part(600, 700),
    ]
    encoder = FrameEncoder(config_of())
    blocks, rejected = decode([b"".join(map(encoder.encode, sent))])
    assert rejected == 0
    for got, block in zip(blocks, sent, strict=True):
        np.testing.assert_equal(astuple(got), astuple(block))


def test_another_encoder_continues_a_stream_in_a_file_that_stands_alone():
    first = FrameEncoder(config_of())
    earlier = first.encode(replace(BLOCK, stream=Stream())) + first.encode(BLOCK.part(0, 300))
    later = FrameEncoder(config_of(), first.stream_id).encode(BLOCK.part(300, 600))
    (other, before, after), rejected = decode([earlier, later])
    assert other.stream is not before.stream is after.stream
    assert rejected == 0
    assert [(block.first_index, len(block)) for block in decode([later])[0]] == [(300, 300)]


def test_only_so_many_notes_wait_for_samples():
    notes = [str(number).encode() for number in range(MAX_WAITING_NOTES + 5)]
    (block,), rejected = decode([*(frame(3, note) for note in notes), WIRE])
    assert (block.notes, rejected) == (tuple(notes[5:]), 0)
    assert (block.part(0, 2).notes, block.part(2, 4).notes) == (block.notes, ())
