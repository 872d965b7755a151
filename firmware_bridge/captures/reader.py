"""Captures as recordings. A stream that rotation split over several files is read as one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.captures.notes import notes_of
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.recordings.recording import Recording, chunks_of
from railedge.firmware_bridge.settings import FeedSettings
from railedge.firmware_bridge.wire.frame_decoder import FrameDecoder

SUFFIX = ".rail"
_HEAD_BYTES = 1 << 15


@dataclass(frozen=True)
class _File:
    path: Path
    series: str
    part: int


class Capture(Recording):
    def __init__(self, files: Sequence[_File], settings: FeedSettings) -> None:
        super().__init__(files[0].path, settings)
        self._files = files

    def content_hash(self) -> str:
        return f"{self._files[0].series}/{self._files[0].part}"

    def blocks(self) -> Iterator[SampleBlock]:
        decoder = FrameDecoder(self._settings)
        for done, each in enumerate(self._files):
            self.share_read = done / len(self._files)
            try:
                for chunk in chunks_of(each.path):
                    yield from decoder.feed(chunk)
            except FileNotFoundError:
                logger.warning(f"{each.path} has been rotated away.")
            yield from decoder.finish()
        self.rejected = decoder.rejected


def open_recordings(paths: Sequence[Path], settings: FeedSettings) -> list[Recording]:
    """A folder stands for the captures in it. Each run of a stream's consecutive files is one recording."""
    found: list[Recording | _File] = []
    for path in paths:
        inside = sorted(path.glob(f"*{SUFFIX}")) if path.is_dir() else []
        for each in inside or [path]:
            if head := _head_of(each, settings):
                found.append(head)
            elif (inside or len(paths) > 1) and _holds_no_frames(each, settings):
                logger.warning(f"{each} holds no samples, and is skipped.")
            else:
                found.append(Recording(each, settings))
    if not found:
        raise RailedgeError(f"{paths[0]} holds no samples.")
    return _join_parts(found, settings)


def _join_parts(found: list[Recording | _File], settings: FeedSettings) -> list[Recording]:
    """Each capture takes the place of its first file. Of two copies of one file, the longer is used."""
    by_size = sorted((each for each in found if isinstance(each, _File)), key=lambda each: each.path.stat().st_size)
    files = {(each.series, each.part): each for each in by_size}
    recordings = []
    for each in dict.fromkeys(found):
        if isinstance(each, Recording):
            recordings.append(each)
        elif files[each.series, each.part] == each and (each.series, each.part - 1) not in files:
            run = [each]
            while following := files.get((each.series, run[-1].part + 1)):
                run.append(following)
            recordings.append(Capture(run, settings))
    return recordings


def _head_of(path: Path, settings: FeedSettings) -> _File | None:
    """None unless the file begins with the note that each file of a capture has."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            blocks = FrameDecoder(settings).feed(file.read(_HEAD_BYTES))
    except RailedgeError as error:
        raise RailedgeError(f"{path}: {error}") from None
    for block in blocks[:1]:
        for note in notes_of(block):
            if note.part is not None and block.stream.acquisition:
                return _File(path, f"{block.stream.acquisition}/{note.series}", note.part)
    return None


def _holds_no_frames(path: Path, settings: FeedSettings) -> bool:
    """After a power cut, the latest capture may be empty, a few bytes long, or all zeros."""
    if path.suffix != SUFFIX or not path.is_file():
        return False
    decoder = FrameDecoder(settings)
    return not any(map(decoder.feed, chunks_of(path))) and not decoder.finish()
