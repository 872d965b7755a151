import time
from contextlib import closing

import pytest

from railedge.edge.daemon import clock
from railedge.edge.log.acquisitions import discredit_passes
from railedge.edge.log.formats import LOG
from railedge.edge.log.waveforms import WaveformStore
from railedge.firmware_bridge.common.times import DatedBy, parse_time
from railedge.firmware_bridge.gnss import Fix
from railedge.firmware_bridge.link.pseudo_terminal import PseudoTerminal
from railedge.train.simulation.campaign import nmea_log
from railedge.train.simulation.ride import steady_trip
from support.service import await_event, await_passes, events, query, set_clock
from support.signals import lines_of, run_csv, run_table
from support.workspace import TRACK_CONFIG, finish, timeless, wait_until

TODAY_S = parse_time("2026-06-01")
LINES = [line.encode() for line in lines_of(run_table(noise=2))]


def hours_from(rows, time_s):
    return {round((parse_time(row["time"]) - time_s) / 3600) for row in rows}


def test_passes_from_1970_wait_outside_the_history_and_join_it_when_the_clock_is_set(work):
    work.run("calibrate", "baseline", work.write("healthy.csv", run_csv(to_m=250, seed=1)))
    for log in ("railedge.db", "clean.db"):
        work.run("analyze", "healthy.csv", "--time", "2026-05-18", "--log", log)
    work.run("analyze", work.write("run.csv", b"".join(LINES)), "--time", "2026-06-01", "--log", "clean.db")
    set_clock(work, 13)
    with work.daemon() as (process, terminal):
        terminal.write(b"".join(LINES[:6000]))
        await_passes(work, 24)
        assert {(row["time"], row["quality"], row["chi"]) for row in work.results()[:4]} == {("", "undated", "")}
        set_clock(work, TODAY_S)
        wait_until(lambda: not query(work, "SELECT 1 FROM derived WHERE quality = 'undated'"))
        for jumps, wrong_s in enumerate((13, parse_time("2037-01-01")), 1):
            set_clock(work, wrong_s)
            await_event(work, "clock_jump", jumps)
        assert work.status()["running"]
        terminal.write(b"".join(LINES[6000:]))
        terminal.drain()
        process.terminate()
        finish(process)
    rows = work.results()
    assert (hours_from(rows[20:], TODAY_S), events(work)[:2]) == ({0}, ["undated", "dated"])
    assert timeless(rows) == timeless(work.results("clean.db"))
    with closing(WaveformStore(work / "railedge.db")) as store:
        assert all(store.get(*each) is not None for each in query(work, "SELECT id, time_s FROM passes"))
    work.run("analyze", "railedge.captures", "--log", "replayed.db")
    assert [row["time"] for row in work.results("replayed.db")] == [row["time"] for row in rows[20:]]


def test_gnss_dates_the_whole_run_over_a_clock_that_looked_right(work):
    with PseudoTerminal() as receiver:
        work.write("railedge.toml", TRACK_CONFIG.replace("[track]", f'gnss_port = "{receiver.path}"\n[track]'))
        with work.daemon() as (process, terminal):
            terminal.write(b"".join(LINES[:6000]))
            await_passes(work, 4)
            receiver.write(b"".join(nmea_log(steady_trip(0, 60, 72, 200), 200, TODAY_S, seed=0)))
            await_event(work, "dated")
            terminal.write(b"".join(LINES[6000:]))
            terminal.drain()
            process.terminate()
            finish(process)
    assert (hours_from(work.results(), TODAY_S), work.status()["clock"]) == ({0}, "gnss")


def test_a_capture_that_never_learned_the_time_is_dated_by_the_user(work):
    set_clock(work, 13)
    work.feed(b"".join(LINES))
    assert {row["time"] for row in work.results()} == {""}
    work.run("analyze", "railedge.captures", "--time", "2026-06-01")
    rows = work.results()
    assert (len(rows), hours_from(rows, TODAY_S), {row["quality"] for row in rows}) == (8, {0}, {"no_baseline"})


@pytest.mark.parametrize(
    ("last_run_days", "synchronised", "expected"),
    [(-30, False, "SYSTEM"), (2, False, "NOTHING"), (-3000, False, "NOTHING"), (2, True, "NETWORK")],
)
def test_a_clock_that_the_log_contradicts_is_believed_only_if_synchronised(
    monkeypatch, last_run_days, synchronised, expected
):
    monkeypatch.setattr(clock, "is_synchronised", lambda: synchronised)
    keeper = clock.Timekeeper(time.time() + last_run_days * 86_400, lambda *_: None)
    keeper.check_system_clock()
    assert keeper.dated_by.name == expected


@pytest.mark.parametrize("times_s", [(1.1e9, 1.1e9 + 1), (TODAY_S, TODAY_S + 86_400)], ids=["rollover", "glitch"])
def test_false_gnss_times_date_nothing(times_s):
    keeper = clock.Timekeeper(None, lambda *_: None)
    for time_s in times_s:
        keeper.add_fix(Fix(time_s, 50, 4), 100)
    assert keeper.dated_by is DatedBy.NOTHING


def test_passes_found_to_be_at_a_wrong_rate_lose_their_numbers(work):
    work.run("analyze", work.write("run.csv", run_csv()))
    with closing(LOG.open_to_read(work / "railedge.db")) as db:
        discredit_passes(db, 1, 5000, "wrong_rate")
    found = [(row["quality"], bool(row["accel_30_100_ms2"])) for row in work.results()]
    assert found == [("no_baseline", True)] * 4 + [("wrong_rate", False)] * 4


def test_a_stated_time_dates_one_run_and_leaves_the_others_alone(work):
    for reads_s in (TODAY_S, 13, 13):
        set_clock(work, reads_s)
        work.feed(b"".join(LINES[:3000]))
    dated, *undated = sorted((work / "railedge.captures").iterdir())
    assert "Give each apart" in work.refusal("analyze", "railedge.captures", "--time", "2026-07-01")
    work.run("analyze", dated, undated[0], "--time", "2026-07-01")
    assert [row["time"][:10] for row in work.results()[::2]] == ["", "2026-06-01", "2026-07-01"]
