"""Playing samples into a pseudo-terminal, which a reader opens like a serial port.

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
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise

from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.settings import FeedSettings
from railedge.firmware_bridge.wire import WireFormat
from railedge.firmware_bridge.wire.codec import make_encoder

_POLL_S = 0.005
_FLUSH_WAIT_MS = 1000  # a reader such as cat never flushes

_SLICE_S = 0.01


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

    def __exit__(self, *_: object) -> None:
        os.close(self._master)

    def wait_for_reader(self, give_up: Callable[[], bool] = lambda: False) -> None:
        while not give_up():
            events = self._poll(select.POLLIN, _FLUSH_WAIT_MS)
            if events & select.POLLHUP:
                time.sleep(_POLL_S)
            elif not events:
                # The reader may have opened the port at the very end of that wait, so wait once more for its flush.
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


def serve(
    blocks: Iterator[SampleBlock], settings: FeedSettings, wire_format: WireFormat, speedup: float | None
) -> None:
    """Opens a port, prints its path, and plays the blocks to whoever opens it."""
    first = next(blocks)  # a bad file is refused before anyone waits on its port
    with PseudoTerminal() as terminal:
        print(terminal.path, flush=True)
        logger.info(f"Waiting for a reader, such as: railedge run --port {terminal.path}")
        terminal.wait_for_reader()
        sent = play(chain([first], blocks), terminal, settings, wire_format, speedup)
    logger.info(f"Sent {sent:,} samples.")


def play(
    blocks: Iterable[SampleBlock],
    terminal: PseudoTerminal,
    settings: FeedSettings,
    wire_format: WireFormat,
    speedup: float | None,
) -> int:
    """Sends the blocks at `speedup` times their true pace, or as fast as possible for None. Returns the count."""
    encoder = make_encoder(settings, wire_format)
    sent = 0
    stream = None
    origin_s = 0.0
    for block in blocks:
        sent += len(block)
        if speedup is None:
            terminal.write(encoder.encode(block))
            continue
        if block.stream is not stream:
            stream = block.stream
            origin_s = time.monotonic() - settings.elapsed_s(block.first_index) / speedup
        size = max(1, round(settings.sensor.rate_hz * _SLICE_S * speedup))
        window = settings.position.window_samples or len(block)  # no slice may span a fixed site's pause
        window_starts = range(-block.first_index % window, len(block), window)
        cuts = sorted({*range(0, len(block), size), *window_starts, len(block)})
        for start, stop in pairwise(cuts):
            part = block.part(start, stop)
            data = encoder.encode(part)
            # Each deadline counts from the start, so that late wake-ups do not add up.
            due_s = origin_s + settings.elapsed_s(part.end_index - 1) / speedup
            time.sleep(max(0.0, due_s - time.monotonic()))
            terminal.write(data)
    terminal.drain()
    return sent
