"""One daemon to a log. The kernel holds the lock, so no kill or power cut leaves it stale."""

import fcntl
import os
import time
from pathlib import Path

from railedge.firmware_bridge.common.messages import RailedgeError

_TRIES, _RETRY_S = 10, 0.02


def lock_path(log_path: Path) -> Path:
    """Not the log itself, since closing any descriptor of that would drop SQLite's own locks."""
    target = log_path.resolve()
    return target.with_name(f"{target.name}-lock")


def claim_log(log_path: Path) -> int:
    """The claim lasts until the descriptor that this returns is closed."""
    descriptor = os.open(lock_path(log_path), os.O_RDONLY | os.O_CREAT, 0o644)
    for _ in range(_TRIES):  # `has_daemon` holds the lock for an instant
        if _locks(descriptor, fcntl.LOCK_EX):
            return descriptor
        time.sleep(_RETRY_S)
    os.close(descriptor)
    raise RailedgeError(f"another daemon is writing {log_path}. Stop it, or give this one its own --log.")


def has_daemon(log_path: Path) -> bool:
    try:
        with lock_path(log_path).open("rb") as file:
            return not _locks(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _locks(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
