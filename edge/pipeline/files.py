"""The pipeline fed from recordings. Everything is checked before the log is touched."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from railedge.edge.log.acquisitions import Origin
from railedge.edge.log.damage import refuse_damaged
from railedge.edge.log.database import DatabaseError
from railedge.edge.log.passes import Acquisition
from railedge.edge.log.runs import RunStatus
from railedge.edge.pipeline.entries import Entry
from railedge.edge.pipeline.installation import Installation
from railedge.edge.pipeline.log_writer import LogWriter
from railedge.edge.pipeline.pipeline import Pipeline
from railedge.edge.pipeline.recorded_runs import RecordedRun, restated
from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.captures.notes import Dating, notes_of
from railedge.firmware_bridge.common.messages import RailedgeError, logger, progress
from railedge.firmware_bridge.common.times import DatedBy, format_time

if TYPE_CHECKING:
    from railedge.edge.runtimes.networks import Backend, Networks

_CATCH_UP_AFTER_A_FAULT_S = 5.0


class FileAnalysis:
    """Undated recordings follow one another from the stated time, or begin with their fixes or their files."""

    def __init__(
        self,
        installation: Installation,
        networks: "Networks | None",
        log: LogWriter,
        status: RunStatus,
        start_s: float | None,
        restated: dict[str, Dating],
    ) -> None:
        self._config = installation.site.config
        self._log = log
        self._next_s = start_s
        self._restated = restated
        self._pipeline = Pipeline(installation, networks, status, self._write, is_live=False)
        self._seen: set[str] = set()
        self._acquisition: Acquisition | None = None
        self._is_excerpt = False

    def analyze(self, run: RecordedRun) -> Iterator[float]:
        """Yields the share of the recording that has been read."""
        key = run.recording.content_hash()
        if key in self._seen:
            logger.warning(f"{run.recording.path} repeats an earlier file, and is skipped.")
            return
        self._seen.add(key)
        streams = 0
        end_s = self._next_s
        read_ns = time.monotonic_ns()
        for block in run.blocks():
            decode_ms = (time.monotonic_ns() - read_ns) / 1e6
            if not self._pipeline.is_reading(block.stream):
                self._end_stream(run, is_intact=False)
                origin = self._origin(run, block, f"{key}-{streams}" if streams else key, end_s)
                start_s = self._begin_stream(run, block, origin, is_first=not streams)
                if run.start_m is not None and not streams:  # the user's word now beats that of the time
                    notes = (note.model_copy(update={"told": None}) for note in notes_of(block))
                    block = replace(block, notes=tuple(note.body() for note in notes))
                streams += 1
            self._pipeline.push(block, read_ns, decode_ms)
            yield run.recording.share_read
            end_s = start_s + self._config.elapsed_s(block.end_index)
            read_ns = time.monotonic_ns()
        self._end_stream(run, is_intact=not run.recording.rejected)
        self._pipeline.status.frames_rejected += run.recording.rejected
        if self._next_s is not None and not self._is_excerpt:
            self._next_s = end_s

    def store_held_passes(self) -> None:
        self._pipeline.store_held_passes()

    def _write(self, entry: Entry) -> bool:
        self._log.write(entry)
        return True

    def _begin_stream(self, run: RecordedRun, block: SampleBlock, origin: Origin, *, is_first: bool) -> float:
        """Returns the time of its sample 0."""
        self._log.require_own(origin)
        locator = self._pipeline.begin_stream(block, origin)
        self._acquisition = self._log.enter(origin)
        self._is_excerpt = origin.is_excerpt
        run.guide(locator, block.stream, self._acquisition.start_s, self._config.sensor.rate_hz, is_first=is_first)
        return self._acquisition.start_s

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

    def _origin(self, run: RecordedRun, block: SampleBlock, key: str, next_s: float | None) -> Origin:
        stream = block.stream
        elapsed_s = self._config.elapsed_s(block.first_index)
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


def analyze_runs(
    installation: Installation,
    runs: Sequence[RecordedRun],
    log_path: Path,
    start_s: float | None = None,
    backend: "Backend" = "auto",
) -> RunStatus:
    source = runs[0].recording.path.name + (f" and {len(runs) - 1} more" if len(runs) > 1 else "")
    status = RunStatus(source=source, deadline_ms=installation.site.config.deadline_ms)
    recordings = [run.recording for run in runs]
    dates = {} if start_s is None else restated(recordings, installation.site.config, start_s)
    refuse_damaged(log_path)
    with (
        open_networks(installation, backend) as networks,
        closing(LogWriter(installation, networks, log_path, status)) as log,
    ):
        analysis = FileAnalysis(installation, networks, log, status, start_s, dates)
        try:
            with progress("Analysing") as show:
                for done, run in enumerate(runs):
                    for share in analysis.analyze(run):
                        show((done + share) / len(runs))
        except BaseException:
            with suppress(DatabaseError):  # what was read before the fault keeps its results
                analysis.store_held_passes()
                log.finish(_CATCH_UP_AFTER_A_FAULT_S)
            raise
        log.finish()
    return status


def open_networks(installation: Installation, backend: "Backend") -> AbstractContextManager["Networks | None"]:
    bundle = installation.bundle
    if backend != "auto" and not (bundle and bundle.manifest.networks):
        raise RailedgeError(f"--backend {backend} has nothing to run. Give --models a bundle that has a network.")
    if bundle is None:
        return nullcontext()
    from railedge.edge.runtimes.networks import Networks  # ONNX Runtime is slow to import

    return closing(Networks(bundle, backend, installation.site.config.deadline_ms))
