import json
import time
from dataclasses import replace

import numpy as np
import pytest

from railedge.edge.passes.cutter import PassCutter
from railedge.edge.position.locator import Location
from railedge.edge.position.navigator import recognise_station
from railedge.edge.position.survey import Survey
from railedge.firmware_bridge.link.pseudo_terminal import PseudoTerminal
from railedge.firmware_bridge.wire.frames import FrameEncoder
from railedge.train.simulation.campaign import nmea_log, route_geojson
from railedge.train.simulation.ride import steady_trip, stopping_trip
from support.journeys import BEGAN_S, RATE_HZ, TACHO, block_of, config_text, errors_m, placed, record
from support.signals import config_of
from support.workspace import column, finish, wait_until, without

STATIONS_M = [0, 830, 2010, 2650, 3900]
METRO = config_text(f'source = "tacho"\n{TACHO}stations_m = {STATIONS_M}')
FUSED = config_text(f'source = "gnss"\nroute = "route.geojson"\n{TACHO}')


def shuttle(trips, seed):
    """Stops are a metre or so off, some stations are skipped, and some stops are at signals."""
    rng, stops_m = np.random.default_rng(seed), [0.0]
    for trip in range(trips):
        order = STATIONS_M[:: -1 if trip % 2 else 1]
        served = [m + rng.normal(0, 1) for m in order[1:] if m == order[-1] or rng.random() > 0.1]
        stops_m += sorted([*served, *rng.uniform(50, 3850, rng.poisson(0.5))], reverse=bool(trip % 2))
    return stopping_trip(stops_m, 65, RATE_HZ)


def test_fifty_shuttle_trips_with_a_worn_wheel_and_a_power_cut_stay_in_place(work):
    work.write("railedge.toml", METRO)
    truth_m = shuttle(50, seed=100)
    off, on = len(truth_m) // 2, len(truth_m) // 2 + 90 * RATE_HZ
    after = block_of(truth_m[on:] - truth_m[on], began_s=BEGAN_S + on / RATE_HZ)
    work.run("analyze", record(work, "day.rail", block_of(truth_m[:off]), after), "--start-m", 0)
    rows = placed(work.results())
    errors = errors_m(rows, truth_m)
    print(f"{len(rows)} of {50 * 156} placed, {np.mean(errors <= 5):.2%} within 5 m, the worst {errors.max():.1f} m")
    assert len(rows) > 0.85 * 50 * 156
    assert np.mean(errors <= 5) >= 0.95
    assert errors.max() < 15


def test_a_metro_car_finds_itself_by_its_stops_even_when_it_has_been_turned(work):
    work.write("railedge.toml", METRO)
    truth_m = stopping_trip(STATIONS_M[1:] + STATIONS_M[-2::-1], 65, RATE_HZ)
    assert "at 2650 m, facing down" in work.run("analyze", record(work, "a.rail", block_of(truth_m, facing=-1))).stderr
    rows = placed(work.results())
    assert {row["rail"] for row in rows} == {"right"}
    assert errors_m(rows, truth_m).max() < 5


def test_evenly_spaced_stations_are_not_guessed():
    assert recognise_station([0, 1000, 2000], [0, 1000, 2000, 3000, 4000], facing=1) is None
    assert recognise_station([0, 1000, 2000, 3000, 4000], [0, 1000, 2000, 3000, 4000], facing=1) == (4000, 1)


def test_a_position_that_has_drifted_too_long_enters_no_history(work):
    work.write("railedge.toml", config_text(f'source = "tacho"\n{TACHO}', 'down_line = "down"'))
    trip = record(work, "a.rail", block_of(stopping_trip([0, 3500, 0], 65, RATE_HZ), wheel_error=0))
    assert "--start-m" in work.refusal("analyze", trip)
    work.run("analyze", trip, "--start-m", 0)
    rows = work.results()
    assert {(row["line"], row["direction"]) for row in rows} == {("up", "up"), ("down", "down")}
    assert 2300 < max(column(placed(rows), "start_m")) < 2600
    assert {row["quality"] for row in rows if 2600 < float(row["start_m"]) < 3400} == {"doubtful_position"}


