"""The pipeline fed from recordings."""

import time
from collections.abc import Sequence
from pathlib import Path

from railedge.edge.config import Config
from railedge.edge.service.pipeline import Origin, Pipeline
from railedge.edge.times import format_time
from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.options import tell
from railedge.firmware_bridge.recordings.recording import Recording


def open_recordings(paths: Sequence[Path], config: Config) -> list[Recording]:
    """Reads the start of each, so that a wrong file is refused before anything is logged."""
    recordings = [Recording(path, config) for path in paths]
    for recording in recordings:
        next(recording.blocks())
    return recordings


class FileAnalysis:
    """Undated recordings follow one another from the stated time, or take their files' times."""

    def __init__(self, config: Config, pipeline: Pipeline, start_s: float | None) -> None:
        self._config, self._pipeline, self._next_s = config, pipeline, start_s
        self._seen: set[str] = set()

    def analyze(self, recording: Recording) -> None:
        key, streams, end_index = recording.content_hash(), 0, 0
        if key in self._seen:
            tell(f"{recording.path} repeats an earlier file, and is skipped.")
            return
        self._seen.add(key)
        is_guess = self._next_s is None
        start_s = recording.path.stat().st_mtime if self._next_s is None else self._next_s

        def origin_of(block: SampleBlock) -> Origin:
            nonlocal streams, start_s
            name, streams = f"{key}-{streams}" if streams else key, streams + 1
            if block.stream.start_s is not None:
                return Origin(name, block.stream.start_s)
            if is_guess and streams == 1:
                tell(f"{recording.path} holds no date. If new, it is dated {format_time(start_s)}; see --time.")
            start_s += self._config.elapsed_s(end_index) - self._config.elapsed_s(block.first_index)
            return Origin(name, start_s, is_guess)

        read_ns = time.monotonic_ns()
        for block in recording.blocks():
            self._pipeline.push([block], origin_of, read_ns, (time.monotonic_ns() - read_ns) / 1e6)
            end_index, read_ns = block.end_index, time.monotonic_ns()
        self._pipeline.end_stream()
        self._pipeline.status.frames_rejected += recording.rejected
        if not is_guess:
            self._next_s = start_s + self._config.elapsed_s(end_index)
