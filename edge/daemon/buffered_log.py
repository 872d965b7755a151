"""The daemon's log, which may be full, read-only, busy or damaged. Entries wait in memory until they can be stored."""

import errno
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from railedge.edge.daemon.log_opener import LogOpener
from railedge.edge.log.damage import is_damage
from railedge.edge.log.database import AccessError, DatabaseError
from railedge.edge.log.formats import UpgradeFailure
from railedge.edge.pipeline.entries import Entry, PassBatch
from railedge.edge.pipeline.log_writer import LogWriter
from railedge.firmware_bridge.common.messages import RailedgeError

Outcome = TypeVar("Outcome")

_MOST_WAITING_BYTES = 64e6
_ENTRY_BYTES = 2000
_PASS_BYTES = 3000  # without its waveform
_RETRY_S = 1.0
_TURN_S = 0.1
_PATIENCE_AT_STOP_S = 15.0
_REMEDY = "Check the disk, and that no other program holds the log."
_USERS_MISTAKES = (errno.ENOENT, errno.EACCES, errno.ENOTDIR)


class BufferedLog:
    def __init__(self, path: Path, open_writer: Callable[[], LogWriter], report: Callable[[str, str], None]) -> None:
        self.is_failing = False
        self._path = path
        self._open_writer = open_writer
        self._report = report
        self._opener = LogOpener(path, report)
        self._writer: LogWriter | None = None
        self._inode = 0
        self._entries: deque[Entry] = deque()
        self._waiting_bytes = 0
        self._retry_s = 0.0

    @property
    def passes_waiting(self) -> int:
        batches = (entry for entry in self._entries if isinstance(entry, PassBatch))
        return sum(not each.is_revision for batch in batches for each in batch.passes)

    def start(self) -> None:
        """Refuses a wrong path or another daemon's log. A failing disk is waited out."""
        self._opener.refuse_wrong_path()
        try:
            self._open()
        except (DatabaseError, OSError, ValidationError, UpgradeFailure) as error:
            if isinstance(error, OSError) and error.errno in _USERS_MISTAKES:
                raise RailedgeError(f"cannot write beside {self._path}: {error.strerror}. Check --log.") from None
            self._on_failure(error)

    def submit(self, entry: Entry) -> bool:
        """False if there is no room for it. Events and corrections are small, and keep a share of their own."""
        room_bytes = _MOST_WAITING_BYTES * (1 if isinstance(entry, PassBatch) else 1.1)
        if self._waiting_bytes + _size_bytes(entry) > room_bytes:
            return False
        self._entries.append(entry)
        self._waiting_bytes += _size_bytes(entry)
        return True

    def flush(self) -> None:
        if self._entries:
            self.use(lambda _: None)

    def use(self, chore: Callable[[LogWriter], Outcome]) -> Outcome | None:
        """Stores entries for a short turn, since the port must be served too. If none is left, does the chore."""
        if time.monotonic() < self._retry_s:
            return None
        try:
            writer = self._writer or self._open()
            until_s = time.monotonic() + _TURN_S
            while writer and self._entries and time.monotonic() < until_s:
                self._store_first(writer)
            if writer is None or self._entries:
                return None
            outcome = chore(writer)
        except (DatabaseError, OSError, ValidationError, UpgradeFailure) as error:
            self._on_failure(error)
            return None
        if self.is_failing:
            self.is_failing = False
            self._report("log_resumed", "The log can be written again.")
        return outcome

    def check_file(self) -> None:
        """SQLite would go on writing a log that has been deleted, where no one can read it."""
        with suppress(OSError):
            if self._writer and not (self._path.exists() and self._path.stat().st_ino == self._inode):
                self.close()
                self._report("log_replaced", f"{self._path} was moved or deleted while in use. It is opened anew.")

    def store_all(self) -> None:
        """It gives up only on a log that keeps failing."""
        give_up_s = time.monotonic() + _PATIENCE_AT_STOP_S
        while self._entries and not (self.is_failing and time.monotonic() > give_up_s):
            self._opener.wait()
            time.sleep(max(0.0, self._retry_s - time.monotonic()))
            self.flush()
        self._opener.wait()

    def close(self) -> None:
        self._close_writer()
        self._opener.release()

    def _open(self) -> LogWriter | None:
        if self._opener.is_ready():
            self._writer = self._open_writer()
            self._inode = self._path.stat().st_ino
        return self._writer

    def _store_first(self, writer: LogWriter) -> None:
        writer.write(self._entries[0])
        entry = self._entries.popleft()
        self._waiting_bytes -= _size_bytes(entry)
        if isinstance(entry, PassBatch):
            self._opener.has_begun_anew = False

    def _on_failure(self, error: Exception) -> None:
        # A record that no longer parses is damage that SQLite cannot see. A new log cannot have it too.
        if (is_damage(error) or isinstance(error, ValidationError)) and not self._opener.has_begun_anew:
            self._opener.damage = str(error).splitlines()[0]
            self._close_writer()
            return
        if not isinstance(error, AccessError | OSError | UpgradeFailure):
            raise error
        self._retry_s = time.monotonic() + _RETRY_S
        if not self.is_failing:
            self.is_failing = True
            cause = str(getattr(error, "strerror", None) or error).rstrip(".")
            self._report("log_failed", f"The log cannot be written: {cause}. Passes wait in memory. {_REMEDY}")

    def _close_writer(self) -> None:
        writer, self._writer = self._writer, None
        with suppress(DatabaseError):
            if writer:
                writer.close()


def _size_bytes(entry: Entry) -> int:
    if not isinstance(entry, PassBatch):
        return _ENTRY_BYTES
    waveforms = (each.rail_pass.waveform for each in entry.passes)
    return sum(_PASS_BYTES + (0 if waveform is None else waveform.nbytes) for waveform in waveforms)