def test_a_glitch_in_the_count_costs_a_pass_and_a_reset_the_position(work):
    work.write("railedge.toml", METRO)
    truth_m = steady_trip(10, 500, 60, RATE_HZ)
    block = block_of(truth_m, wheel_error=0)
    block.position[1300] += 9000
    block.position[3650:] -= block.position[3650]
    assert "count broke off" in work.run("analyze", record(work, "a.rail", block), "--start-m", 0).stderr
    assert [row["quality"] == "gap" for row in work.results()] == [start == 100 for start in range(0, 300, 25)]


def test_any_split_of_the_blocks_gives_the_same_positions():
    block, survey, found = block_of(stopping_trip(STATIONS_M, 65, RATE_HZ)), Survey(config_of(METRO)), []
    for size in (len(block), 37):
        cutter = PassCutter(survey, block.stream)
        passes = [p for at in range(0, len(block), size) for p in cutter.push(block.part(at, at + size), 0)]
        found.append([(each.segment, each.first_index, each.faults) for each in passes])
    assert found[0] == found[1] != []


@pytest.mark.parametrize("facing", [1, -1])
def test_a_tachometer_bridges_a_tunnel_and_a_jump_along_the_line(work, facing):
    work.write("railedge.toml", FUSED)
    work.write("route.geojson", route_geojson(-50, 9000))
    truth_m = stopping_trip([0, 5000, 4000], 72, RATE_HZ)
    told_m = truth_m + 2900 * ((truth_m > 3000) & (truth_m < 3500))
    sentences = nmea_log(told_m, RATE_HZ, BEGAN_S, seed=100)
    del sentences[70:130]
    trip = record(work, "a.rail", block_of(truth_m, facing=facing))
    work.run("analyze", trip, "--gnss", work.write("a.nmea", b"".join(sentences)))
    rows = placed(work.results())
    assert set(range(125, 4950, 25)) <= set(column([row for row in rows if row["direction"] == "up"], "start_m"))
    assert {row["rail"] for row in rows} == {"left" if facing > 0 else "right"}
    assert errors_m(rows, truth_m).max() < 5


def test_locate_tells_a_running_daemon_where_it_is(work):
    work.write("railedge.toml", METRO)
    assert "no log" in work.refusal("locate", "--line", "depot", "--at-m", 1000)
    trip_m = stopping_trip([0, 200, 400], 50, RATE_HZ)
    block, encoder, middle = block_of(trip_m, wheel_error=0), FrameEncoder(config_of(METRO)), len(trip_m) // 2
    with work.daemon() as (process, terminal):
        terminal.write(encoder.encode(block.part(0, middle)))
        wait_until(lambda: (work / "railedge.db").exists() and work.status()["samples_received"] == middle)
        assert work.results() == []
        work.run("locate", "--line", "depot", "--at-m", 1000)
        terminal.write(encoder.encode(block.part(middle, len(block))))
        terminal.drain()
        process.terminate()
        finish(process)
    rows = placed(work.results())
    assert {row["line"] for row in rows} == {"depot"}
    assert errors_m(rows, trip_m + 800).max() < 0.5
    assert "no daemon" in work.refusal("locate", "--at-m", 0)


