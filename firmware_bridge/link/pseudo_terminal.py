"""The sending end of a pretend serial port.

A pseudo-terminal loses bytes in two ways: the reader flushes its input when it opens the port, and
unread input is thrown away when the sender closes. So the sender waits for that flush, which packet
mode reports, and for the input to be read before it closes.
"""

import fcntl
import os
import select
import struct
import termios
import time
import tty
from collections.abc import Callable
from types import TracebackType

from railedge.firmware_bridge.common.messages import RailedgeError

_POLL_S = 0.005
_FLUSH_WAIT_MS = 1000  # a reader such as cat never flushes


class PseudoTerminal:
    def __init__(self) -> None:
        self._master, slave = os.openpty()
        tty.setraw(slave)
        self.path = os.ttyname(slave)
        os.close(slave)
        fcntl.ioctl(self._master, termios.TIOCPKT, struct.pack("i", 1))
        os.set_blocking(self._master, False)

    def __enter__(self) -> "PseudoTerminal":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        os.close(self._master)

    def wait_for_reader(self, give_up: Callable[[], bool] = lambda: False) -> None:
        while not give_up():
            events = self._poll(select.POLLIN, _FLUSH_WAIT_MS)
            if events & select.POLLHUP:
                time.sleep(_POLL_S)
            elif not events:
                # It may have opened at the very end of that wait, so it gets a whole one to flush.
                if not self._poll(select.POLLIN, _FLUSH_WAIT_MS):
                    return
            elif os.read(self._master, 4096)[0] & termios.TIOCPKT_FLUSHREAD:
                return

    def write(self, data: bytes) -> None:
        unsent = memoryview(data)
        while unsent:
            self._require_reader(self._poll(select.POLLOUT, None))
            try:
                unsent = unsent[os.write(self._master, unsent) :]
            except BlockingIOError:
                time.sleep(_POLL_S)

    def drain(self) -> None:
        # Twice in a row, because the kernel refills the input just after the reader empties it.
        while self._has_unread_input() or self._has_unread_input():
            self._require_reader(self._poll(0, 0))

    def _has_unread_input(self) -> bool:
        time.sleep(_POLL_S)
        slave = os.open(self.path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            select.select([slave], [], [], 0)  # makes the kernel deliver what it still holds
            return bool(struct.unpack("i", fcntl.ioctl(slave, termios.FIONREAD, bytes(4)))[0])
        finally:
            os.close(slave)

    def _poll(self, events: int, timeout_ms: int | None) -> int:
        poller = select.poll()
        poller.register(self._master, events)
        return sum(ready for _, ready in poller.poll(timeout_ms))

    def _require_reader(self, events: int) -> None:
        if events & select.POLLHUP:
            raise RailedgeError(f"the reader closed {self.path} before the recording ended.")
