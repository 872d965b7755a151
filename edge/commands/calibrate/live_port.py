"""Blocks and passes for a calibration, from a live port."""

import time
from collections.abc import Iterator

from railedge.edge.config import Config
from railedge.edge.daemon.feed import Arrival, open_feed
from railedge.edge.passes.cutter import PassCutter
from railedge.edge.passes.rail_pass import Pass
from railedge.edge.pipeline.guidance import guide
from railedge.edge.position.locator import Location
from railedge.edge.position.survey import Survey
from railedge.firmware_bridge.captures.notes import notes_of
from railedge.firmware_bridge.common.messages import RailedgeError, logger

_PATIENCE_S = 8.0


def live_passes(port: str, survey: Survey, start_m: float | None) -> Iterator[Pass]:
    cutter = None
    for arrival in live_arrivals(port, survey.config):
        if cutter is None or arrival.block.stream is not cutter.stream:
            is_first = cutter is None
            cutter = PassCutter(survey, arrival.block.stream)
            if is_first and start_m is not None:
                cutter.locator.locate(Location(start_m))
        guide(cutter.locator, notes_of(arrival.block))
        yield from cutter.push(arrival.block, arrival.arrived_ns)
        while cutter.locator.notices:
            logger.info(cutter.locator.notices.pop(0))


def live_arrivals(port: str, config: Config) -> Iterator[Arrival]:
    """Ends at Ctrl-C."""
    patience_s = _PATIENCE_S + (config.position.interval_s or 0)
    heard_s = time.monotonic()
    with open_feed(port, config) as feed:
        for arrival in feed.arrivals():
            if arrival:
                yield arrival
                heard_s = time.monotonic()
            elif time.monotonic() - heard_s > patience_s:
                raise RailedgeError(
                    f"no samples came from {port} for {patience_s:g} s. Check the sensor's supply and cable, "
                    "sensor.baud and sensor.format."
                )
