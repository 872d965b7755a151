"""The daemon's log, which may be full, read-only, busy or damaged. Work waits in memory until it can be stored."""

import errno
import os
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from railedge.edge.log.damage import find_damage, is_damage, is_quick_to_check, set_aside
from railedge.edge.log.database import is_database, journal_path
from railedge.edge.log.ownership import claim_log, lock_path
from railedge.edge.log.waveforms import waveform_path
from railedge.edge.pipeline.log_writer import Job, LogWriter
from railedge.firmware_bridge.common.messages import RailedgeError

_MOST_WAITING_BYTES = 64e6
_JOB_BYTES = 2000
_RETRY_S, _TURN_S, _FIRST_CHECK_S = 1.0, 0.1, 2.0
_USERS_MISTAKES = (errno.ENOENT, errno.EACCES, errno.ENOTDIR)


class BufferedLog:
    def __init__(self, path: Path, open_writer: Callable[[], LogWriter]) -> None:
        self.report: Callable[[str, str], None] = lambda *_: None
        self.is_failing = False
        self._path, self._open_writer = path, open_writer
        self._writer: LogWriter | None = None
        self._claim: int | None = None
        self._check: Future[str | None] | None = None
        self._damage: str | None = None
        self._jobs: deque[tuple[Job, int]] = deque()
        self._waiting_bytes, self._retry_s = 0, 0.0
        self._is_working = self._has_started = self._is_checked = self._is_new = False
        self._inode = 0

    @property
    def is_idle(self) -> bool:
        return self._writer is not None and not self._jobs

    def start(self) -> None:
        """Refuses a wrong path or another daemon's log. A failing disk is waited out."""
        path = self._path
        is_unknown = path.suffix != ".db" and not lock_path(path).exists() and not is_database(path)
        if path.is_dir() or (path.exists() and is_unknown and path.stat().st_size):
            raise RailedgeError(f"cannot use {path} as a railedge log: it is something else. Check the path.")
        if path.exists() and not os.access(path, os.W_OK) and not os.statvfs(path).f_flag & os.ST_RDONLY:
            raise RailedgeError(f"this user may not write {path}. Change its owner, or run as that user.")
        self.work()
        self._has_started = True

    def submit(self, job: Job, size_bytes: int = 0) -> bool:
        """False if there is no room for it. Events and corrections are small, and keep a share of their own."""
        if self._waiting_bytes + size_bytes > _MOST_WAITING_BYTES * (1 if size_bytes else 1.1):
            return False
        self._jobs.append((job, size_bytes))
        self._waiting_bytes += size_bytes + _JOB_BYTES
        if self._has_started:
            self.work()
        return True

    def work(self) -> None:
        """Takes only a short turn, since the port must be served too."""
        if self._is_working or time.monotonic() < self._retry_s:
            return
        self._is_working = True
        try:
            self._writer = self._writer or self._open()
            until_s = time.monotonic() + _TURN_S
            while self._writer and self._jobs and time.monotonic() < until_s:
                self._jobs[0][0](self._writer)
                _, size_bytes = self._jobs.popleft()
                self._waiting_bytes -= size_bytes + _JOB_BYTES
                self._is_new &= not size_bytes
            if self.is_failing and self.is_idle:
                self.is_failing = False
                self.report("log_resumed", "The log can be written again.")
        except (sqlite3.Error, OSError, ValidationError) as error:
            self._on_failure(error)
        finally:
            self._is_working = False

    def check_file(self) -> None:
        """SQLite would go on writing a log that has been deleted, where no one can read it."""
        with suppress(OSError):
            if self._writer and not (self._path.exists() and self._path.stat().st_ino == self._inode):
                self._drop_writer()
                self._release()
                self.report("log_replaced", f"{self._path} was moved or deleted while in use. It is opened anew.")

    def close(self) -> bool:
        """Whether everything was stored."""
        self._retry_s = 0.0
        while self._has_started and self._jobs and not self._retry_s:
            if self._check:
                wait([self._check])
            self.work()
        self._drop_writer()
        self._release()
        return not (self._has_started and self._jobs)

    def _release(self) -> None:
        claim, self._claim = self._claim, None
        if claim is not None:
            os.close(claim)

    def _open(self) -> LogWriter | None:
        """None while a large log is being checked, which only a run that was cut off calls for."""
        if self._claim is None:
            self._claim = claim_log(self._path)
        was_cut_off = journal_path(self._path).exists()
        is_due = not (self._check or self._damage or self._is_checked)
        if is_due and (was_cut_off or is_quick_to_check(self._path)):
            self._check = ThreadPoolExecutor(1).submit(find_damage, self._path)
            wait([self._check], _FIRST_CHECK_S)
        if self._check:
            if not self._check.done():
                return None
            check, self._check = self._check, None
            self._damage, self._is_checked = check.result(), True
        if self._damage:
            folder, damage, self._damage = set_aside(self._path, waveform_path(self._path)), self._damage, None
            self.report("log_damaged", f"The log was damaged ({damage}). It is kept in {folder}, and a new one begun.")
            self._is_new = True
        writer = self._open_writer()
        self._inode = self._path.stat().st_ino
        return writer

    def _on_failure(self, error: Exception) -> None:
        # A record that no longer parses is damage that SQLite cannot see. A new log cannot have it too.
        if (is_damage(error) or isinstance(error, ValidationError)) and not self._is_new:
            self._damage = str(error).splitlines()[0]
            self._drop_writer()
            return
        if isinstance(error, OSError) and error.errno in _USERS_MISTAKES and not self._has_started:
            raise RailedgeError(f"cannot write beside {self._path}: {error.strerror}. Check --log.") from None
        if not isinstance(error, sqlite3.OperationalError | OSError):
            raise error
        self._retry_s = time.monotonic() + _RETRY_S
        if not self.is_failing:
            self.is_failing = True
            cause = getattr(error, "strerror", None) or error
            self.report("log_failed", f"The log cannot be written: {cause}. Passes wait in memory. Check the disk.")

    def _drop_writer(self) -> None:
        writer, self._writer = self._writer, None
        with suppress(sqlite3.Error):
            if writer:
                writer.close()
