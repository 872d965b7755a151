"""Reading a serial port on a thread of its own, so that analysis never keeps bytes waiting."""

import errno
import queue
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from types import TracebackType

import serial

from railedge.firmware_bridge.errors import RailedgeError

# A read brings at most the kernel's 4 kB, so this is 32 MB, and at least 30 s of any real line.
QUEUE_READS = 8192
_GATHER_S = 0.004
_RETRY_S = 0.5
_SMALL_READ_BYTES = 1024
_BATCH_BYTES = 1 << 16
_BATCH_NS = 5_000_000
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
    arrived_ns: int  # on the monotonic clock, and never later than the true arrival


class PortReader:
    """Opens the port at once, so that a wrong one is refused, and reopens it after a loss."""

    def __init__(self, path: str, baud: int, queue_reads: int = QUEUE_READS) -> None:
        self._path, self._baud = path, baud
        # A closed pseudo-terminal never returns: its number goes to someone else's terminal.
        self._is_pseudo = path.startswith("/dev/pts/")
        self._queue: queue.Queue[Chunk | LinkEvent] = queue.Queue(queue_reads)
        self._held: Chunk | LinkEvent | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="port", daemon=True)
        try:
            self._port = self._open()
        except (OSError, ValueError) as error:
            fallback = f"it is not a serial port that runs at {baud} baud. Read files with `railedge analyze`"
            remedy = _REMEDIES.get(getattr(error, "errno", None) or 0, fallback)
            raise RailedgeError(f"cannot open the port {path}: {remedy}.") from None

    def __enter__(self) -> "PortReader":
        self._thread.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.stop()
        while self._thread.is_alive():
            self.take(0.01)

    def stop(self) -> None:
        """Ends the reading. What was read stays to be taken, followed by ENDED."""
        self._stopping.set()

    def take(self, timeout_s: float) -> Chunk | LinkEvent | None:
        """The next event, or the next reads that arrived together. None after the timeout."""
        first, self._held = self._held, None
        try:
            first = first or self._queue.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if not isinstance(first, Chunk):
            return first
        data = bytearray(first.data)
        while len(data) < _BATCH_BYTES and not self._queue.empty():
            following = self._queue.get()
            if not isinstance(following, Chunk) or following.arrived_ns - first.arrived_ns > _BATCH_NS:
                self._held = following
                break
            data += following.data
        return Chunk(bytes(data), first.arrived_ns)

    def _open(self) -> serial.Serial:
        return serial.Serial(self._path, self._baud, timeout=0.1, exclusive=True)

    def _serve(self) -> None:
        try:
            while True:
                with suppress(OSError), self._port:
                    self._read_until_stopped()
                if self._is_pseudo or self._stopping.is_set():
                    return
                self._queue.put(LinkEvent.LOST)
                if not self._reopen():
                    return
                self._queue.put(LinkEvent.RESTORED)
        finally:
            self._queue.put(LinkEvent.ENDED)

    def _reopen(self) -> bool:
        while not self._stopping.wait(_RETRY_S):
            with suppress(OSError):
                self._port = self._open()
                return True
        return False

    def _read_until_stopped(self) -> None:
        overrun, emptied_ns = False, time.monotonic_ns()
        while not self._stopping.is_set():
            # Asking for more than is waiting would lose the bytes so far if the port then closed.
            waiting = self._port.in_waiting
            data = self._port.read(waiting or 1)
            now_ns = time.monotonic_ns()
            arrived_ns, emptied_ns = emptied_ns if waiting else now_ns, now_ns
            if not data:
                continue
            # A pseudo-terminal's writer can wait for us. A UART cannot, and would lose bytes unseen.
            if self._queue.qsize() >= self._queue.maxsize - 1 and not self._is_pseudo:
                overrun = True
                continue
            if overrun:
                self._queue.put(LinkEvent.OVERRUN)
                overrun = False
            self._queue.put(Chunk(data, arrived_ns))
            if 0 < waiting < _SMALL_READ_BYTES:
                time.sleep(_GATHER_S)
