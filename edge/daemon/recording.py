"""A feed to one capture file, with no analysis."""

import math
import os
import secrets
from dataclasses import replace
from pathlib import Path

from railedge.edge.config import Config
from railedge.edge.daemon.feed import open_feed
from railedge.edge.pipeline.guidance import told_place
from railedge.edge.pipeline.recorded_runs import require_tacho
from railedge.firmware_bridge.captures.notes import Note
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.wire.frames import FrameEncoder


def record_feed(port: str, config: Config, out: Path, seconds: float | None, start_m: float | None) -> None:
    """Writes straight to `out`, so that whatever ends the recording leaves what came before."""
    if out.exists():
        raise RailedgeError(f"{out} exists already. Move it away, or give another --out.")
    if start_m is not None:
        require_tacho(config)
    encoder = FrameEncoder(config)
    stream = None
    samples = 0
    wanted = math.inf if seconds is None else math.ceil(seconds * config.sensor.rate_hz)
    with open_feed(port, config) as feed, out.open("xb") as file:
        feed.told = told_place(start_m)
        logger.info(f"Recording {port}. Ctrl-C ends it.")
        try:
            for arrival in feed.arrivals():
                if arrival is None:
                    if seconds and not samples and feed.link.state in ("silent", "unreadable"):
                        break
                    continue
                block = arrival.block.part(0, int(min(len(arrival.block), wanted - samples)))
                if block.stream is not stream:
                    stream = block.stream
                    head = Note(part=0, series=secrets.token_hex(4))
                    block = replace(block, notes=(head.body(), *block.notes))
                file.write(encoder.encode(block))
                file.flush()
                if (samples := samples + len(block)) >= wanted:
                    break
            os.fsync(file.fileno())
        finally:
            if not samples:
                out.unlink()
    if not samples:
        raise RailedgeError(f"no samples came from {port}. Try `railedge doctor --port {port}`.")
    logger.info(f"Wrote {samples:,} samples to {out}. Lines or frames rejected: {feed.decoder.rejected:,}.")
