import os
import resource
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from railedge.edge.log.formats import LOG
from railedge.edge.stored import replace_file
from railedge.firmware_bridge.link.pseudo_terminal import PseudoTerminal
from support.service import BINARY_CONFIG, await_event, await_passes, events, kill_at_random, query
from support.signals import lines_of, run_csv, run_table
from support.workspace import finish, timeless

LINES = [line.encode() for line in lines_of(run_table(to_m=150))]


def test_kills_lose_no_reported_result_and_the_smoothing_carries_on(work):
    work.write("railedge.toml", BINARY_CONFIG)
    work.run("calibrate", "baseline", work.write("healthy.csv", run_csv(to_m=250, seed=99)))
    work.run("analyze", "healthy.csv", "--time", "2026-01-01")
    assert all(chi is not None for *_, chi in kill_at_random(work, kills=4, seed=2))


def test_the_log_is_flushed_at_each_commit(tmp_path):
    for _ in ("new", "reopened"):
        with closing(LOG.open_to_write(tmp_path / "railedge.db")) as db:
            assert [db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous")] == [
                "wal",
                2,
            ]


def test_a_replacement_is_flushed_before_its_rename_and_its_folder_after(tmp_path, monkeypatch):
    path, flushed = tmp_path / "calibration.json", []
    path.write_text("old")

    def note(descriptor):
        target = Path(f"/proc/self/fd/{descriptor}").readlink()
        flushed.append((target.read_text() if target.is_file() else target, path.read_text()))

    monkeypatch.setattr(os, "fsync", note)
    replace_file(path, b"new")
    assert flushed == [("new", "old"), (tmp_path, "new")]


def await_line(process, words):
    assert any(words in line for line in process.stderr), f"the daemon ended without saying {words!r}"


def test_passes_wait_out_a_disk_that_takes_no_more(work):
    work.run("analyze", work.write("run.csv", b"".join(LINES)), "--log", "clean.db")
    with work.daemon() as (process, terminal):
        terminal.write(b"".join(LINES[:3000]))
        await_passes(work, 2)
        limit = resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        terminal.write(b"".join(LINES[3000:12000]))
        terminal.drain()
        await_line(process, "The log cannot be written")
        assert len(work.results()) == 2
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limit)
        await_event(work, "log_resumed")
        terminal.write(b"".join(LINES[12000:]))
        terminal.drain()
        process.terminate()
        finish(process)
    assert timeless(work.results()) == timeless(work.results("clean.db"))
    assert [events(work).count(kind) for kind in ("log_failed", "captures_paused")] == [1, 1]
    assert work.status()["passes"] == 12


def test_a_log_that_another_program_holds_delays_passes_and_loses_none(work):
    with work.daemon() as (process, terminal):
        terminal.write(b"".join(LINES[:3000]))
        await_passes(work, 2)
        with closing(sqlite3.connect(work / "railedge.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            terminal.write(b"".join(LINES[3000:]))
            terminal.drain()
            await_line(process, "database is locked")
        process.terminate()
        finish(process)
    assert len(work.results()) == 12


@pytest.mark.parametrize(("name", "start"), [("railedge.db", 0), ("railedge.db", 20_480), ("railedge.waveforms.db", 0)])
def test_a_damaged_file_is_set_aside_as_it_is(work, name, start):
    work.run("analyze", work.write("run.csv", run_csv(from_m=500, to_m=600)))
    damaged = bytearray((work / name).read_bytes())
    damaged[start : start + 16_384] = b"\xff" * 16_384
    work.write(name, bytes(damaged))
    if start:
        assert "is damaged" in work.refusal("analyze", "run.csv")
    assert "damaged" in work.feed(b"".join(LINES)).stderr
    (kept,) = work.folder.glob(f"*.damaged-1/{name}")
    assert kept.read_bytes() == damaged
    assert len(query(work, "SELECT id FROM passes")) == (12 if name == "railedge.db" else 20)
    assert len(query(work, "SELECT pass_id FROM waveforms", "railedge.waveforms.db")) == 12


def test_a_daemon_refuses_another_s_log_and_a_file_that_is_no_log(work):
    work.write("run.csv", "km\n")
    (work / "alias.db").symlink_to("railedge.db")
    with work.daemon() as (_, first), PseudoTerminal() as terminal:
        first.write(b"".join(LINES[:3000]))
        await_passes(work, 2)
        for log, message in (("alias.db", "another daemon"), ("run.csv", "something else"), ("no/x.db", "Check --log")):
            assert message in work.refusal("run", "--port", terminal.path, "--log", log)
    assert (work / "run.csv").read_text() == "km\n"
    assert not work.status()["running"]


def test_a_log_that_is_deleted_under_the_daemon_is_begun_anew(work):
    with work.daemon() as (process, terminal):
        terminal.write(b"".join(LINES[:3000]))
        await_passes(work, 2)
        for path in work.folder.glob("railedge.db*"):
            path.unlink()
        await_line(process, "moved or deleted")
        terminal.write(b"".join(LINES[3000:]))
        await_passes(work, 8)
        assert work.status()["running"]


@pytest.mark.parametrize(
    ("word", "mangled"), [(b"speed_spread", b"speed_sproad"), (b"CREATE INDEX", b"CREATE \xffNDEX")]
)
def test_a_log_whose_schema_has_rotted_is_set_aside(work, word, mangled):
    work.run("analyze", work.write("run.csv", run_csv(to_m=30)))
    work.write("railedge.db", (work / "railedge.db").read_bytes().replace(word, mangled))
    assert "damaged" in work.feed(b"".join(LINES)).stderr
    assert len(work.results()) == 12


def test_a_history_that_has_rotted_is_derived_again(work):
    work.run("calibrate", "baseline", work.write("healthy.csv", run_csv(to_m=250, seed=1)))
    for log in ("railedge.db", "clean.db"):
        work.run("analyze", "healthy.csv", "--time", "2026-01-01", "--log", log)
    with closing(sqlite3.connect(work / "railedge.db")) as db, db:
        db.execute("UPDATE checkpoints SET state = CAST(x'7bff' AS TEXT)")
    for log in ("railedge.db", "clean.db"):
        work.run("analyze", work.write("run.csv", run_csv(noise=2)), "--time", "2026-01-08", "--log", log)
    assert timeless(work.results()) == timeless(work.results("clean.db"))
