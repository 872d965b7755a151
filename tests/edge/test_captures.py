import numpy as np
import pytest

from railedge.edge.daemon.captures import CaptureStore
from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.captures.notes import Note
from railedge.firmware_bridge.captures.reader import open_recordings
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.wire.frames import FrameEncoder
from railedge.train.simulation.ride import stopping_trip
from support import journeys
from support.service import BINARY_CONFIG, block_of_run, frames_of_run
from support.signals import config_of, lines_of, run_csv, run_table
from support.workspace import TRACK_CONFIG, column, timeless, without

SMALL = f"{TRACK_CONFIG}[storage]\ncaptures_mb = 1.5\n"


def test_captures_replay_as_the_very_passes_that_the_daemon_logged(work):
    work.write("railedge.toml", SMALL)
    lines = lines_of(run_table(to_m=300))
    lines[3500:3510] = ["garbled\n"]
    work.feed("".join(lines).encode())
    live, files = without(work.results(), "latency_ms"), sorted((work / "railedge.captures").iterdir())
    assert len(files) > 3
    work.run("analyze", *files, "--log", "fresh.db")
    assert without(work.results("fresh.db"), "latency_ms") == live
    assert work.status("fresh.db")["samples_lost"] == 10
    work.replay("railedge.captures", "--log", "played.db")
    assert timeless(work.results("played.db")) == timeless(live)
    # Neither an excerpt nor a damaged file adds a pass to the log, or takes one away.
    files[2].write_bytes(files[2].read_bytes()[:40_000] + files[2].read_bytes()[60_000:])
    work.run("analyze", files[2], files[0])
    assert without(work.results(), "latency_ms") == live


def test_a_capture_from_mid_journey_knows_where_the_car_was(work):
    text = journeys.config_text(f'source = "tacho"\n{journeys.TACHO}') + "captures_mb = 1\n"
    work.write("railedge.toml", text)
    trip_m = stopping_trip([0, 1500], 50, journeys.RATE_HZ)
    work.feed(FrameEncoder(config_of(text)).encode(journeys.block_of(trip_m, wheel_error=0)), "--start-m", 7000)
    live, later = work.results(), sorted((work / "railedge.captures").iterdir())[1:]
    work.run("analyze", *later, "--log", "later.db")
    rows = journeys.placed(work.results("later.db"))
    assert 10 < len(rows) < len(live)
    assert journeys.errors_m(rows, trip_m + 7000).max() < 0.5
    work.run("analyze", *later)
    assert column(work.results(), "start_m") == column(live, "start_m")


def capture(folder, block, config):
    store, stream = CaptureStore(folder, config, Note, lambda *told: pytest.fail(str(told))), Stream(acquisition="a")
    for start in range(0, len(block), 50):
        part = block.part(start, start + 50)
        store.write(SampleBlock(stream, start, part.accel_ms2, part.position, part.speed_mps), 1.8e9)
        yield
    store.close()


def test_rotation_keeps_to_its_budget_and_spares_the_journey_for_a_night_parked(tmp_path):
    block = block_of_run(to_m=2000)
    block.position[20_000:] = block.position[20_000]
    (tmp_path / "c").mkdir()
    (tmp_path / "c/00000001-mine.csv").write_text("the user's")
    sizes = [
        sum(path.stat().st_size for path in (tmp_path / "c").iterdir())
        for step, _ in enumerate(capture(tmp_path / "c", block, config_of(SMALL)))
        if step % 20 == 0
    ]
    assert 1.2e6 < max(sizes) <= 1.5e6
    journey, latest = (list(each.blocks()) for each in open_recordings([tmp_path / "c"], config_of()))
    assert (journey[0].first_index, journey[-1].end_index > 20_000, latest[-1].end_index) == (0, True, len(block))
    assert (tmp_path / "c/00000001-mine.csv").exists()


def test_a_capture_cut_at_any_byte_gives_every_whole_frame_before_the_cut(tmp_path):
    block, config, counts = block_of_run(to_m=2).part(0, 100), config_of(), []
    list(capture(tmp_path / "c", block, config))
    (path,) = (tmp_path / "c").iterdir()
    whole = path.read_bytes()
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        try:
            accel = np.concatenate([each.accel_ms2 for each in open_recordings([path], config)[0].blocks()])
        except RailedgeError as error:
            assert "no samples" in str(error)
            accel = block.accel_ms2[:0]
        assert np.array_equal(accel, block.accel_ms2[: len(accel)])
        counts.append(len(accel))
    assert (counts == sorted(counts), set(counts), counts[-2]) == (True, {0, 50, 100}, 100)


def test_record_captures_a_feed_for_analysis_and_calibration(work):
    recording = work.write("run.csv", run_csv(to_m=300))
    work.replay(recording, "--out", "run.rail", "--seconds", 15, command=("record",))
    assert "exists already" in work.refusal("record", "--port", "x", "--out", "run.rail")
    work.run("calibrate", "baseline", "run.rail")
    work.run("analyze", "run.rail", work.write("00000002-cut.rail", b""))
    work.run("analyze", "run.csv", "--log", "whole.db")
    assert work.status()["samples_received"] == 30_000
    assert timeless(work.results()) == timeless(work.results("whole.db"))[:22]


def test_captures_train_what_the_log_that_they_made_trains(work):
    work.write("railedge.toml", BINARY_CONFIG)
    weeks = range(14)
    work.feed(b"".join(frames_of_run(1.8e9 + n * 604_800, amplitude=1.3**n / 9, seed=n) for n in weeks))
    work.run("mark", "renewed", "--from-m", 0, "--to-m", 100, "--time", "2027-01-10")
    for source in ("railedge.db", "railedge.captures"):
        work.run("train", "chi", source, "--out", f"from-{source}")
    assert (work / "from-railedge.db/chi.json").read_text() == (work / "from-railedge.captures/chi.json").read_text()


def test_a_dated_sender_that_restarts_or_is_replugged_loses_no_pass_live_or_in_replay(work):
    work.write("railedge.toml", BINARY_CONFIG)
    whole = block_of_run(1.8e9, to_m=200)
    halves = [FrameEncoder(config_of()).encode(whole.part(*span)) for span in ((0, 11_000), (13_000, len(whole)))]
    work.feed(b"".join(halves) + frames_of_run(1.8e9, from_m=1000, to_m=1050, seed=1))
    assert len(work.results()) == 8 + 6 + 4
    first = min((work / "railedge.captures").iterdir())
    work.write("railedge.captures/half a copy.rail", first.read_bytes()[:50_000])
    work.write("railedge.captures/junk.rail", "no frames")
    work.run("analyze", "railedge.captures", "--log", "fresh.db")
    assert without(work.results("fresh.db"), "latency_ms") == without(work.results(), "latency_ms")


def test_captures_that_are_cut_anew_replace_their_passes(work):
    work.feed(run_csv(to_m=210).encode())
    work.write("railedge.toml", TRACK_CONFIG.replace("segment_m = 25", "segment_m = 20"))
    work.run("analyze", "railedge.captures")
    assert {float(row["end_m"]) - float(row["start_m"]) for row in work.results()} == {20}
    work.write("railedge.toml", f'{TRACK_CONFIG}[car]\nname = "other"\n')
    assert "from car 'car'" in work.refusal("analyze", "railedge.captures")
