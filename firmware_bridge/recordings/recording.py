"""Any recording as a stream of blocks: a table in a file, a sender's bytes or a bearing folder."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path

from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.recordings import arrays, phm2012
from railedge.firmware_bridge.recordings.text import Reading, read_text
from railedge.firmware_bridge.settings import FeedSettings, column_key
from railedge.firmware_bridge.wire import frames
from railedge.firmware_bridge.wire.frame_decoder import FrameDecoder
from railedge.firmware_bridge.wire.witmotion import WitMotionDecoder, is_witmotion

_CHUNK_BYTES = 1 << 18

Reader = Callable[[Path, FeedSettings], Reading]
_HDF5 = b"\x89HDF\r\n\x1a\n"


class Recording:
    def __init__(self, path: Path, settings: FeedSettings) -> None:
        if not path.exists():
            raise RailedgeError(f"{path} does not exist.")
        self.path = path
        self.rejected = 0
        self.share_read = 0.0  # of text or frames. A library that reads a file does not tell
        self._settings = settings

    def blocks(self) -> Iterator[SampleBlock]:
        empty = True
        try:
            for block in self._bearing_blocks() if self.path.is_dir() else self._file_blocks():
                empty = False
                yield block
        except RailedgeError as error:
            raise RailedgeError(f"{self.path}: {error}") from None
        if empty:
            raise RailedgeError(
                f"{self.path} holds no samples. A recording is UTF-8 CSV text, a spreadsheet, a MATLAB, NumPy, "
                "Parquet or TDMS file, a file of railedge or WitMotion frames, or an unpacked PHM 2012 bearing folder."
            )

    def content_hash(self) -> str:
        """Names the acquisition, so that a copy of the file under another name is not logged twice."""
        digest = hashlib.sha256()
        for path in [part.path for part in phm2012.snapshots(self.path)] if self.path.is_dir() else [self.path]:
            for chunk in chunks_of(path):
                digest.update(chunk)
        return digest.hexdigest()[:32]

    def _file_blocks(self) -> Iterator[SampleBlock]:
        head = next(chunks_of(self.path), b"")
        if reader := _reader_for(self.path, head):
            yield from self._table_blocks(reader(self.path, self._settings))
        elif frames.holds_a_frame(head.lstrip(b"\0"), most=256):
            yield from self._sent_blocks(FrameDecoder(self._settings))
        elif is_witmotion(head):
            yield from self._sent_blocks(WitMotionDecoder(self._settings))
        elif b"\0" not in head[:64]:  # or else it is an archive, or UTF-16
            yield from self._table_blocks(read_text(self._chunks(), self._settings))

    def _chunks(self) -> Iterator[bytes]:
        size_bytes = self.path.stat().st_size
        for number, chunk in enumerate(chunks_of(self.path)):
            self.share_read = min(1.0, number * _CHUNK_BYTES / max(size_bytes, 1))
            yield chunk

    def _table_blocks(self, reading: Reading) -> Iterator[SampleBlock]:
        self.rejected, example = yield from reading
        if self.rejected:
            logger.warning(f"{self.path}: skipped {self.rejected:,} unreadable lines, {example}.")

    def _sent_blocks(self, decoder: FrameDecoder | WitMotionDecoder) -> Iterator[SampleBlock]:
        for chunk in self._chunks():
            yield from decoder.feed(chunk)
        yield from decoder.finish()
        self.rejected = decoder.rejected

    def _bearing_blocks(self) -> Iterator[SampleBlock]:
        life = phm2012.snapshots(self.path)
        if not life:
            return
        sensor = self._settings.sensor
        position = self._settings.position
        interval_s = phm2012.interval_s(life)
        names = [column_key(channel.column) for channel in sensor.channels]
        given = (sensor.rate_hz, position.source, position.window_samples, position.interval_s)
        needed = (phm2012.RATE_HZ, "fixed", phm2012.WINDOW_SAMPLES, interval_s)
        if given != needed or not set(names) <= set(phm2012.CHANNELS) or position.speed_column:
            raise RailedgeError(
                f'this bearing needs rate_hz = {phm2012.RATE_HZ}, channels "horizontal" and "vertical", '
                f'source = "fixed", window_samples = {phm2012.WINDOW_SAMPLES}, interval_s = {interval_s:g} '
                "and no speed_column in the config."
            )
        stream = Stream(counted=True)
        order = [phm2012.CHANNELS.index(name) for name in names]
        for snapshot in life:
            window = round((snapshot.age_s - life[0].age_s) / interval_s)
            yield SampleBlock(stream, window * phm2012.WINDOW_SAMPLES, snapshot.read()[:, order])


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(_CHUNK_BYTES), b"")


def _reader_for(path: Path, head: bytes) -> Reader | None:
    """Chooses by the first bytes, since loggers name files freely. None for text and frames. Imports are lazy."""
    is_zip, is_binary = head.startswith(b"PK\3\4"), b"\0" in head[:256]
    if head.startswith(b"\x93NUMPY"):
        return arrays.read_npy
    if is_zip and arrays.is_npz(path):
        return arrays.read_npz
    if is_zip or head.startswith(b"\xd0\xcf\x11\xe0"):
        from railedge.firmware_bridge.recordings.workbook import read_workbook

        return read_workbook
    if head.startswith((_HDF5, b"MATLAB 7.3 MAT")):
        return arrays.read_hdf5
    # Version 4 has no signature.
    if head.startswith(b"MATLAB 5.0 MAT") or (is_binary and path.suffix.lower() == ".mat"):
        return arrays.read_matlab
    if head.startswith(b"PAR1") and not head[4:5].decode("latin-1").isprintable():
        from railedge.firmware_bridge.recordings.parquet import read_parquet

        return read_parquet
    if head.startswith(b"TDSm"):
        from railedge.firmware_bridge.recordings.tdms import read_tdms

        return read_tdms
    return None
