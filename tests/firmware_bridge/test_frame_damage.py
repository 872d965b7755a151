"""What a bad line, a narrow counter and a sender past the limits do to the binary feed."""

import struct
from dataclasses import replace

import numpy as np
import pytest

from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.wire import frames
from railedge.firmware_bridge.wire.frame_decoder import FrameDecoder
from railedge.firmware_bridge.wire.frames import Descriptor, FrameEncoder, Quantity, WireField
from support.signals import config_of, run_table, split_at_random
from support.workspace import BEARING_CONFIG, TRACK_CONFIG, timeless

TABLE = run_table(to_m=200)
BLOCK = SampleBlock(
    Stream(counted=True), 0, TABLE[:, 2:].astype("f"), TABLE[:, 0] * 1000, TABLE[:, 1].astype("f") / 3.6
)
FRAME_SAMPLES = 50
ENCODER = FrameEncoder(config_of(), stream_id=7)
SENT = [ENCODER.encode(BLOCK.part(at, at + FRAME_SAMPLES)) for at in range(0, len(BLOCK), FRAME_SAMPLES)]
RIG = config_of(BEARING_CONFIG)


def damaged(numbers, rng):
    """The feed with a flipped bit, dropped bytes or inserted noise inside each of these frames of samples."""
    sent = [bytearray(frame) for frame in SENT]
    for number in numbers:
        frame = sent[number]
        at = len(frame) - rng.integers(40, 1000)
        match rng.integers(3):
            case 0:
                frame[at] ^= 1 << rng.integers(8)
            case 1:
                del frame[at : at + rng.integers(1, 39)]
            case 2:
                frame[at:at] = rng.bytes(rng.choice([1, 30, 10_000]))
    return b"".join(sent)


def decode(chunks, settings):
    decoder = FrameDecoder(settings)
    return [block for chunk in chunks for block in decoder.feed(chunk)], decoder.rejected


def indices(blocks):
    return np.concatenate([np.arange(block.first_index, block.end_index) for block in blocks])


def assert_true_samples(blocks):
    for name in ("accel_ms2", "position", "speed_mps"):
        got = np.concatenate([getattr(block, name) for block in blocks])
        assert np.array_equal(got, getattr(BLOCK, name)[indices(blocks)])
    assert len({block.stream for block in blocks}) == 1


