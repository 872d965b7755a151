"""The pipeline fed from recordings."""

import time

from railedge.edge.config import Config
from railedge.edge.service.pipeline import Origin, Pipeline
from railedge.edge.service.recorded_runs import RecordedRun
from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.options import tell
from railedge.firmware_bridge.times import format_time


class FileAnalysis:
    """Undated recordings follow one another from the stated time, or begin with their fixes or their files."""

    def __init__(self, config: Config, pipeline: Pipeline, start_s: float | None) -> None:
        self._config, self._pipeline, self._next_s = config, pipeline, start_s
        self._seen: set[str] = set()

    def analyze(self, run: RecordedRun) -> None:
        key, pipeline = run.recording.content_hash(), self._pipeline
        if key in self._seen:
            tell(f"{run.recording.path} repeats an earlier file, and is skipped.")
            return
        self._seen.add(key)
        streams, end_s, read_ns = 0, self._next_s, time.monotonic_ns()
        for block in run.blocks():
            decode_ms = (time.monotonic_ns() - read_ns) / 1e6
            if not pipeline.is_reading(block.stream):
                origin = self._origin(run, block, f"{key}-{streams}" if streams else key, end_s)
                locator, start_s = pipeline.begin_stream(block.stream, origin)
                run.guide(locator, block.stream, start_s, self._config.sensor.rate_hz, is_first=not streams)
                streams += 1
            pipeline.push(block, read_ns, decode_ms)
            end_s, read_ns = start_s + self._config.elapsed_s(block.end_index), time.monotonic_ns()
        pipeline.end_stream()
        pipeline.status.frames_rejected += run.recording.rejected
        self._next_s = None if self._next_s is None else end_s

    def _origin(self, run: RecordedRun, block: SampleBlock, key: str, next_s: float | None) -> Origin:
        if block.stream.start_s is not None:
            return Origin(key, block.stream.start_s)
        if next_s is not None:
            return Origin(key, next_s - self._config.elapsed_s(block.first_index))
        start_s = run.fixes[0].time_s if run.fixes else run.recording.path.stat().st_mtime
        tell(f"{run.recording.path} holds no date. If new, it is dated {format_time(start_s)}; see --time.")
        return Origin(key, start_s - self._config.elapsed_s(block.first_index), is_guess=True)
