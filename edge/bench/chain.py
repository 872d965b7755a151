"""The made-up line through the daemon's decoder, captures, pipeline and log, in reads as small as a port's."""

import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from railedge.edge.bench.made_up_line import MadeUpLine
from railedge.edge.daemon.captures import CaptureStore, captures_path
from railedge.edge.daemon.clock import Timekeeper
from railedge.edge.log.acquisitions import Origin
from railedge.edge.log.database import open_log
from railedge.edge.log.runs import STAGES, RunStatus
from railedge.edge.pipeline.installation import Installation
from railedge.edge.pipeline.log_writer import Job, LogWriter
from railedge.edge.pipeline.pipeline import Pipeline
from railedge.edge.position.locator import Location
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
_TIMED = "SELECT {} FROM timings JOIN derived USING (pass_id) WHERE pass_id > ?"


@dataclass(frozen=True)
class ChainTimes:
    stages_ms: dict[str, Array]  # by pass; with `latency`, and `store` for the commit that follows it
    reading_share: float  # of a core, for decoding, capturing and buffering samples
    busy_ms_a_pass: float  # beyond that
    shares_with: dict[str, float]  # of the passes, by the result that they got


def time_chain(line: MadeUpLine, installation: Installation, networks: "Networks | None", log_path: Path) -> ChainTimes:
    config = line.config
    status, store_ms = RunStatus(source="bench", deadline_ms=config.deadline_ms), []
    reading_s: list[float] = []
    passing_s = 0.0
    size = max(1, round(GATHER_S * config.sensor.rate_hz))
    with (
        closing(LogWriter(installation, networks, log_path, status, Timekeeper(None, _tell))) as log,
        closing(CaptureStore(captures_path(log_path), config, Note, _tell)) as captures,
    ):

        def store(job: Job, _: int) -> bool:
            job(log)
            store_ms.append(log.commit_ms)
            return True

        pipeline = Pipeline(installation.site.survey, status, store, say=lambda _: None)
        for number in range(line.visits):
            whole, is_timed = line.visit(number), number >= WARM_UP_VISITS
            if number == WARM_UP_VISITS:
                untimed, store_ms = status.passes, []
            encoder, decoder = make_encoder(config, config.sensor.format), make_decoder(config)
            step = size if is_timed else len(whole)
            for data in [encoder.encode(whole.part(start, start + step)) for start in range(0, len(whole), step)]:
                arrived_ns, passes = time.monotonic_ns(), status.passes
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
                passing_s += taken_s * (is_timed and status.passes > passes)
            if is_timed:
                started_s = time.monotonic()
                log.tend()
                passing_s += time.monotonic() - started_s
    names = ("latency", *STAGES)
    results = {"chi": "chi", "life_left": "life_left", "chi_forecast": "forecast", "days_to_limit": "days_to_limit"}
    columns = [*(f"{name}_ms" for name in names), *(f"{column} IS NOT NULL" for column in results.values())]
    with closing(open_log(log_path)) as db:
        rows = np.array([tuple(row) for row in db.execute(_TIMED.format(", ".join(columns)), (untimed,))])
    return ChainTimes(
        stages_ms=dict(zip(names, rows.T, strict=False)) | {"store": np.array(store_ms)},
        reading_share=float(np.mean(reading_s or [0.0])) * config.sensor.rate_hz / size,
        busy_ms_a_pass=1000 * passing_s / len(rows),
        shares_with=dict(zip(results, rows[:, len(names) :].mean(axis=0).round(2).tolist(), strict=True)),
    )


def _tell(kind: str, message: str) -> None:
    logger.info(message)