def test_fixes_on_a_second_port_place_a_live_feed(work):
    work.write("route.geojson", route_geojson(-50, 1000))
    truth_m = steady_trip(0, 300, 72, RATE_HZ)
    block, encoder = block_of(truth_m), FrameEncoder(config_of(FUSED))
    with PseudoTerminal() as receiver:
        work.write(
            "railedge.toml", FUSED.replace("[track]", f'gnss_port = "{receiver.path}"\ngnss_delay_s = 0\n[track]')
        )
        with work.daemon() as (process, terminal):
            for second, sentence in enumerate(nmea_log(truth_m, RATE_HZ, BEGAN_S, seed=0)):
                receiver.write(sentence)
                receiver.drain()
                for start, stop in ((0, 1), (1, RATE_HZ)):
                    terminal.write(encoder.encode(block.part(second * RATE_HZ + start, second * RATE_HZ + stop)))
                    terminal.drain()
                    time.sleep(0.03)
            process.terminate()
            finish(process)
    rows = placed(work.results())
    assert len(rows) >= 6
    assert errors_m(rows, truth_m).max() < 6


def test_the_wheel_is_calibrated_by_distance_or_by_gnss_and_then_used(work):
    work.write("railedge.toml", FUSED)
    work.write("route.geojson", route_geojson(-50, 3000))
    truth_m = stopping_trip([0, 2000], 65, RATE_HZ)
    trip = record(work, "a.rail", block_of(truth_m, wheel_error=-0.03))
    fixes = work.write("a.nmea", b"".join(nmea_log(truth_m, RATE_HZ, BEGAN_S, seed=100)))
    by_gnss = work.run("calibrate", "wheel", trip, "--gnss", fixes).stdout
    assert float(by_gnss.split()[3]) == pytest.approx(873, abs=2)
    assert "873.0 mm" in work.run("calibrate", "wheel", trip, "--distance-m", 2000).stdout
    kept = (work / "calibration.json").read_text()
    assert "counts_per_turn" in work.refusal("calibrate", "wheel", trip, "--distance-m", 500)
    assert (work / "calibration.json").read_text() == kept
    work.run("analyze", trip, "--start-m", 0)
    assert errors_m(placed(work.results()), truth_m).max() < 0.2


def test_an_undated_recording_begins_with_its_fixes(work):
    work.write("railedge.toml", config_text('source = "gnss"\nroute = "route.geojson"'))
    work.write("route.geojson", route_geojson(-50, 1000))
    truth_m = steady_trip(600, 0, 60, RATE_HZ)
    trip = record(work, "a.csv", replace(block_of(truth_m, has_tacho=False), stream=None))
    fixes = work.write("a.nmea", b"".join(nmea_log(truth_m, RATE_HZ, BEGAN_S, seed=1)))
    assert "the fixes end at" in work.refusal("analyze", trip, "--gnss", fixes, "--time", "2026-02-01", "--log", "x.db")
    work.run("analyze", trip, "--gnss", fixes)
    rows = placed(work.results())
    assert len(rows) >= 19
    assert errors_m(rows, truth_m).max() < 5


@pytest.mark.parametrize("short_m", [9, 14])
def test_a_signal_just_short_of_a_platform_is_not_taken_for_the_station(work, short_m):
    work.write("railedge.toml", METRO)
    truth_m = stopping_trip([0, 830 - short_m, *STATIONS_M[1:]], 65, RATE_HZ)
    work.run("analyze", record(work, "a.rail", block_of(truth_m, wheel_error=0)), "--start-m", 0)
    assert errors_m(placed(work.results()), truth_m).max() < 1


