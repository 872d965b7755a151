"""What railedge tells its user on stderr: errors, notices and progress. Stdout is left to results."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

logger = logging.getLogger("railedge")

_SYSLOG_PRIORITIES = {logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}
_BAR_AFTER_S = 0.5
_LINE_EVERY_S = 5.0


class RailedgeError(Exception):
    """A mistake in what the user gave. It is shown as a message, which names the cause and the remedy."""


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a full disk or a closed terminal must not end a run
            prefix = f"<{_SYSLOG_PRIORITIES[record.levelno]}>" if _is_stderr_the_journal() else ""
            for line in record.getMessage().split("\n"):
                sys.stderr.write(f"{prefix}{line}\n")


def _is_stderr_the_journal() -> bool:
    """systemd names the journal's stream. A program with another stderr may have inherited that name."""
    if "JOURNAL_STREAM" not in os.environ:
        return False
    stream = os.fstat(2)
    return os.environ["JOURNAL_STREAM"] == f"{stream.st_dev}:{stream.st_ino}"


def log_to_stderr() -> None:
    logger.handlers = [_StderrHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False


@contextmanager
def progress(task: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share done. It shows a bar on a terminal, and plain lines elsewhere."""
    is_terminal = logger.isEnabledFor(logging.INFO) and sys.stderr.isatty()
    due_s = time.monotonic() + (_BAR_AFTER_S if is_terminal else _LINE_EVERY_S)
    bar = None

    def show(share: float) -> None:
        nonlocal bar, due_s
        if time.monotonic() < due_s:
            return
        if not is_terminal:
            logger.info(f"{task}: {share:.0%}")
            due_s = time.monotonic() + _LINE_EVERY_S
            return
        if bar is None:
            from rich.console import Console  # slow to import, and a quick command never needs it
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
            bar.add_task(task, total=1)
        bar.update(bar.task_ids[0], completed=share)

    with ExitStack() as stack:
        yield show
