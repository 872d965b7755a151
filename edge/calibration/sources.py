"""Passes for a calibration, from recordings or from a live port."""

from collections.abc import Iterable, Iterator

from railedge.edge.config import Config
from railedge.edge.passes.cutter import PassCutter
from railedge.edge.passes.rail_pass import Pass
from railedge.edge.service.daemon import stopping_on_signals
from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.link.port import Chunk, LinkEvent, PortReader
from railedge.firmware_bridge.wire.codec import make_decoder


def cut_passes(blocks: Iterable[SampleBlock], config: Config) -> Iterator[Pass]:
    cutter = None
    for block in blocks:
        if cutter is None or block.stream is not cutter.stream:
            yield from cutter.finish() if cutter else ()
            cutter = PassCutter(config, block.stream)
        yield from cutter.push(block, 0)
    yield from cutter.finish() if cutter else ()


def live_blocks(port: str, config: Config) -> Iterator[SampleBlock]:
    """Ends at Ctrl-C, or when the port goes."""
    reader, decoder = PortReader(port, config.sensor.baud), make_decoder(config)
    with stopping_on_signals(reader), reader:
        while not isinstance(item := reader.take(0.1), LinkEvent):
            if isinstance(item, Chunk):
                yield from decoder.feed(item.data)
