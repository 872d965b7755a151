"""Reading a serial port on a thread of its own, so that analysis never keeps bytes waiting."""

import errno
import fcntl
import os
import queue
import select
import termios
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from types import TracebackType

import serial

from railedge.firmware_bridge.common.messages import RailedgeError, logger

QUEUE_BYTES = 32_000_000  # over 30 s of any real line
_PSEUDO_QUEUE_BYTES = 1_000_000
_CHUNK_COST_BYTES = 200
# Each chunk costs the analysis much the same, whatever its size.
GATHER_S, _CHUNK_BYTES = 0.02, 1 << 17
_QUIET_MS, _IDLE_MS = 2, 100
_TRICKLE_BYTES = 512
_RETRY_S = 0.2
_PSEUDO = "/dev/pts/"
_FAILURES = (OSError, ValueError, termios.error)
_ALIAS_FOLDERS = (Path("/dev/serial/by-id"), Path("/dev/serial/by-path"))
_REMEDIES = {
    errno.ENOENT: "it does not exist. Check the cable, and look in /dev/serial/by-id",
    errno.EACCES: "permission denied. Add this user to the group dialout",
    errno.EAGAIN: "another program has it open. Stop that program",
    errno.EBUSY: "another program has it open. Stop that program",
}


class LinkEvent(Enum):
    LOST = auto()
    RESTORED = auto()
    OVERRUN = auto()
    ENDED = auto()


@dataclass(frozen=True)
class Chunk:
    data: bytes
    arrived_ns: int  # of its first byte, on the monotonic clock


def lasting_name(path: Path, folders: Sequence[Path] = _ALIAS_FOLDERS) -> Path:
    """A device that was ttyACM0 may return as ttyACM1, but keeps the names that udev gives it."""
    aliases = (alias for folder in folders for alias in sorted(folder.glob("*")) if alias.resolve() == path.resolve())
    return path if path.is_symlink() else next(aliases, path)


class PortReader:
    """Opens the port at once, so that a wrong one is refused, and reopens it after a loss."""

    def __init__(self, path: str, baud: int, queue_bytes: int = QUEUE_BYTES, *, wait: bool = False) -> None:
        """With `wait`, a port that cannot be opened yet counts as lost."""
        self._path, self._baud = Path(path), baud
        # A closed pseudo-terminal never returns: its number goes to someone else's terminal.
        self.can_wait = path.startswith(_PSEUDO)
        self.is_paced = True  # by the sensor's own clock
        self._queue: queue.SimpleQueue[Chunk | LinkEvent] = queue.SimpleQueue()
        self._queued_bytes = self._taken_bytes = 0  # each is written by one thread only
        self._most_bytes, self._has_overrun = queue_bytes, False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="port", daemon=True)
        self._port: serial.Serial | None = None
        try:
            self._port = self._open()
        except _FAILURES as error:
            fallback = f"it is not a serial port that runs at {baud} baud. Read files with `railedge analyze`"
            problem = f"cannot open the port {path}: {_REMEDIES.get(getattr(error, 'errno', None) or 0, fallback)}."
            if not wait:
                raise RailedgeError(problem) from None
            logger.warning(f"For now, railedge {problem}")

    def __enter__(self) -> "PortReader":
        self._thread.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.stop()
        while self._thread.is_alive():
            self.take(0.01)

    @property
    def is_empty(self) -> bool:
        return self._queue.empty()

    def stop(self) -> None:
        """Ends the reading. What was read stays to be taken, followed by ENDED."""
        self._stopping.set()

    def take(self, timeout_s: float) -> Chunk | LinkEvent | None:
        """None after the timeout."""
        try:
            item = self._queue.get(timeout=timeout_s)
        except queue.Empty:
            return None
        self._taken_bytes += len(item.data) + _CHUNK_COST_BYTES if isinstance(item, Chunk) else 0
        return item

    def _open(self) -> serial.Serial:
        port = serial.Serial(str(self._path), self._baud, timeout=0.1, exclusive=True)
        self._device = self._path.resolve()
        self._path = lasting_name(self._path)
        self.is_paced = not str(self._device).startswith(_PSEUDO)
        if self.is_paced:
            with suppress(*_FAILURES):  # not every driver has these
                fcntl.ioctl(port, termios.TIOCEXCL)  # pyserial's lock is only advisory
                port.set_low_latency_mode(True)
        return port

    def _serve(self) -> None:
        try:
            while True:
                if self._port:
                    # Closing at once lets the kernel give the device its old name again.
                    with suppress(*_FAILURES), self._port:
                        self._read_until_stopped(self._port)
                if self.can_wait or self._stopping.is_set():
                    return
                self._queue.put(LinkEvent.LOST)
                if not self._reopen():
                    return
                self._queue.put(LinkEvent.RESTORED)
        finally:
            self._queue.put(LinkEvent.ENDED)

    def _reopen(self) -> bool:
        while not self._stopping.wait(_RETRY_S):
            with suppress(*_FAILURES):
                self._port = self._open()
                return True
        return False

    def _read_until_stopped(self, port: serial.Serial) -> None:
        """Reads the descriptor itself, since pyserial's own reads cost more than the decoding does."""
        poller, descriptor = select.poll(), port.fileno()
        poller.register(descriptor, select.POLLIN)
        gathered, arrived_ns = bytearray(), 0
        try:
            while not self._stopping.is_set():
                if not poller.poll(_QUIET_MS if gathered else _IDLE_MS):
                    if not gathered and self._path.exists() and self._path.resolve() != self._device:
                        return  # the name has moved on to another device
                    self._pass_on(gathered, arrived_ns)
                    continue
                arrived_ns = arrived_ns if gathered else time.monotonic_ns()
                if not (data := os.read(descriptor, _CHUNK_BYTES)):
                    return  # ready, yet empty: it has been unplugged
                gathered += data
                if len(gathered) >= _CHUNK_BYTES or time.monotonic_ns() - arrived_ns >= GATHER_S * 1e9:
                    self._pass_on(gathered, arrived_ns)
                elif len(data) < _TRICKLE_BYTES:
                    time.sleep(_QUIET_MS / 1000)
        finally:
            self._pass_on(gathered, arrived_ns)

    def _pass_on(self, gathered: bytearray, arrived_ns: int) -> None:
        """A pseudo-terminal's writer can wait for us. A UART cannot, and would lose bytes unseen."""
        while self.can_wait and self._queued_bytes - self._taken_bytes > _PSEUDO_QUEUE_BYTES:
            time.sleep(_QUIET_MS / 1000)
        if gathered and self._queued_bytes - self._taken_bytes > self._most_bytes:
            self._has_overrun = True
        elif gathered:
            if self._has_overrun:
                self._queue.put(LinkEvent.OVERRUN)
            self._queued_bytes, self._has_overrun = self._queued_bytes + len(gathered) + _CHUNK_COST_BYTES, False
            self._queue.put(Chunk(bytes(gathered), arrived_ns))
        gathered.clear()
