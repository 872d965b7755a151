"""The pipeline fed from a serial port, until it is told to stop."""

import secrets
import time

from railedge.edge.config import Config
from railedge.edge.position.locator import Location, Locator
from railedge.edge.service.live_feed import LiveFeed
from railedge.edge.service.pipeline import Origin, Pipeline
from railedge.firmware_bridge.blocks import SampleBlock


def serve(feed: LiveFeed, pipeline: Pipeline, config: Config, location: Location | None) -> None:
    locator: Locator | None = None
    for arrival in feed.arrivals(pipeline.report):
        if arrival is None:
            pipeline.status.frames_rejected = feed.decoder.rejected
            location = pipeline.heartbeat() or location
            continue
        if locator is None or not pipeline.is_reading(arrival.block.stream):
            before = locator
            locator, _ = pipeline.begin_stream(arrival.block.stream, _origin_of(arrival.block, config))
            if before:
                locator.resume(before.leg)
        if location:
            locator.locate(location)
            location = None
        arrival.guide(locator)
        pipeline.push(arrival.block, arrival.arrived_ns, arrival.decode_ms)


def _origin_of(block: SampleBlock, config: Config) -> Origin:
    if block.stream.start_s is not None:
        return Origin(f"live-{block.stream.start_s!r}", block.stream.start_s)  # the same when it is replayed
    return Origin(secrets.token_hex(16), time.time() - config.elapsed_s(block.first_index), follows_clock=True)
