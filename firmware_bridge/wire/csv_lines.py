"""Lines of text, from a port or a file, to blocks of samples."""

import re

import numpy as np

from railedge.firmware_bridge.blocks import MAX_ACCEL_MS2, MAX_POSITION, Array, SampleBlock, Stream
from railedge.firmware_bridge.settings import FeedSettings
from railedge.firmware_bridge.wire.csv_header import ColumnFinder
from railedge.firmware_bridge.wire.csv_table import MAX_LINE_BYTES, CsvTable, split_cells

_LINES_PER_RETRY = 64
_MAX_SPEED_MPS = 200.0
_LINE_ENDS = re.compile(rb"\r\n?")


class CsvDecoder:
    """Parses lines in bulk, and one by one only near a bad one.

    Text has no counter. A damaged line is one lost sample where nothing else can tell; with a
    chainage column the block is only marked `after_noise`, and the chainage decides.
    """

    def __init__(self, settings: FeedSettings, *, from_file: bool = False) -> None:
        self.first_unreadable: str | None = None
        self._settings, self._columns = settings, ColumnFinder(settings, from_file=from_file)
        self._scales = np.array(settings.si_per_unit)
        self._limits = np.array(
            [MAX_ACCEL_MS2] * len(settings.sensor.channels)
            + [MAX_POSITION] * bool(settings.position_column)
            + [_MAX_SPEED_MPS] * bool(settings.position.speed_column)
        )
        self._stream = Stream()
        self._unreadable = 0
        self._tail = b""
        self._index = 0
        self._after_noise = False

    @property
    def rejected(self) -> int:
        return self._columns.rejected + self._unreadable

    def feed(self, data: bytes) -> list[SampleBlock]:
        text = self._tail + data
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        # One byte over the limit is enough to have the line refused when it ends.
        text, self._tail = text[:end], text[end : end + MAX_LINE_BYTES + 1]
        if b"\r" in text:
            text = _LINE_ENDS.sub(b"\n", text)
        text = text.lstrip(b"\n")
        if self._columns.table is None:
            text = self._columns.find(text)
        if self._columns.table is None or not text:
            return []
        return self._decode(self._columns.table.tidy(text))

    def skip(self) -> None:
        self._tail = b"\0" * (MAX_LINE_BYTES + 1)

    def restart(self) -> None:
        self._stream, self._columns.table, self._tail, self._index = Stream(), None, b"", 0

    def finish(self) -> list[SampleBlock]:
        """A file's last line needs no line end."""
        blocks = self.feed(b"\n")
        if self._columns.table is None and self._columns.misfit:
            raise self._columns.misfit
        return blocks

    def _decode(self, text: bytes) -> list[SampleBlock]:
        assert self._columns.table
        values = self._columns.table.parse_all(text)
        if values is not None and (np.abs(values) <= self._limits / self._scales).all():
            return [self._block(values)]
        lines = text.split(b"\n")[:-1]
        if len(lines) <= _LINES_PER_RETRY:
            return self._decode_each(self._columns.table, lines)
        # One bad line should not put a whole chunk on the slow path.
        return [
            block
            for start in range(0, len(lines), _LINES_PER_RETRY)
            for block in self._decode(b"\n".join(lines[start : start + _LINES_PER_RETRY]) + b"\n")
        ]

    def _decode_each(self, table: CsvTable, lines: list[bytes]) -> list[SampleBlock]:
        blocks, rows = [], []
        limits = (self._limits / self._scales).tolist()
        for line in filter(bytes.strip, lines):
            too_long = len(line) > MAX_LINE_BYTES
            row = None if too_long else table.parse_one(line)
            if row and all(abs(value) <= limit for value, limit in zip(row, limits, strict=True)):
                rows.append(row)
                continue
            if rows:
                blocks.append(self._block(np.array(rows)))
                rows = []
            self._after_noise = True
            self.first_unreadable = self.first_unreadable or line[:80].decode(errors="replace")
            self._unreadable += 1
            names = [] if too_long else split_cells(line.decode(errors="replace").lstrip("\ufeff"), table.separator)
            if self._columns.is_header(names):
                self._columns.adopt(names)
                table = self._columns.table or table
            elif not (self._settings.position_column or too_long):
                self._index += table.samples_in(line)
        return [*blocks, self._block(np.array(rows))] if rows else blocks

    def _block(self, values: Array) -> SampleBlock:
        values = values * self._scales
        channels = len(self._settings.sensor.channels)
        block = SampleBlock(
            self._stream,
            self._index,
            values[:, :channels].astype(np.float32),
            # 1.025 km is 1024.9999999999998 m in floating point, which lies in the wrong segment.
            values[:, channels].round(6) if self._settings.position_column else None,
            values[:, -1].astype(np.float32) if self._settings.position.speed_column else None,
            self._after_noise,
        )
        self._index, self._after_noise = block.end_index, False
        return block
