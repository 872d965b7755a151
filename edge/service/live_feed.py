"""The serial ports of a car: blocks of samples, and the fixes that came with them."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from railedge.edge.config import Config
from railedge.edge.position.locator import Locator
from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.gnss.nmea import Fix, NmeaDecoder
from railedge.firmware_bridge.link.port import Chunk, LinkEvent, PortReader
from railedge.firmware_bridge.wire.codec import make_decoder

_WAKE_S = 0.1
_UNREADABLE_BYTES = 1 << 15
_MOST_WAITING_FIXES = 100
_MESSAGES = {
    LinkEvent.LOST: "The port has gone. Waiting for it to return.",
    LinkEvent.RESTORED: "The port is back.",
    LinkEvent.OVERRUN: "Analysis fell behind the port, and input was dropped.",
}


@dataclass(frozen=True)
class Arrival:
    block: SampleBlock
    arrived_ns: int
    decode_ms: float
    fixes: list[tuple[float, Fix]]  # each with the number of its sample

    def guide(self, locator: Locator) -> None:
        for index, fix in self.fixes:
            locator.add_fix(index, fix)


class LiveFeed:
    def __init__(self, config: Config, samples: PortReader, gnss: PortReader | None) -> None:
        self.decoder = make_decoder(config)
        self._config, self._samples, self._gnss = config, samples, gnss
        self._nmea = NmeaDecoder()
        self._fixes: list[tuple[int, Fix]] = []
        self._unreadable_bytes = 0

    def arrivals(self, report: Callable[[str, str], None]) -> Iterator[Arrival | None]:
        """Yields None between reads, and at least ten times a second, until the feed is stopped."""
        while (item := self._samples.take(_WAKE_S)) is not LinkEvent.ENDED:
            self._gather_fixes(report)
            if isinstance(item, Chunk):
                yield from self._decode(item, report)
            elif item is not None:
                report(f"link_{item.name.lower()}", _MESSAGES[item])
                if item is LinkEvent.OVERRUN:
                    self.decoder.skip()
                elif item is LinkEvent.LOST:
                    self.decoder.restart()
            yield None

    def _decode(self, chunk: Chunk, report: Callable[[str, str], None]) -> Iterator[Arrival]:
        started_ns, sensor = time.monotonic_ns(), self._config.sensor
        blocks = self.decoder.feed(chunk.data)
        decode_ms = (time.monotonic_ns() - started_ns) / 1e6
        before = self._unreadable_bytes
        self._unreadable_bytes = 0 if blocks else before + len(chunk.data)
        if before < _UNREADABLE_BYTES <= self._unreadable_bytes:
            report(
                "unreadable",
                f"Bytes arrive, but no samples. Check sensor.format ({sensor.format}), "
                f"sensor.baud ({sensor.baud}) and sensor.columns against what the sensor sends.",
            )
        for block in blocks:
            fixes = self._fixes_until(chunk.arrived_ns, block.end_index) if block is blocks[-1] else []
            yield Arrival(block, chunk.arrived_ns, decode_ms, fixes)

    def _gather_fixes(self, report: Callable[[str, str], None]) -> None:
        while self._gnss and (item := self._gnss.take(0)) is not None:
            if isinstance(item, Chunk):
                self._fixes += [(item.arrived_ns, fix) for fix in self._nmea.feed(item.data)]
                del self._fixes[:-_MOST_WAITING_FIXES]
            elif item in _MESSAGES:
                report(f"gnss_{item.name.lower()}", f"GNSS: {_MESSAGES[item]}")

    def _fixes_until(self, arrived_ns: int, end_index: int) -> list[tuple[float, Fix]]:
        """The two ports share only the clock of their arrival."""
        rate_hz, delay_s = self._config.sensor.rate_hz, self._config.position.gnss_delay_s
        due = [(ns, fix) for ns, fix in self._fixes if ns <= arrived_ns]
        del self._fixes[: len(due)]
        return [(end_index - ((arrived_ns - ns) / 1e9 + delay_s) * rate_hz, fix) for ns, fix in due]


@contextmanager
def open_feed(port: str, config: Config) -> Iterator[LiveFeed]:
    """SIGTERM and Ctrl-C end the reading, and what was read is still delivered."""
    position = config.position
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.getsignal(number))
        gnss = None
        if position.source == "gnss" and position.gnss_port:
            gnss = stack.enter_context(PortReader(position.gnss_port, position.gnss_baud))
        samples = PortReader(port, config.sensor.baud)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: samples.stop())
        yield LiveFeed(config, stack.enter_context(samples), gnss)
