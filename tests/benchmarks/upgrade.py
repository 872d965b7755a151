"""The upgrade of a large log, whole and killed, and how long each writing command keeps the write lock.

    PYTHONPATH=tests python tests/benchmarks/upgrade.py OLD_LOG FOLDER

OLD_LOG is the `big/railedge.db` that an earlier release's own speed benchmark made, with `small` beside it.
"""

import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from support.big_log import multiply
from support.workspace import RAILEDGE, Workspace, finish

FAR_AWAY = ("mark", "ground", "--from-m", 900_000, "--to-m", 900_100, "--time", "2026-06-03T12:00")
FACTS = "SELECT count(*), total(time_s), total(chi) FROM passes JOIN derived ON pass_id = id"
KILLS = 10


def ask(log, query):
    with closing(sqlite3.connect(log)) as db:
        return db.execute(query).fetchone()


def longest_lock_s(work, log, *arguments):
    """The longest time in which another writer, which tries every millisecond, finds no way in."""
    process = work.start(*arguments)
    longest_s = 0.0
    while not (work / log).exists():
        time.sleep(0.001)
    with closing(sqlite3.connect(work / log, timeout=0, isolation_level=None)) as db:
        free_s = time.monotonic()
        while process.poll() is None:
            try:
                db.execute("BEGIN IMMEDIATE")
                db.execute("ROLLBACK")
                free_s = time.monotonic()
            except sqlite3.OperationalError:
                longest_s = max(longest_s, time.monotonic() - free_s)
            time.sleep(0.001)
    finish(process)
    return longest_s


def upgrade(old_log, work):
    log, before = work / "railedge.db", ask(old_log, FACTS)
    shutil.copy(old_log, log)
    timed = ["/usr/bin/time", "-f", "%e %M", RAILEDGE, *map(str, FAR_AWAY)]
    taken_s, peak_kb = map(
        float, subprocess.run(timed, cwd=work.folder, capture_output=True, check=True).stderr.split()[-2:]
    )
    print(f"{before[0]:,} passes: {taken_s:.1f} s and {peak_kb / 1000:.0f} MB for a `mark` that upgrades them")
    rng, versions = random.Random(0), []
    for _ in range(KILLS):
        for path in work.folder.glob("railedge.db*"):
            path.unlink()
        shutil.copy(old_log, log)
        process = work.start(*FAR_AWAY)
        assert "Upgrading" in process.stderr.readline()
        time.sleep(rng.uniform(0, taken_s - 0.5))
        process.kill()
        process.communicate()
        versions += ask(log, "PRAGMA user_version")
        work.run(*FAR_AWAY)
        assert (ask(log, FACTS), ask(log, "PRAGMA quick_check")) == (before, ("ok",))
    print(f"{KILLS} kills left the formats {versions}. Each log was whole after the next command")


def locks(small, work):
    work.run("recompute", "--log", shutil.copy(small / "railedge.db", work / "small.db"))
    multiply(work / "small.db", work / "80000.db", 10)
    whole_line = ("--from-m", 0, "--to-m", 200_000)
    for log, command in (
        ("80000.db", ("mark", "ground", *whole_line, "--time", "2026-01-20T12:00")),
        ("80000.db", ("recompute",)),
        ("80000.db", ("analyze", *sorted(small.glob("run-00*.rail")))),
        ("office.db", ("merge", "80000.db")),
        ("railedge.db", ("mark", "ground", *whole_line, "--time", "2027-11-28T12:00")),
    ):
        held_s = longest_lock_s(work, log, *command, "--log", log)
        print(f"{command[0]} on {log}: the lock was held for {held_s:.3f} s at most")


if __name__ == "__main__":
    old_log, folder = (Path(name).resolve() for name in sys.argv[1:])
    work = Workspace(folder, config=None)
    for name in ("railedge.toml", "calibration.json"):
        shutil.copy(old_log.with_name("small") / name, folder)
    upgrade(old_log, work)
    locks(old_log.with_name("small"), work)
