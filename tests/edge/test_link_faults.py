import socket
import time

import numpy as np
import pytest

from railedge.edge.daemon.clock import Timekeeper
from railedge.edge.daemon.stream_timer import StreamTimer
from railedge.firmware_bridge.link.port import lasting_name
from railedge.firmware_bridge.wire.csv_lines import CsvEncoder
from railedge.firmware_bridge.wire.frames import FrameEncoder
from support import journeys
from support.service import BINARY_CONFIG, await_event, await_passes, block_of_run, events, frames_of_run, plugged
from support.signals import config_of, run_csv
from support.workspace import TRACK_CONFIG, column, finish, timeless, wait_until


def test_each_change_of_the_link_is_logged_once_and_none_ends_the_daemon(work):
    work.write("railedge.toml", BINARY_CONFIG)
    process = work.start("run", "--port", "sensor", "--wait-for-port")
    await_event(work, "link_lost")
    with plugged(work / "sensor") as terminal:
        terminal.wait_for_reader()
        terminal.write(frames_of_run(to_m=30))
        await_passes(work, 2)
        terminal.write(b"ADXL1002 bridge v1.2\r\n" + frames_of_run(from_m=100, to_m=130))
        await_passes(work, 4)
        terminal.write(_at_another_rate() * 3)
        await_event(work, "link_unreadable")
    await_event(work, "link_lost", 2)
    with plugged(work / "sensor") as terminal:
        terminal.wait_for_reader()
        await_event(work, "link_silent")
        # An event is logged at once, but the status only at the daemon's next heartbeat.
        wait_until(lambda: work.status()["link"] == "silent")
        frames = frames_of_run(from_m=200, to_m=230)
        terminal.write(frames[:10])  # part of a first frame is not unreadable input
        time.sleep(0.3)
        terminal.write(frames[10:])
        await_passes(work, 6)
        process.terminate()
        finish(process)
    assert events(work) == [
        *("link_lost", "link_restored", "restarted", "link_noisy", "link_unreadable"),
        *("link_lost", "link_restored", "link_silent", "link_noisy"),
    ]
    assert column(work.results(), "start_m") == [0, 0, 100, 100, 200, 200]


def _at_another_rate():
    return FrameEncoder(config_of(TRACK_CONFIG.replace("2000", "1000"))).encode(block_of_run(to_m=1))


def test_a_device_is_reopened_by_the_name_that_outlasts_its_number(tmp_path):
    (tmp_path / "by-id").mkdir()
    for number, name in enumerate(("gnss", "bridge")):
        (tmp_path / f"ttyACM{number}").touch()
        (tmp_path / "by-id" / name).symlink_to(f"../ttyACM{number}")
    assert lasting_name(tmp_path / "ttyACM1", [tmp_path / "none", tmp_path / "by-id"]) == tmp_path / "by-id/bridge"
    assert lasting_name(tmp_path / "ttyTHS1", [tmp_path / "by-id"]) == tmp_path / "ttyTHS1"


def test_overload_drops_whole_passes_and_the_captures_give_them_back(work):
    work.write("railedge.toml", f"{TRACK_CONFIG}[latency]\ndrop_after_s = 1e-9\n")
    work.run("analyze", work.write("run.csv", run_csv(to_m=110)), "--log", "clean.db")
    with plugged(work / "sensor") as terminal:
        process = work.start("run", "--port", "sensor")
        terminal.wait_for_reader()
        terminal.write(run_csv(to_m=110).encode())
        terminal.drain()
        process.terminate()
        finish(process)
    status, dropped = work.status(), work.results()
    assert (status["passes_dropped"], status["samples_lost"], events(work)) == (8, 0, ["overload"])
    assert {(row["quality"], row["accel_30_100_ms2"]) for row in dropped} == {("overload", "")}
    work.run("analyze", "railedge.captures")
    assert timeless(work.results()) == timeless(work.results("clean.db"))


def test_a_rate_that_the_speeds_contradict_gives_no_numbers(work):
    work.write("railedge.toml", TRACK_CONFIG.replace("2000", "4000"))
    told = work.run("analyze", work.write("run.csv", run_csv())).stderr
    assert {(row["quality"], row["wavelength_mm"]) for row in work.results()} == {("wrong_rate", "")}
    assert told.count("Check sensor.rate_hz") == 2


def timed(true_hz, seconds, *, is_paced=True, stall_s=0.0):
    """A sender at its own rate, held against a clock that the test turns."""
    said, block = [], block_of_run(to_m=1).part(0, 100)
    clock = Timekeeper(None, lambda *_: None)
    timer = StreamTimer(config_of(), clock, lambda kind, _: said.append(kind), block, 0.0, is_paced=is_paced)
    for index in range(0, round(true_hz * seconds), 2000):
        arrived_s = (index + 100) / true_hz
        arrived_s = max(arrived_s, 20 + stall_s) if arrived_s > 20 else arrived_s
        timer.add(type(block)(block.stream, index, block.accel_ms2), arrived_s)
    return timer.dating, said, arrived_s - timer.dating.lag_s - (index + 100) / 2000


@pytest.mark.parametrize("true_hz", [1600, 1850, 2200, 4000])
def test_a_wrong_rate_is_told_once_and_discredits_the_stream_from_its_start(true_hz):
    dating, said, _ = timed(true_hz, 60)
    assert (said, dating.wrong_rate_from) == (["wrong_rate"], 0)
    assert timed(true_hz, 60, is_paced=False)[0].wrong_rate_from is None


def test_a_backlog_is_no_wrong_rate():
    assert timed(2000, 60, stall_s=8)[1] == []


@pytest.mark.parametrize("true_hz", [1960, 2040])
def test_a_sample_clock_that_drifts_leaves_the_dates_near_the_true_time(true_hz):
    _, said, error_s = timed(true_hz, 7200)
    assert (said, abs(error_s) < 11) == ([], True)


def test_systemd_hears_that_the_daemon_is_ready_and_then_that_it_lives(work):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(work / "notify"))
        systemd.settimeout(60)
        work.env = work.env | {"NOTIFY_SOCKET": str(work / "notify")}
        with work.daemon():
            assert [systemd.recv(99) for _ in range(3)] == [b"READY=1\n", b"WATCHDOG=1\n", b"WATCHDOG=1\n"]


@pytest.mark.parametrize("distance_m", [440, 480, 500])
def test_a_text_sender_that_restarts_its_count_under_way_misplaces_nothing(work, distance_m):
    text = journeys.config_text(f'source = "tacho"\n{journeys.TACHO}').replace('"railedge"', '"csv"')
    work.write("railedge.toml", text)
    trip_m = np.arange(0, 700, 0.1)
    block, at = journeys.block_of(trip_m, wheel_error=0), 10 * distance_m
    block.position[at:] = (block.position[at:] - block.position[at] + 69) % 65_536
    sent = (CsvEncoder(config_of(text)).encode(block.part(*span)) for span in ((0, at), (at, len(block))))
    work.run("analyze", work.write("run.csv", b"bridge v1.2\n".join(sent)), "--start-m", 0, "--time", "2026-01-05")
    assert max(column(work.results(), "end_m")) <= distance_m