@pytest.mark.parametrize(
    ("refresh", "dropped", "gaps"), [(1, 10, [100]), (10, 0, [])], ids=["lost lines", "slow count"]
)
def test_a_csv_tachometer_keeps_its_place(work, refresh, dropped, gaps):
    work.write("railedge.toml", METRO)
    truth_m = steady_trip(10, 500, 60, RATE_HZ)
    block = block_of(truth_m[np.arange(len(truth_m)) // refresh * refresh], wheel_error=0)
    lines = record(work, "a.csv", block).read_text().splitlines(keepends=True)
    del lines[1300 : 1300 + dropped]
    work.run("analyze", work.write("a.csv", "".join(lines)), "--start-m", 0)
    rows = work.results()
    assert len(rows) == 20
    assert column([row for row in rows if row["quality"] == "gap"], "start_m") == gaps
    assert work.status()["samples_lost"] == dropped


def test_analysing_again_from_a_corrected_start_replaces_the_earlier_passes(work):
    work.write("railedge.toml", METRO)
    trip = record(work, "a.rail", block_of(steady_trip(10, 200, 60, RATE_HZ)))
    for start_m, log in ((1010, "railedge.db"), (0, "railedge.db"), (0, "once.db")):
        work.run("analyze", trip, "--start-m", start_m, "--log", log)
    assert without(work.results(), "latency_ms") == without(work.results("once.db"), "latency_ms") != []


def test_the_line_and_facing_outlast_a_restart_of_the_sender_and_a_replay_counts_once(work):
    text = config_text('source = "column"\ncolumn = "m"\nunit = "m"')
    work.write("railedge.toml", text)
    trips = [steady_trip(start_m, start_m + 50, 60, RATE_HZ) for start_m in (0, 100)]
    blocks = [replace(block_of(trip, began_s=BEGAN_S + trip[0] * 9), position=trip) for trip in trips]
    with work.daemon() as (process, terminal):
        wait_until(lambda: (work / "railedge.db").exists() and work.status()["running"])
        work.run("locate", "--line", "branch", "--at-m", 0, "--facing", "down")
        for block in (*blocks, *blocks):
            terminal.write(FrameEncoder(config_of(text)).encode(block))
        terminal.drain()
        process.terminate()
        finish(process)
    assert [(row["line"], row["rail"]) for row in work.results()] == [("branch", "right")] * 4


def test_a_count_that_leaps_after_a_silence_may_have_wrapped():
    truth_m = steady_trip(10, 900, 60, RATE_HZ)
    block, found = block_of(truth_m, wheel_error=0), []
    for resumed_at in (1200, 1200 + 5700):  # the second is a whole turn of the counter on, and 12 m
        cutter = PassCutter(Survey(config_of(METRO)), block.stream)
        cutter.locator.locate(Location(0))
        cutter.push(block.part(0, 1200), 0)
        found.append(cutter.push(replace(block.part(resumed_at, len(block)), first_index=1200), 28 * 10**9))
    assert [bool(passes) for passes in found] == [True, False]


def test_lines_lost_from_a_file_do_not_shift_its_fixes(work):
    work.write("railedge.toml", FUSED)
    work.write("route.geojson", route_geojson(-50, 2000))
    truth_m = steady_trip(0, 1500, 72, RATE_HZ)
    fixes = work.write("a.nmea", b"".join(nmea_log(truth_m, RATE_HZ, BEGAN_S, seed=1)))
    kept_m = np.delete(truth_m, slice(4000, 4200))
    trip = record(work, "a.csv", block_of(kept_m))
    assert "holds no date" in work.refusal("analyze", trip, trip, "--gnss", fixes)
    work.run("analyze", trip, "--gnss", fixes)
    rows = placed(work.results())
    assert len(rows) >= 53
    assert errors_m(rows, kept_m).max() < 5


def test_a_route_with_a_break_in_its_chainage_is_refused(work):
    work.write("railedge.toml", FUSED)
    first, second = (json.loads(route_geojson(start_m, start_m + 500)) for start_m in (0, 500))
    second["properties"]["start_m"] = 700
    work.write("route.geojson", json.dumps({"features": [first, second]}))
    assert "breaks from 500 to 700 m" in work.refusal("run", "--port", "x")


def test_a_sensor_is_not_calibrated_while_the_wheel_turns(work):
    work.write("railedge.toml", METRO)
    trip = record(work, "a.rail", block_of(steady_trip(0, 100, 20, RATE_HZ)))
    assert "the car moved" in work.refusal("calibrate", "sensor", trip)
