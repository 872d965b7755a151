"""The pipeline fed from recordings."""

import time
from dataclasses import replace

from railedge.edge.log.acquisitions import Acquisition, Origin
from railedge.edge.log.runs import RunStatus
from railedge.edge.pipeline.log_writer import Job, LogWriter
from railedge.edge.pipeline.pipeline import Pipeline
from railedge.edge.pipeline.recorded_runs import RecordedRun
from railedge.edge.position.survey import Survey
from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.captures.notes import Dating, notes_of
from railedge.firmware_bridge.common.messages import logger
from railedge.firmware_bridge.common.times import DatedBy, format_time


class FileAnalysis:
    """Undated recordings follow one another from the stated time, or begin with their fixes or their files."""

    def __init__(
        self, survey: Survey, log: LogWriter, status: RunStatus, start_s: float | None, restated: dict[str, Dating]
    ) -> None:
        self._restated = restated
        self._config, self._log, self._next_s = survey.config, log, start_s
        self._pipeline = Pipeline(survey, status, self._do)
        self._seen: set[str] = set()
        self._acquisition: Acquisition | None = None
        self._is_excerpt = False

    def analyze(self, run: RecordedRun) -> None:
        key, pipeline = run.recording.content_hash(), self._pipeline
        if key in self._seen:
            logger.warning(f"{run.recording.path} repeats an earlier file, and is skipped.")
            return
        self._seen.add(key)
        streams, end_s, read_ns = 0, self._next_s, time.monotonic_ns()
        for block in run.blocks():
            decode_ms = (time.monotonic_ns() - read_ns) / 1e6
            if not pipeline.is_reading(block.stream):
                self._end_stream(run, is_intact=False)
                origin = self._origin(run, block, f"{key}-{streams}" if streams else key, end_s)
                self._log.require_own(origin)
                locator, acquisition = pipeline.begin_stream(block, origin), self._log.enter(origin)
                self._acquisition, self._is_excerpt = acquisition, origin.is_excerpt
                run.guide(locator, block.stream, acquisition.start_s, self._config.sensor.rate_hz, is_first=not streams)
                if run.start_m is not None and not streams:  # the user's word now beats that of the time
                    block = replace(
                        block, notes=tuple(n.model_copy(update={"told": None}).body() for n in notes_of(block))
                    )
                streams += 1
            pipeline.push(block, read_ns, decode_ms)
            end_s, read_ns = acquisition.start_s + self._config.elapsed_s(block.end_index), time.monotonic_ns()
        self._end_stream(run, is_intact=not run.recording.rejected)
        pipeline.status.frames_rejected += run.recording.rejected
        self._next_s = self._next_s if self._next_s is None or self._is_excerpt else end_s

    def _do(self, job: Job, size_bytes: int) -> bool:
        job(self._log)
        return True

    def _end_stream(self, run: RecordedRun, *, is_intact: bool) -> None:
        """A recording that is cut differently this time must not count twice. A damaged excerpt removes nothing."""
        self._pipeline.end_stream()
        acquisition, self._acquisition = self._acquisition, None
        if acquisition is None:
            return
        superseded = self._log.superseded(acquisition, only_among=self._is_excerpt)
        if superseded and (is_intact or not self._is_excerpt):
            self._log.remove(superseded)
            self._pipeline.report("notice", f"Replaced {len(superseded):,} passes from an earlier analysis.")
        if self._is_excerpt and not self._pipeline.is_dated:
            logger.warning(f"{run.recording.path} was captured with the clock not set. Date its passes with --time.")
        self._log.rebuild_postponed()

    def _origin(self, run: RecordedRun, block: SampleBlock, key: str, next_s: float | None) -> Origin:
        stream, elapsed_s = block.stream, self._config.elapsed_s(block.first_index)
        noted = next((note.dating for note in notes_of(block) if note.dating), None)
        if noted:
            dating = self._restated.get(stream.acquisition or "", noted)
        elif stream.start_s is not None:
            dating = Dating(start_s=stream.start_s, dated_by=DatedBy.STATED)
        elif next_s is not None:
            dating = Dating(start_s=next_s - elapsed_s, dated_by=DatedBy.STATED)
        else:
            start_s = run.fixes[0].time_s if run.fixes else run.recording.path.stat().st_mtime
            logger.warning(
                f"{run.recording.path} holds no date. If new, it is dated {format_time(start_s)}; see --time."
            )
            dating = Dating(start_s=start_s - elapsed_s, dated_by=DatedBy.SYSTEM)
        origin = self._pipeline.origin_of(stream, dating)
        return origin if stream.acquisition else replace(origin, key=key, is_excerpt=False)
