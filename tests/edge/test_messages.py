"""Levels for the journal, and progress on a terminal and elsewhere."""

import os
import subprocess
import sys

import pytest

from support.signals import run_csv

SLOW_TASK = """
from railedge.firmware_bridge.common import messages
messages._BAR_AFTER_S = messages._LINE_EVERY_S = 0
messages.log_to_stderr()
with messages.progress("Copying passes") as show:
    show(0.25)
    messages.logger.warning("A [red]notice")
    show(0.75)
"""


@pytest.mark.parametrize("is_the_journal", [True, False])
def test_only_the_journal_gets_the_level_of_each_message(work, is_the_journal):
    work.write("run.csv", run_csv(to_m=30))
    with (work / "journal").open("w") as stream:
        named = os.stat(stream.name if is_the_journal else work.folder)  # noqa: PTH116
        env = work.env | {"JOURNAL_STREAM": f"{named.st_dev}:{named.st_ino}"}
        for name in ("run.csv", "absent.csv"):
            subprocess.run([work.command, "analyze", name], cwd=work.folder, env=env, stderr=stream, check=False)
    text = (work / "journal").read_text()
    for level, start in (("<4>", "run.csv holds no date"), ("<6>", "Logged 2 passes"), ("<3>", "Error: absent.csv")):
        assert f"\n{level if is_the_journal else ''}{start}" in text


def test_progress_is_plain_lines_in_a_pipe():
    done = subprocess.run([sys.executable, "-c", SLOW_TASK], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("", "Copying passes: 25%\nA [red]notice\nCopying passes: 75%\n")


def test_progress_is_a_bar_on_a_terminal():
    screen, terminal = os.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    done = subprocess.run(
        [sys.executable, "-c", SLOW_TASK], stdout=subprocess.PIPE, stderr=terminal, env=env, check=True
    )
    shown = os.read(screen, 65536).decode()
    assert (done.stdout, "Copying passes: " in shown) == (b"", False)
    assert all(text in shown for text in ("Copying passes", "━", "75%", "A [red]notice"))
