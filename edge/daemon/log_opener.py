"""Making the daemon's log fit to write. It is checked and upgraded in a thread, while the port is read."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

from railedge.edge.log.damage import find_damage, is_damage, is_quick_to_check, set_aside
from railedge.edge.log.database import is_database, journal_path
from railedge.edge.log.formats import LOG, UpgradeFailure
from railedge.edge.log.ownership import claim_log, lock_path
from railedge.edge.log.rules import office_settings
from railedge.edge.log.waveforms import waveform_path
from railedge.firmware_bridge.common.messages import RailedgeError

_FIRST_WAIT_S = 2.0


class LogOpener:
    def __init__(self, path: Path, report: Callable[[str, str], None]) -> None:
        self.damage: str | None = None  # that has been found. The log is set aside before it is opened again
        self.has_begun_anew = False
        self._path = path
        self._report = report
        self._claim: int | None = None
        self._preparation: Future[None] | None = None
        self._is_checked = False

    def refuse_wrong_path(self) -> None:
        path = self._path
        is_unknown = path.suffix != ".db" and not lock_path(path).exists() and not is_database(path)
        if path.is_dir() or (path.exists() and is_unknown and path.stat().st_size):
            raise RailedgeError(f"cannot use {path} as a railedge log: it is something else. Check the path.")
        if path.exists() and not os.access(path, os.W_OK) and not os.statvfs(path).f_flag & os.ST_RDONLY:
            raise RailedgeError(f"this user may not write {path}. Change its owner, or run as that user.")

    def is_ready(self) -> bool:
        """False while a large log is being checked or upgraded."""
        if self._claim is None:
            self._claim = claim_log(self._path)
        if self._preparation is None:
            self._preparation = ThreadPoolExecutor(1).submit(self._prepare)
            wait([self._preparation], _FIRST_WAIT_S)
        if not self._preparation.done():
            return False
        preparation, self._preparation = self._preparation, None
        preparation.result()
        if self.damage:
            folder = set_aside(self._path, waveform_path(self._path))
            self._report(
                "log_damaged", f"The log was damaged ({self.damage}). It is kept in {folder}, and a new one begun."
            )
            self.damage = None
            self.has_begun_anew = True
        return True

    def wait(self) -> None:
        if self._preparation:
            wait([self._preparation])

    def release(self) -> None:
        claim, self._claim = self._claim, None
        if claim is not None:
            os.close(claim)

    def _prepare(self) -> None:
        """Only SQLite's own check comes before the upgrade, so an earlier format is never taken for damage."""
        was_cut_off = journal_path(self._path).exists()
        if not self.damage and not self._is_checked and (was_cut_off or is_quick_to_check(self._path)):
            self.damage = find_damage(self._path)
        self._is_checked = True
        if self.damage or not is_database(self._path):
            return
        try:
            with closing(LOG.open_as_it_is(self._path)) as db:
                if not office_settings(db):  # which the daemon is about to refuse
                    LOG.upgrade(db, is_daemon=True)
        except UpgradeFailure as failure:
            self.damage = find_damage(self._path) if is_damage(failure.__cause__) else None
            if not self.damage:
                raise