def test_exactly_the_damaged_frames_are_lost():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        numbers = rng.choice(len(SENT) - 1, 40, replace=False)
        blocks, _ = decode(split_at_random(damaged(numbers, rng), seed, largest=30_000), config_of())
        assert_true_samples(blocks)
        every = np.arange(len(BLOCK))
        assert np.array_equal(indices(blocks), every[~np.isin(every // FRAME_SAMPLES, numbers)])


def test_damage_to_any_byte_costs_at_most_two_frames():
    encoder = FrameEncoder(config_of(), stream_id=7)
    first, *middle, last = (encoder.encode(BLOCK.part(at, at + 1)) for at in range(19))
    before, exposed = first + b"".join(middle[:14]), b"".join(middle[14:16])  # a descriptor lies between these two
    for at in range(len(exposed)):
        for change in (b"", b"\0", bytes([exposed[at] ^ 1 << at % 8]), b"\x07" + exposed[at : at + 1]):
            blocks, _ = decode([before + exposed[:at] + change + exposed[at + 1 :] + middle[16] + last], config_of())
            assert_true_samples(blocks)
            assert len(set(indices(blocks))) == len(indices(blocks)) >= 17


def test_the_daemon_counts_the_loss_exactly_and_undamaged_passes_are_identical(work):
    work.write("railedge.toml", TRACK_CONFIG.replace('"csv"', '"railedge"'))
    work.run("analyze", work.write("clean.rail", b"".join(SENT)), "--log", "clean.db")
    numbers = [70, 71, 90, 240, 250, 350]
    work.feed(b"booting\r\n" + damaged(numbers, np.random.default_rng(1)))
    status, rows, clean = work.status(), timeless(work.results()), timeless(work.results("clean.db"))
    lost = len(numbers) * FRAME_SAMPLES
    assert (status["samples_lost"], status["samples_received"]) == (lost, len(BLOCK) - lost)
    hit_m = {BLOCK.position[number * FRAME_SAMPLES] // 25 * 25 for number in numbers}
    assert (len(rows), len(hit_m)) == (16, 3)
    for row, clean_row in zip(rows, clean, strict=True):
        if float(row["start_m"]) in hit_m:
            assert (row["quality"], row["accel_30_100_ms2"]) == ("gap", "")
        else:
            assert row == clean_row


def test_frames_that_a_feed_with_no_counter_loses_are_counted_once(work):
    encoder, uncounted = FrameEncoder(config_of()), SampleBlock(Stream(), 0, BLOCK.accel_ms2, BLOCK.position)
    sent = (encoder.encode(uncounted.part(*span)) for span in ((0, 3500), (3800, len(BLOCK))))
    work.run("analyze", work.write("run.rail", b"".join(sent)))
    assert work.status()["samples_lost"] == 300


def counting(bits, counters, count=64, stream_id=1):
    fields = tuple(WireField(name, Quantity.ACCELERATION, 1) for name in ("horizontal", "vertical"))
    descriptor = frames.seal(frames.DESCRIPTOR, stream_id, Descriptor(25600, fields, 1.8e9, counter_bits=bits).pack())
    bodies = [struct.pack("<QHB", counter % 2**bits, count, 0) + b"\1\1\1\1" * count for counter in counters]
    return b"".join(descriptor + frames.seal(frames.SAMPLES, stream_id, body) for body in bodies)


@pytest.mark.parametrize("bits", [16, 32])
@pytest.mark.parametrize("count", [64, 100])
def test_a_counter_that_wraps_carries_on_and_a_loss_at_the_wrap_is_exact(bits, count):
    counters = list(range(2**bits - 640, 2**bits + 70_000, count))
    (block,), rejected = decode([counting(bits, counters, count)], RIG)
    assert (block.first_index, len(block), rejected) == (counters[0], len(counters) * count, 0)
    assert block.stream.start_s is None
    (before, after), _ = decode([counting(bits, counters[:5] + counters[10:], count)], RIG)
    assert (after.stream, after.first_index - before.end_index) == (before.stream, 5 * count)


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_a_restart_is_not_taken_for_a_wrap(bits):
    turn = 2 ** min(bits, 50)
    for stopped_at, again_at, stream_id in [
        (640, 0, 1),
        (turn * 7 // 8, 0, 1),
        (turn * 7 // 8, 64, 1),
        (turn - 64, 0, 2),
    ]:
        wire = counting(bits, [stopped_at]) + b"booting\0" + counting(bits, [again_at], stream_id=stream_id)
        (before, after), _ = decode([wire], RIG)
        assert (after.stream is before.stream, after.first_index) == (False, again_at)


@pytest.mark.parametrize(("bits", "goes_on"), [(16, False), (32, True)])
def test_a_16_bit_counter_cannot_count_what_an_overrun_dropped(bits, goes_on):
    decoder = FrameDecoder(RIG)
    (before,) = decoder.feed(counting(bits, [0]))
    decoder.skip()
    (after,) = decoder.feed(counting(bits, [2**16 + 64]))
    assert (after.stream is before.stream) == goes_on


def test_an_impossible_value_costs_only_its_frame():
    accel = BLOCK.accel_ms2[:30].copy()
    accel[15, 1] = np.nan
    block, encoder = replace(BLOCK.part(0, 30), accel_ms2=accel), FrameEncoder(config_of())
    blocks, rejected = decode([b"".join(encoder.encode(block.part(at, at + 10)) for at in (0, 10, 20))], config_of())
    assert_true_samples(blocks)
    assert ([block.first_index for block in blocks], rejected) == ([0, 20], 1)


def test_an_intact_frame_past_the_limit_is_refused_by_its_size():
    assert len(decode([counting(64, [0], count=2030)], RIG)[0][0]) == 2030
    for count, size in [(2040, "8,214"), (65_535, "263,194")]:
        with pytest.raises(RailedgeError, match=f"frame of {size} bytes, and the limit is 8,192"):
            decode(split_at_random(counting(64, [0], count), seed=0), RIG)


def test_32_channels_are_carried_and_more_are_refused(work):
    def config(count):
        channels = ", ".join(f'{{ column = "c{number}" }}' for number in range(count))
        return f"[sensor]\nrate_hz = 2000\nchannels = [{channels}]\n" + BEARING_CONFIG.split("\n\n")[1]

    block, settings = SampleBlock(Stream(), 0, np.arange(3200, dtype="f").reshape(-1, 32)), config_of(config(32))
    wire = FrameEncoder(settings).encode(block)
    assert np.array_equal(decode([wire], settings)[0][0].accel_ms2, block.accel_ms2)
    work.write("railedge.toml", config(33))
    message = work.refusal("replay", work.write("run.rail", wire))
    assert "sensor.channels" in message
    assert "at most 32" in message
