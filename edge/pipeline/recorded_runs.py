"""A recording with what is known of when and where it was made."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from railedge.edge.config import Config
from railedge.edge.passes.cutter import PassCutter
from railedge.edge.passes.rail_pass import Pass
from railedge.edge.pipeline.guidance import guide, resume_from_head
from railedge.edge.position.locator import Location, Locator
from railedge.edge.position.survey import Survey
from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.captures.notes import Dating, notes_of
from railedge.firmware_bridge.captures.reader import Capture, open_recordings
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.times import DatedBy, format_time
from railedge.firmware_bridge.gnss import Fix, read_fixes
from railedge.firmware_bridge.recordings.recording import Recording


@dataclass(frozen=True)
class RecordedRun:
    recording: Recording
    start_m: float | None = None
    fixes: Sequence[Fix] = ()

    def guide(self, locator: Locator, stream: Stream, start_s: float, rate_hz: float, *, is_first: bool) -> None:
        """Tells a stream's locator all that is known. Only a recording's first stream has a known start."""
        if is_first and self.start_m is not None:
            locator.locate(Location(self.start_m))
        if self.fixes and self.fixes[-1].time_s < start_s and is_first:
            raise RailedgeError(
                f"the fixes end at {format_time(self.fixes[-1].time_s)}, before {self.recording.path} begins at "
                f"{format_time(start_s)}. Check --gnss and --time, which are both in UTC."
            )
        for fix in self.fixes:
            if fix.time_s >= start_s - 60:
                locator.add_fix((fix.time_s - start_s) * rate_hz, fix, is_by_clock=not stream.counted)

    def blocks(self) -> Iterator[SampleBlock]:
        return self.recording.blocks()


def require_tacho(config: Config) -> None:
    if not config.position.has_tacho:
        raise RailedgeError("--start-m is for a tachometer, and this config has none.")


def open_runs(
    paths: Sequence[Path],
    config: Config,
    starts_m: Sequence[float] = (),
    gnss_paths: Sequence[Path] = (),
    *,
    is_timed: bool = False,
) -> list[RecordedRun]:
    """Reads the start of each, so that a wrong file is refused before anything is logged."""
    position = config.position
    recordings = open_recordings(paths, config)
    for option, values in (("--start-m", starts_m), ("--gnss", gnss_paths)):
        if len(values) not in (0, 1, len(recordings)):
            raise RailedgeError(f"give {option} once for all the files, or once for each in their order.")
    if starts_m:
        require_tacho(config)
    if gnss_paths and position.source != "gnss":
        raise RailedgeError('--gnss needs position.source = "gnss" and a route in the config.')
    has_notes = all(isinstance(recording, Capture) for recording in recordings)
    if position.source in ("tacho", "gnss") and not (starts_m or gnss_paths or position.stations_m or has_notes):
        wanted = "--gnss FILE" if position.source == "gnss" else "--start-m, or list position.stations_m"
        raise RailedgeError(f"nothing tells where the recording was made. Give {wanted}.")
    fixes = [read_fixes(path) for path in gnss_paths]
    runs = []
    for number, recording in enumerate(recordings):
        start_m = starts_m[number % len(starts_m)] if starts_m else None
        runs.append(RecordedRun(recording, start_m, fixes[number % len(fixes)] if fixes else ()))
        is_dated = next(runs[-1].blocks()).stream.start_s is not None or isinstance(recording, Capture)
        if len(gnss_paths) == 1 < len(recordings) and not (is_dated or is_timed):
            raise RailedgeError(
                f"{recording.path} holds no date, so it cannot be placed among shared fixes. Give each its --gnss."
            )
    return runs


def recorded_passes(run: RecordedRun, survey: Survey) -> Iterator[Pass]:
    """An undated recording begins with its fixes."""
    logger.info(f"Reading {run.recording.path}")
    cutter = None
    for block in run.blocks():
        if cutter is None or block.stream is not cutter.stream:
            yield from cutter.finish() if cutter else ()
            is_first = cutter is None
            cutter = PassCutter(survey, block.stream)
            start_s = block.stream.start_s or (run.fixes[0].time_s if run.fixes else 0.0)
            resume_from_head(cutter.locator, block)
            run.guide(cutter.locator, block.stream, start_s, survey.config.sensor.rate_hz, is_first=is_first)
        guide(cutter.locator, notes_of(block))
        yield from cutter.push(block, 0)
    yield from cutter.finish() if cutter else ()


def restated(recordings: Sequence[Recording], config: Config, time_s: float) -> dict[str, Dating]:
    """The dates that `--time` gives to captures, by acquisition.

    It dates those that never learned the time, or else one run that had only the system clock. Their streams keep
    the spacing that the board's uptime gave them.
    """
    captures = [each for each in recordings if isinstance(each, Capture)]
    best: dict[str, Dating] = {}
    began_s: dict[str, float] = {}  # from sample 0 to the first that was captured
    paths: dict[str, Path] = {}
    for capture in captures:
        for block in capture.blocks():
            for dating in filter(None, (note.dating for note in notes_of(block))):
                key = block.stream.acquisition or ""
                best[key] = dating
                paths.setdefault(dating.run, capture.path)
                began_s.setdefault(key, config.elapsed_s(block.first_index) + dating.lag_s)
    chosen = {key: dating for key, dating in best.items() if not dating.dated_by}
    if not chosen and len(captures) == len(recordings):
        chosen = best if all(dating.dated_by is DatedBy.SYSTEM for dating in best.values()) else {}
    if len(runs := dict.fromkeys(dating.run for dating in chosen.values())) > 1:
        starts = ", ".join(paths[run].name for run in runs)
        raise RailedgeError(
            f"--time dates one run, and these captures are of {len(runs)}, from {starts}. Give each apart."
        )
    if not chosen:
        if len(captures) == len(recordings):
            logger.warning("These captures hold their own dates, so --time is not used.")
        return {}
    shift_s = time_s - min(dating.start_s + began_s[key] for key, dating in chosen.items())
    return {key: Dating(start_s=dating.start_s + shift_s, dated_by=DatedBy.STATED) for key, dating in chosen.items()}
