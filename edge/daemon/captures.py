"""The daemon's raw captures: a folder of files that keeps to a byte budget, and leaves the disk to the log."""

import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from railedge.edge.config import Config
from railedge.edge.stored import spare_bytes
from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.captures.notes import Note
from railedge.firmware_bridge.captures.reader import SUFFIX
from railedge.firmware_bridge.wire.frames import FrameEncoder

_NAME = re.compile(rf"(\d{{8,}})-\w+(\.parked)?\{SUFFIX}")
_LARGEST_FILE_BYTES, _FEWEST_FILES = 32e6, 10
_LEAST_COST_BYTES = 4096  # of a file, however short
_PARKED_M = 2.0
_RETRY_S = 5.0


def captures_path(log_path: Path) -> Path:
    return log_path.with_name(f"{log_path.stem}.captures")


class CaptureStore:
    """Each file stands alone. The oldest goes first, but any in which the car stood still go before it."""

    def __init__(
        self, folder: Path, config: Config, head: Callable[[], Note], report: Callable[[str, str], None]
    ) -> None:
        self._folder = folder
        self._config = config
        self._head = head
        self._report = report
        self._budget_bytes = config.storage.captures_mb * 1e6
        self._file_bytes = min(_LARGEST_FILE_BYTES, self._budget_bytes / _FEWEST_FILES)
        self._parked_span = _PARKED_M / (config.position.m_per_count() if config.position.has_tacho else 1.0)
        self._file: BinaryIO | None = None
        self._stream: Stream | None = None
        self._encoder = FrameEncoder(config)
        self._part = 0
        self._origin: float | None = None  # the position, for as long as the car has not left it
        self._retry_s: float | None = None
        self._is_cramped = False

    def write(self, block: SampleBlock, now_s: float) -> None:
        if not self._budget_bytes or (self._retry_s and time.monotonic() < self._retry_s):
            return
        try:
            data = self._encoder.encode(block) if self._file and block.stream is self._stream else None
            if data is None or self._file is None or self._file.tell() + len(data) > self._file_bytes:
                self._file, data = self._begin_file(block, now_s)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            self._pause(error)
            return
        if self._origin is not None and block.position is not None:
            has_moved = abs(block.position - self._origin).max() > self._parked_span
            self._origin = None if has_moved else self._origin
        if self._retry_s:
            self._retry_s = None
            self._report("captures_resumed", "Raw capture has resumed.")

    def yield_room(self) -> None:
        """Results matter more than captures."""
        if spare_bytes(self._folder.parent) < 0:
            self.close()
            with suppress(OSError):
                self._make_room(0)

    def close(self) -> None:
        file, self._file = self._file, None
        with suppress(OSError):
            if file:
                file.close()
                if self._origin is not None:
                    Path(file.name).rename(Path(file.name).with_suffix(f".parked{SUFFIX}"))

    def _begin_file(self, block: SampleBlock, now_s: float) -> tuple[BinaryIO, bytes]:
        self.close()
        is_same = block.stream is self._stream
        # A part is skipped after a pause, so that the files on either side are not read as one.
        self._part = self._part + 1 + bool(self._retry_s) if is_same else 0
        self._stream = block.stream
        self._encoder = FrameEncoder(self._config, self._encoder.stream_id if is_same else None)
        head = self._head().model_copy(update={"part": self._part, "series": f"{self._encoder.stream_id:08x}"})
        data = self._encoder.encode(replace(block, notes=(head.body(), *block.notes)))
        self._folder.mkdir(exist_ok=True)
        number = self._make_room(max(self._file_bytes, len(data)))
        if spare_bytes(self._folder) < len(data):
            raise OSError(f"the disk is nearly full, with {shutil.disk_usage(self._folder).free / 1e6:.0f} MB free")
        self._origin = None if block.position is None else float(block.position[0])
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now_s))
        return (self._folder / f"{number:08}-{stamp}{SUFFIX}").open("xb"), data

    def _make_room(self, wanted_bytes: float) -> int:
        """Deletes only files that are named as it names them. Returns the next file's number."""
        named = ((_NAME.fullmatch(path.name), path) for path in self._folder.iterdir())
        files = sorted((not match[2], int(match[1]), path) for match, path in named if match)
        sizes = [max(path.stat().st_size, _LEAST_COST_BYTES) for *_, path in files]
        excess = wanted_bytes - min(self._budget_bytes - sum(sizes), spare_bytes(self._folder))
        is_disk_the_limit = spare_bytes(self._folder) < self._budget_bytes - sum(sizes)
        if sizes and excess > 0 and is_disk_the_limit and not self._is_cramped:
            self._is_cramped = True
            self._report(
                "disk_low", "The disk is nearly full, so older captures are deleted to leave room for the log."
            )
        for (*_, path), size in zip(files, sizes, strict=True):
            if excess > 0:
                path.unlink()
                excess -= size
        return max((number for _, number, _ in files), default=0) + 1

    def _pause(self, error: OSError) -> None:
        self.close()
        if not self._retry_s:
            self._report("captures_paused", f"Raw capture has paused: {error.strerror or error}.")
        self._retry_s = time.monotonic() + _RETRY_S
