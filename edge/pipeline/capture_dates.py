"""Which captures `--time` dates. Their streams keep the spacing that the board's uptime gave them."""

from collections.abc import Sequence
from pathlib import Path

from railedge.edge.config import Config
from railedge.firmware_bridge.captures.notes import Dating, notes_of
from railedge.firmware_bridge.captures.reader import Capture
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.times import DatedBy
from railedge.firmware_bridge.recordings.recording import Recording


def restated(recordings: Sequence[Recording], config: Config, time_s: float) -> dict[str, Dating]:
    """By acquisition. It dates those that never learned the time, or else one run that had only the system clock."""
    captures = [each for each in recordings if isinstance(each, Capture)]
    best: dict[str, Dating] = {}
    began_s: dict[str, float] = {}  # from sample 0 to the first that was captured
    paths: dict[str, Path] = {}
    for capture in captures:
        for block in capture.blocks():
            for dating in filter(None, (note.dating for note in notes_of(block))):
                key = block.stream.acquisition or ""
                best[key], paths[dating.run] = dating, paths.get(dating.run, capture.path)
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
