"""The pipeline fed from a serial port, until it is told to stop."""

import secrets
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from railedge.edge.config import Config
from railedge.edge.service.pipeline import Origin, Pipeline
from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.link.port import Chunk, LinkEvent, PortReader
from railedge.firmware_bridge.wire.codec import make_decoder

_WAKE_S = 0.1
_UNREADABLE_BYTES = 1 << 15
_MESSAGES = {
    LinkEvent.LOST: "The port has gone. Waiting for it to return.",
    LinkEvent.RESTORED: "The port is back.",
    LinkEvent.OVERRUN: "Analysis fell behind the port, and input was dropped.",
}


class Daemon:
    def __init__(self, config: Config, pipeline: Pipeline) -> None:
        self._config, self._pipeline = config, pipeline
        self._decoder = make_decoder(config)
        self._unreadable_bytes = 0

    def serve(self, reader: PortReader) -> None:
        while (item := reader.take(_WAKE_S)) is not LinkEvent.ENDED:
            if isinstance(item, Chunk):
                self._on_chunk(item)
            elif item is not None:
                self._on_event(item)
            self._pipeline.heartbeat()

    def _on_chunk(self, chunk: Chunk) -> None:
        started_ns = time.monotonic_ns()
        blocks = self._decoder.feed(chunk.data)
        decode_ms = (time.monotonic_ns() - started_ns) / 1e6
        self._pipeline.status.frames_rejected = self._decoder.rejected
        self._pipeline.push(blocks, self._origin_of, chunk.arrived_ns, decode_ms)
        before, self._unreadable_bytes = (
            self._unreadable_bytes,
            0 if blocks else self._unreadable_bytes + len(chunk.data),
        )
        if before < _UNREADABLE_BYTES <= self._unreadable_bytes:
            sensor = self._config.sensor
            self._pipeline.report(
                "unreadable",
                f"Bytes arrive, but no samples. Check sensor.format ({sensor.format}), "
                f"sensor.baud ({sensor.baud}) and sensor.columns against what the sensor sends.",
            )

    def _on_event(self, event: LinkEvent) -> None:
        self._pipeline.report(f"link_{event.name.lower()}", _MESSAGES[event])
        if event is LinkEvent.OVERRUN:
            self._decoder.skip()
        elif event is LinkEvent.LOST:
            self._pipeline.end_stream()
            self._decoder.restart()

    def _origin_of(self, block: SampleBlock) -> Origin:
        if block.stream.start_s is not None:
            return Origin(secrets.token_hex(16), block.stream.start_s)
        start_s = time.time() - self._config.elapsed_s(block.first_index)
        return Origin(secrets.token_hex(16), start_s, follows_clock=True)


@contextmanager
def stopping_on_signals(reader: PortReader) -> Iterator[None]:
    """SIGTERM and Ctrl-C end the reading, and what was read is still analysed."""
    previous = {number: signal.signal(number, lambda *_: reader.stop()) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
