import struct
from dataclasses import replace

import numpy as np
import pytest

from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.wire.frames import FrameEncoder
from railedge.firmware_bridge.wire.witmotion import WitMotionDecoder, WitMotionEncoder, is_witmotion
from support.signals import config_of, run_csv, split_at_random
from support.workspace import TRACK_CONFIG, timeless

CONFIG = """
[sensor]
format = "witmotion"
rate_hz = 200
channels = [{ column = "x" }, { column = "y" }, { column = "z" }]

[position]
source = "fixed"
window_samples = 500
interval_s = 2.5
"""
SETTINGS = config_of(CONFIG)
MS2_PER_COUNT = 9.80665 / 2048


def frame(kind, *words):
    head = struct.pack("<BB4h", 0x55, kind, *words)
    return head + bytes([sum(head) % 256])


def numbered(count):
    """Frames in which x is the sample's number, and y and z follow from it."""
    return [frame(0x51, n, -n, n * 7919 % 32768, 2500) for n in range(count)]


def decode(chunks, settings=SETTINGS):
    """Counts, the samples that came after noise, and the number rejected."""
    decoder = WitMotionDecoder(settings)
    blocks = [block for chunk in chunks for block in decoder.feed(chunk)] + decoder.finish()
    counts = [row for block in blocks for row in np.rint(block.accel_ms2 / MS2_PER_COUNT).astype(int).tolist()]
    return counts, [block.first_index for block in blocks if block.after_noise], decoder.rejected


def test_a_real_sensor_at_rest_reads_gravity(data):
    wire = (data / "loggers" / "witmotion_bytes.bin").read_bytes()
    counts, noisy, rejected = decode(split_at_random(wire, seed=0))
    assert is_witmotion(wire[5:4096])
    assert (len(counts), noisy, rejected) == (8068 // 4, [], 0)
    assert counts == [list(words) for kind, *words in struct.iter_unpack("<xB3h3x", wire) if kind == 0x51]
    assert np.median(np.linalg.norm(counts, axis=1)) / 2048 == pytest.approx(1.04, abs=0.01)


def test_other_files_are_not_taken_for_witmotion():
    noise = np.random.default_rng(0).bytes(1 << 18)
    frames = FrameEncoder(SETTINGS).encode(SampleBlock(Stream(), 0, np.ones((999, 3), "f")))
    assert not any(map(is_witmotion, (b"", b"U", noise, frames, run_csv().encode(), b"UUUUUUUUUUR" * 9)))


@pytest.mark.parametrize("names", [("z", "x"), ("AZ", "aX"), ("acc_z", "Accel X"), ("AccZ(g)", "Acceleration X (g)")])
def test_channels_are_found_by_their_usual_names_and_scaled_by_the_range(names):
    channels = ", ".join(f'{{ column = "{name}" }}' for name in names)
    text = CONFIG.replace('[{ column = "x" }, { column = "y" }, { column = "z" }]', f"[{channels}]\nrange_g = 4")
    assert decode([frame(0x51, 400, 0, -32768, 0)], config_of(text))[0] == [[-8192, 100]]


@pytest.mark.parametrize("seed", range(20))
def test_damage_is_marked_and_lets_no_wrong_sample_through_however_it_is_split(seed):
    rng, frames = np.random.default_rng(seed), numbered(1000)
    for n in range(10, 990, 10):
        at, damaged = rng.integers(11), bytearray(frames[n])
        match rng.integers(4):
            case 0:
                damaged[at] ^= 1 << rng.integers(8)
            case 1:
                del damaged[at : at + rng.integers(1, 11)]
            case 2:  # a false frame that passes its sum, in step with those before it
                damaged = frame(0x51, 1, 1, 1, 1) + rng.bytes(rng.integers(1, 30))
            case 3:  # or with those after it
                damaged = rng.bytes(rng.integers(1, 30)) + frame(0x51, 1, 1, 1, 1)
        frames[n] = bytes(damaged)
    wire = b"".join(frames)
    counts, noisy, rejected = whole = decode([wire])
    assert decode(split_at_random(wire, seed, largest=120 if seed else 4)) == whole
    assert all(row == [row[0], -row[0], row[0] * 7919 % 32768] for row in counts)
    steps = np.diff([row[0] for row in counts])
    assert 1 <= steps.min() <= steps.max() <= 4
    assert (noisy, rejected) == ((np.flatnonzero(steps > 1) + 1).tolist(), 98)


def test_a_file_cut_at_any_byte_gives_its_whole_frames():
    wire = b"".join(numbered(5))
    assert [len(decode([wire[:size]])[0]) for size in range(56)] == [size // 11 for size in range(56)]


def test_dropped_input_is_not_joined_and_a_broken_link_begins_another_stream():
    wire, decoder = b"".join(numbered(10)), WitMotionDecoder(SETTINGS)
    (before,) = decoder.feed(wire[:50])
    decoder.skip()
    (after,) = decoder.feed(wire[50:])
    decoder.restart()
    (again,) = decoder.feed(wire)
    assert (after.after_noise, after.first_index, after.stream) == (True, len(before), before.stream)
    assert (again.after_noise, again.first_index, again.stream is before.stream) == (False, 0, False)


def test_the_encoder_clips_and_marks_a_gap_without_losing_its_neighbours():
    block = SampleBlock(Stream(), 0, np.array([[0, 9.80665, 999], [-999, 0, 0]], "f"))
    wire = map(WitMotionEncoder(SETTINGS).encode, [block, replace(block, first_index=2), replace(block, first_index=9)])
    assert decode(wire)[:2] == ([[0, 2048, 32767], [-32768, 0, 0]] * 3, [4])


def test_a_replay_in_this_format_gives_the_results_of_its_file(work):
    counts = np.random.default_rng(0).integers(-900, 900, (1500, 3))
    work.write("railedge.toml", CONFIG)
    block = SampleBlock(Stream(), 0, (counts * MS2_PER_COUNT).astype("f"))
    work.run("analyze", work.write("run.rail", FrameEncoder(SETTINGS).encode(block)), "--log", "file.db")
    work.replay("run.rail", replay_options=("--fast", "--format", "witmotion"))
    rows = timeless(work.results())
    assert len(rows) == 3
    assert rows == timeless(work.results("file.db"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TRACK_CONFIG, 'no position or speed.*"gnss"'),
        (CONFIG + 'speed_column = "v"', "no position or speed"),
        (CONFIG.replace('"y"', '"left"'), "no channel 'left'"),
        (CONFIG.replace('"y"', '"ax"'), "twice"),
    ],
    ids=["position", "speed", "name", "twice"],
)
def test_a_config_that_asks_for_what_the_sensor_lacks_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        config_of(text.replace('"csv"', '"witmotion"'))
    with pytest.raises(RailedgeError, match=cause):  # as when a file turns out to be in this format
        WitMotionDecoder(config_of(text.replace('"witmotion"', '"csv"')))
