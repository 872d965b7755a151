"""The made-up line through the daemon's decoder, captures, pipeline and log, in reads as small as a port's."""

import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from railedge.edge.bench.made_up_line import MadeUpLine
from railedge.edge.daemon.captures import CaptureStore, captures_path
from railedge.edge.log.acquisitions import Origin
from railedge.edge.log.formats import LOG
from railedge.edge.log.results import read_batches
from railedge.edge.log.runs import STAGES, RunStatus, recent_timings
from railedge.edge.pipeline.entries import Entry, PassBatch
from railedge.edge.pipeline.installation import Installation
from railedge.edge.pipeline.log_writer import LogWriter
from railedge.edge.pipeline.pipeline import Pipeline
from railedge.edge.position.locator import Location
from railedge.edge.table import Columns, joined
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.captures.notes import Note
from railedge.firmware_bridge.common.messages import logger
from railedge.firmware_bridge.common.times import DatedBy
from railedge.firmware_bridge.link.port import GATHER_S
from railedge.firmware_bridge.wire.codec import make_decoder, make_encoder

if TYPE_CHECKING:
    from railedge.edge.runtimes.networks import Networks

WARM_UP_VISITS = 16  # so that each timed pass has a history to date it by
_BEGAN_S = 1.8e9


@dataclass(frozen=True)
class ChainTimes:
    stages_ms: dict[str, Array]  # by pass; with `latency`, and `store` for the commit that follows it
    reading_share: float  # of a core, for decoding, capturing and buffering samples
    busy_ms_a_pass: float  # beyond that
    shares_with: dict[str, float]  # of the passes, by the result that they got


def time_chain(line: MadeUpLine, installation: Installation, networks: "Networks | None", log_path: Path) -> ChainTimes:
    config = line.config
    status = RunStatus(source="bench", deadline_ms=config.deadline_ms)
    store_ms = []
    reading_s: list[float] = []
    passing_s = 0.0
    size = max(1, round(GATHER_S * config.sensor.rate_hz))
    with (
        closing(LogWriter(installation, networks, log_path, status, time.time)) as log,
        closing(CaptureStore(captures_path(log_path), config, Note, _tell)) as captures,
    ):

        def store(entry: Entry) -> bool:
            log.write(entry)
            if isinstance(entry, PassBatch) and not entry.passes[0].is_revision:
                store_ms.append((time.monotonic_ns() - log.passes.commit_began_ns) / 1e6)
            return True

        pipeline = Pipeline(installation, networks, status, store)
        for number in range(line.visits):
            whole = line.visit(number)
            is_timed = number >= WARM_UP_VISITS
            if number == WARM_UP_VISITS:
                untimed = status.passes
                store_ms = []
            encoder = make_encoder(config, config.sensor.format)
            decoder = make_decoder(config)
            step = size if is_timed else len(whole)
            for data in [encoder.encode(whole.part(start, start + step)) for start in range(0, len(whole), step)]:
                arrived_ns = time.monotonic_ns()
                passes = status.passes
                blocks = decoder.feed(data)
                decode_ms = (time.monotonic_ns() - arrived_ns) / 1e6
                for block in blocks:
                    if not pipeline.is_reading(block.stream):
                        origin = Origin(str(number), _BEGAN_S + number * config.step_s, DatedBy.STATED)
                        pipeline.begin_stream(block, origin).locate(Location(line.start_m))
                    captures.write(block, _BEGAN_S)
                    pipeline.push(block, arrived_ns, decode_ms)
                taken_s = (time.monotonic_ns() - arrived_ns) / 1e9
                if is_timed and status.passes == passes:
                    reading_s.append(taken_s)
                elif is_timed:
                    passing_s += taken_s
            if is_timed:
                started_s = time.monotonic()
                log.beat()
                while log.catch_up_a_little():
                    pass
                passing_s += time.monotonic() - started_s
    timed = status.passes - untimed
    results: Columns = dict.fromkeys(["chi", "life_left", "chi_forecast", "days_to_limit"], float)
    with closing(LOG.open_to_read(log_path)) as db:
        stages_ms = recent_timings(db, run_id=1, stages=("latency", *STAGES), most=timed)
        table = joined(read_batches(db, results), results)
    return ChainTimes(
        stages_ms=stages_ms | {"store": np.array(store_ms)},
        reading_share=float(np.mean(reading_s or [0.0])) * config.sensor.rate_hz / size,
        busy_ms_a_pass=1000 * passing_s / timed,
        shares_with={name: round(float(np.isfinite(cells[-timed:]).mean()), 2) for name, cells in table.items()},
    )


def _tell(kind: str, message: str) -> None:
    logger.warning(message)
