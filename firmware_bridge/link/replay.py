"""Playing blocks of samples into a pseudo-terminal."""

import time
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.common.messages import logger
from railedge.firmware_bridge.link.pseudo_terminal import PseudoTerminal
from railedge.firmware_bridge.settings import FeedSettings, WireFormat
from railedge.firmware_bridge.wire.codec import make_encoder

_SLICE_S = 0.01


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
    """Sends the blocks at `speedup` times their true pace, or flat out for None. Returns the count."""
    encoder = make_encoder(settings, wire_format)
    sent, stream, origin_s = 0, None, 0.0
    for block in blocks:
        sent += len(block)
        if speedup is None:
            terminal.write(encoder.encode(block))
            continue
        if block.stream is not stream:
            stream, origin_s = (block.stream, time.monotonic() - settings.elapsed_s(block.first_index) / speedup)
        size = max(1, round(settings.sensor.rate_hz * _SLICE_S * speedup))
        window = settings.position.window_samples or len(block)  # no slice may span a fixed site's pause
        cuts = sorted(
            {*range(0, len(block), size), *range(-block.first_index % window, len(block), window), len(block)}
        )
        for start, stop in pairwise(cuts):
            part = block.part(start, stop)
            data = encoder.encode(part)
            # Each deadline counts from the start, so that late wake-ups do not add up.
            due_s = origin_s + settings.elapsed_s(part.end_index - 1) / speedup
            time.sleep(max(0.0, due_s - time.monotonic()))
            terminal.write(data)
    terminal.drain()
    return sent
