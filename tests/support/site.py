"""A workspace whose commands run in the test's own process, for tests that need many or that watch them inside."""

import itertools
import os
import shutil
import signal
import sqlite3
import traceback
from contextlib import closing

import pytest
from typer.testing import CliRunner

from railedge.edge.commands.app import app
from railedge.edge.log import database
from railedge.edge.log.formats import LOG
from railedge.edge.log.results import read_batches
from railedge.edge.log.waveforms import waveform_path
from railedge.edge.table import rows_of
from support.workspace import Workspace


def watch_statements(patch, watch):
    connect = database._connect

    def watched(*arguments):
        db = connect(*arguments)
        db.set_trace_callback(watch)
        return db

    patch.setattr(database, "_connect", watched)


class Site(Workspace):
    def do(self, *arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.folder)
            return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output

    def do_until_killed(self, statements, *arguments):
        """In a fork that gets SIGKILL at that SQL statement. Returns whether it did."""
        if child := os.fork():
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert status in (0, -signal.SIGKILL)
            return status != 0
        try:
            counted = itertools.count()
            watch_statements(
                pytest.MonkeyPatch(), lambda _: next(counted) < statements or signal.raise_signal(signal.SIGKILL)
            )
            self.do(*arguments)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)

    def count_statements(self, *arguments):
        statements = []
        with pytest.MonkeyPatch.context() as patch:
            watch_statements(patch, statements.append)
            self.do(*arguments)
        return len(statements)

    @property
    def log(self):
        return self / "railedge.db"

    def merge(self, *sites):
        return self.do("merge", *(getattr(site, "log", site) for site in sites))

    def rows(self, **only):
        with closing(LOG.open_to_read(self.log)) as db:
            return [row for row in rows_of(read_batches(db)) if only.items() <= row.items()]

    def ask(self, query):
        with closing(sqlite3.connect(self.log)) as db, db:
            return db.execute(query).fetchall()

    def copy(self, folder):
        return Site(shutil.copytree(self.folder, folder), config=None)

    def configure(self, old, new):
        self.write("railedge.toml", (self / "railedge.toml").read_text().replace(old, new))

    def measure(self, *weeks):
        for week in weeks:
            self.do("analyze", f"{week}.csv", "--time", f"2026-03-{1 + 7 * week:02}")

    def begin_anew(self):
        self.log.unlink()
        waveform_path(self.log).unlink()
