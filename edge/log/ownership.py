"""Who is working on a log. The kernel holds these locks, so no kill or power cut leaves one behind."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from railedge.edge.log.database import journal_path
from railedge.firmware_bridge.common.messages import RailedgeError

_TRIES = 10
_RETRY_S = 0.02


def lock_path(log_path: Path) -> Path:
    """Not the log itself, since closing any descriptor of that would drop SQLite's own locks."""
    target = log_path.resolve()
    return target.with_name(f"{target.name}-lock")


def claim_log(log_path: Path) -> int:
    """For one daemon at a time. The claim lasts until the descriptor that this returns is closed."""
    descriptor = os.open(lock_path(log_path), os.O_RDONLY | os.O_CREAT, 0o644)
    for _ in range(_TRIES):  # `has_daemon` holds the lock for an instant
        if _locks(descriptor, fcntl.LOCK_EX):
            return descriptor
        time.sleep(_RETRY_S)
    os.close(descriptor)
    raise RailedgeError(f"another daemon is writing {log_path}. Stop it, or give this one its own --log.")


def has_daemon(log_path: Path) -> bool:
    return _is_refused(lock_path(log_path), fcntl.LOCK_SH)


@contextmanager
def as_worker(log_path: Path) -> Iterator[None]:
    """Tells readers that this process will bring an open log up to date. SQLite puts no locks on the journal."""
    with ExitStack() as stack:
        with suppress(FileNotFoundError):
            fcntl.flock(stack.enter_context(journal_path(log_path).open("rb")), fcntl.LOCK_SH)
        yield


def has_worker(log_path: Path) -> bool:
    return has_daemon(log_path) or _is_refused(journal_path(log_path), fcntl.LOCK_EX)


def _is_refused(path: Path, kind: int) -> bool:
    try:
        with path.open("rb") as file:
            return not _locks(file.fileno(), kind)
    except FileNotFoundError:
        return False


def _locks(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
