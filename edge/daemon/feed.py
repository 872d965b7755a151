"""The serial ports of a car, as named and dated blocks of samples with their notes."""

import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from railedge.edge.config import Config
from railedge.edge.daemon.clock import Timekeeper, uptime_s
from railedge.edge.daemon.link_watch import FLOWING, LinkWatch
from railedge.edge.daemon.stream_timer import StreamTimer
from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.captures.notes import Dating, Note, Place, notes_of
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.gnss import Fix, NmeaDecoder
from railedge.firmware_bridge.link.port import Chunk, LinkEvent, PortReader
from railedge.firmware_bridge.wire.codec import make_decoder

_WAKE_S = 0.1
_MOST_WAITING_FIXES = 50
_MOST_STREAMS_TO_REDATE = 5000
_OVERLOAD = "Analysis has fallen behind the port. Passes are dropped until it catches up."
_GNSS_MESSAGES = {LinkEvent.LOST: "The GNSS port has gone.", LinkEvent.RESTORED: "The GNSS port is back."}


@dataclass(frozen=True)
class Arrival:
    block: SampleBlock
    arrived_ns: int
    decode_ms: float
    is_overdue: bool  # there is no time to measure it


class LiveFeed:
    def __init__(self, config: Config, samples: PortReader, gnss: PortReader | None, last_run_s: float | None) -> None:
        self.report: Callable[[str, str], None] = lambda _, message: logger.warning(message)
        self.decoder = make_decoder(config)
        self.clock = Timekeeper(last_run_s, self._report)
        self.link = LinkWatch(config, self._report, time.monotonic())
        self.dating: Dating | None = None  # of the present stream
        self.told: Place | None = None  # goes with the next block
        self._config = config
        self._samples = samples
        self._gnss = gnss
        self._nmea = NmeaDecoder()
        self._fixes: deque[tuple[int, Fix]] = deque(maxlen=_MOST_WAITING_FIXES)
        self._timers: deque[StreamTimer] = deque(maxlen=_MOST_STREAMS_TO_REDATE)
        self._source: Stream | None = None
        self._is_overloaded = False

    @property
    def is_idle(self) -> bool:
        return self._samples.is_empty

    def arrivals(self) -> Iterator[Arrival | None]:
        """Yields None between reads, and at least ten times a second, until the feed is stopped."""
        checked_s = 0.0
        while (item := self._samples.take(_WAKE_S)) is not LinkEvent.ENDED:
            now_s = time.monotonic()
            if now_s - checked_s > _WAKE_S:
                checked_s = now_s
                self.clock.check_system_clock()
            self._gather_fixes()
            if isinstance(item, Chunk):
                yield from self._decode(item)
            elif item is LinkEvent.OVERRUN:
                self.decoder.skip()
                self._set_overloaded(True)
                if self._timers:
                    self._timers[-1].rate.forget()
            elif item is LinkEvent.LOST:
                self.decoder.restart()
                self.link.on_lost()
                self._source = None
            elif item is LinkEvent.RESTORED:
                self.link.on_restored(now_s)
            self.link.check(now_s)
            yield None
        self.link.on_end()

    def redated(self) -> list[tuple[Stream, Dating]]:
        """The streams so far, once a better source has moved their dates."""
        return [(timer.stream, timer.dating) for timer in self._timers if timer.redate()]

    def problems(self) -> list[str]:
        found = [self.link.problem(time.monotonic())]
        if self._is_overloaded:
            found.append(_OVERLOAD)
        if self.dating and not self.dating.dated_by:
            found.append("The clock is not set, so passes are undated.")
        if self.dating and self.dating.wrong_rate_from is not None:
            found.append("Samples do not arrive at sensor.rate_hz.")
        return [problem for problem in found if problem]

    def _report(self, kind: str, message: str) -> None:
        self.report(kind, message)

    def _decode(self, chunk: Chunk) -> Iterator[Arrival]:
        started_ns = time.monotonic_ns()
        rejected = self.decoder.rejected
        try:
            blocks = self.decoder.feed(chunk.data)
        except RailedgeError as error:
            if not self.link.has_ever_flowed:  # the config is wrong, and someone is there to correct it
                raise
            self.decoder.restart()
            self.link.on_misfit(str(error))
            blocks = []
        decode_ms = (time.monotonic_ns() - started_ns) / 1e6
        waited_s = (started_ns - chunk.arrived_ns) / 1e9
        limit_s = self._config.latency.drop_after_s
        self._set_overloaded(not self._samples.can_wait and waited_s > limit_s / (10 if self._is_overloaded else 1))
        has_noise = self.decoder.rejected > rejected
        for block in blocks:
            noted = self._noted(block, chunk.arrived_ns, takes_fixes=block is blocks[-1])
            yield Arrival(noted, chunk.arrived_ns, decode_ms, self._is_overloaded)
        self.link.on_input(time.monotonic(), len(chunk.data), has_samples=bool(blocks), has_noise=has_noise)

    def _set_overloaded(self, is_overloaded: bool) -> None:
        if is_overloaded and not self._is_overloaded:
            self.report("overload", _OVERLOAD)
        elif self._is_overloaded and not is_overloaded:
            self.report("caught_up", "Analysis has caught up with the port.")
        self._is_overloaded = is_overloaded

    def _noted(self, block: SampleBlock, arrived_ns: int, *, takes_fixes: bool) -> SampleBlock:
        is_new = block.stream is not self._source
        was_flowing = self._source is not None and self.link.state in FLOWING
        self._source = block.stream
        dating = None
        if is_new and was_flowing:
            self.report("restarted", "The sender has restarted.")
        if block.stream.acquisition:  # a capture, which brings its own notes
            self.dating = next((note.dating for note in reversed(notes_of(block)) if note.dating), self.dating)
        else:
            arrived_s = _as_uptime(arrived_ns)
            if is_new:
                is_paced = self._samples.is_paced
                self._timers.append(
                    StreamTimer(self._config, self.clock, self._report, block, arrived_s, is_paced=is_paced)
                )
            timer = self._timers[-1]
            block = timer.add(block, arrived_s)
            dating = None if timer.dating is self.dating else timer.dating
            self.dating = timer.dating
        fixes = self._fixes_until(arrived_ns, block.end_index) if takes_fixes and self._fixes else ()
        if dating or fixes or self.told:
            block = replace(block, notes=(*block.notes, Note(dating=dating, told=self.told, fixes=fixes).body()))
            self.told = None
        return block

    def _gather_fixes(self) -> None:
        while self._gnss and (item := self._gnss.take(0)) is not None:
            if isinstance(item, Chunk):
                for fix in self._nmea.feed(item.data):
                    self._fixes.append((item.arrived_ns, fix))
                    self.clock.add_fix(fix, _as_uptime(item.arrived_ns) - self._config.position.gnss_delay_s)
            elif item in _GNSS_MESSAGES:
                self.report(f"gnss_{item.name.lower()}", _GNSS_MESSAGES[item])

    def _fixes_until(self, arrived_ns: int, end_index: int) -> tuple[tuple[float, Fix], ...]:
        """The two ports share only the clock of their arrival."""
        rate_hz = self._config.sensor.rate_hz
        delay_s = self._config.position.gnss_delay_s
        due = [self._fixes.popleft() for _ in range(sum(ns <= arrived_ns for ns, _ in self._fixes))]
        return tuple((end_index - ((arrived_ns - ns) / 1e9 + delay_s) * rate_hz, fix) for ns, fix in due)


def _as_uptime(monotonic_ns: int) -> float:
    return uptime_s() - (time.monotonic_ns() - monotonic_ns) / 1e9


@contextmanager
def open_feed(port: str, config: Config, *, wait: bool = False, last_run_s: float | None = None) -> Iterator[LiveFeed]:
    """SIGTERM and Ctrl-C end the reading, and what was read is still delivered."""
    position = config.position
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.getsignal(number))
        gnss = None
        if position.gnss_port:
            gnss = stack.enter_context(PortReader(position.gnss_port, position.gnss_baud, wait=wait))
        samples = PortReader(port, config.sensor.baud, wait=wait)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: samples.stop())
        yield LiveFeed(config, stack.enter_context(samples), gnss, last_run_s)
