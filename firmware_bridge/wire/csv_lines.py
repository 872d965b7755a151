"""Lines of text to blocks of samples, from a port or a file, and blocks back to lines."""

import operator
import re

import numpy as np

from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.settings import FeedSettings, column_key
from railedge.firmware_bridge.wire import csv_cells, csv_names
from railedge.firmware_bridge.wire.csv_cells import MAX_LINE_BYTES
from railedge.firmware_bridge.wire.csv_header import ColumnFinder
from railedge.firmware_bridge.wire.csv_table import RowCounter

_LINES_PER_RETRY = 64
_UNREADABLE_BEFORE_REFITTING = 50
_MAX_TITLE_LINES = 10_000
_MAX_DAMAGE_BYTES = 1 << 20
_USUAL_CELL_BYTES = 8  # such as "-12.345,"
_EMPTY_LINES = re.compile(rb"\n\n+")


class CsvDecoder:
    """Parses lines in bulk, and one by one only near a bad one.

    Some faults make a file an error, while a port must carry on. A file's title lines do not count as rejected.
    """

    def __init__(self, settings: FeedSettings, *, from_file: bool = False) -> None:
        self.rejected = 0
        self.first_unreadable: str | None = None
        self.columns = ColumnFinder(settings, from_file=from_file)
        self.awaits_header = False  # a header is known to come, so a title such as "Range,2,2" is no sample
        self._settings, self._from_file = settings, from_file
        self._rows = RowCounter(settings, Stream())
        self._limits: list[float] = self._rows.limits.tolist()
        self._tail = b""
        self._open_line_bytes = self._titles = self._unreadable_run = 0

    def feed(self, data: bytes) -> list[SampleBlock]:
        text = self._tail + data
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        self._open_line_bytes = len(text) - end if end else self._open_line_bytes + len(data)
        # One byte over the limit is enough to have the line refused when it ends.
        text, self._tail = text[:end], text[end : end + MAX_LINE_BYTES + 1]
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        text = text.lstrip(b"\n")
        if self.columns.table is None:
            text = self._find_table(text)
        blocks = self._decode(text) if text else []
        if self._from_file and self._open_line_bytes > (_MAX_DAMAGE_BYTES if self.columns.table else MAX_LINE_BYTES):
            raise csv_cells.line_too_long()
        return blocks

    def skip(self) -> None:
        self._tail = b"\0" * (MAX_LINE_BYTES + 1)

    def restart(self) -> None:
        self._rows = RowCounter(self._settings, Stream())
        self.columns.table = None
        self._tail = b""

    def finish(self) -> list[SampleBlock]:
        """A file's last line needs no line end."""
        blocks = self.feed(b"\n")
        if self.columns.table is None and self.columns.misfit:
            raise self.columns.misfit
        return blocks

    def _find_table(self, text: bytes) -> bytes:
        """Skips titles, banners and the header. Returns the text from the first sample on."""
        start = 0
        while start < len(text):
            end = text.index(b"\n", start)
            if end - start > MAX_LINE_BYTES:
                if self._from_file:
                    raise csv_cells.line_too_long()
                self.rejected += 1
            elif (line := _text_of(text[start:end])).strip() and self._opens_table(line):
                return text[start:]
            start = end + 1
        return b""

    def _opens_table(self, line: str) -> bool:
        columns = self.columns
        if self._from_file:
            self._titles += 1
            if self._titles > _MAX_TITLE_LINES:
                raise columns.misfit or RailedgeError(f"no sample is in the first {_MAX_TITLE_LINES:,} lines.")
            csv_names.check_title(line, self._settings)
        if columns.take_heading(line):
            self.awaits_header = self.awaits_header and not columns.candidates
            return False
        is_comment = csv_cells.comment_in(line) is not None
        begins_with_word = line.lstrip('" ')[:1].isalpha()
        if not (self.awaits_header and begins_with_word) and columns.is_numbers(line):
            if columns.fit(line):
                return True
            if not is_comment:
                columns.note_misfit(line)
                if not (self._from_file and begins_with_word):
                    self.rejected += 1
                return False
        columns.take_words(line)
        if not (self._from_file or is_comment):
            self.rejected += 1
        return False

    def _decode(self, text: bytes) -> list[SampleBlock]:
        assert self.columns.table
        values = None if self.columns.candidates else self.columns.table.parse_all(text)
        if values is not None and all(map(operator.le, (np.abs(each).max() for each in values.T), self._limits)):
            self._unreadable_run = 0
            return [self._rows.block(values)]
        if b"\n\n" in text:
            return self._decode(_EMPTY_LINES.sub(b"\n", text))
        lines = text.split(b"\n")[:-1]
        if len(lines) <= _LINES_PER_RETRY:
            return self._decode_each(lines)
        blocks = []  # one bad line should not put a whole chunk on the slow path
        for start in range(0, len(lines), _LINES_PER_RETRY):
            blocks += self._decode(b"\n".join(lines[start : start + _LINES_PER_RETRY]) + b"\n")
        return blocks

    def _decode_each(self, lines: list[bytes]) -> list[SampleBlock]:
        blocks, rows = [], []
        for raw in lines:
            line = _text_of(raw) if len(raw) <= MAX_LINE_BYTES else "\0"
            if row := self._read(line):
                rows.append(row)
                self._unreadable_run = 0
            elif not self._is_no_sample(line):
                if rows:
                    blocks.append(self._rows.block(np.array(rows)))
                    rows = []
                self._reject(raw, line)
        return [*blocks, self._rows.block(np.array(rows))] if rows else blocks

    def _read(self, line: str) -> list[float] | None:
        columns = self.columns
        # A long run of bad lines may mean that the separator was learnt from noise.
        is_lost = self._unreadable_run >= _UNREADABLE_BEFORE_REFITTING and not self._from_file
        if (columns.candidates or is_lost) and columns.is_numbers(line) and not columns.fit(line):
            return None
        assert columns.table
        row = columns.table.parse_one(line)
        if row is None or (0 not in columns.table.wanted and columns.table.is_comment(line)):
            return None
        return row if all(map(operator.le, map(abs, row), self._limits)) else None

    def _is_no_sample(self, line: str) -> bool:
        table = self.columns.table
        assert table
        if not line.strip():
            return self._from_file or "\t" not in line
        if self._from_file:
            csv_names.check_title(line, self._settings)
        if headers := self.columns.headers_in(line):
            is_alike = any(header.separator == table.separator for header in headers)
            if is_alike or not headers[0].is_comment:
                self.columns.take_heading(line)
            # With numbers, the line also holds a sample that was cut short. With another separator it is a banner.
            if is_alike and not any(map(csv_cells.is_number, headers[0].names)):
                return True
        elif self.columns.candidates and self.columns.take_heading(line):
            return True
        if table.is_comment(line):
            return self._from_file or ("\ufffd" not in line and line.expandtabs().isprintable())
        if not self._from_file or "\ufffd" in line[:1]:
            return False
        return csv_cells.is_remark(csv_cells.split_cells(line, table.separator), table.width)

    def _reject(self, raw: bytes, line: str) -> None:
        table = self.columns.table
        assert table
        if self._from_file:
            mark = "," if table.has_points else "\0"
            cells = table.wanted_cells(line) or ()
            csv_cells.refuse_grouped(cell for cell in cells if mark in cell or not csv_cells.is_number(cell))
        self.first_unreadable = self.first_unreadable or _text_of(raw[:80])
        self.rejected += 1
        self._unreadable_run += 1
        self._rows.lose(0 if len(raw) > MAX_LINE_BYTES else table.samples_in(raw))


def _text_of(line: bytes) -> str:
    return line.decode(errors="replace").lstrip("\ufeff")


class CsvEncoder:
    """Writes blocks as the lines that the config describes, with enough digits to lose nothing."""

    def __init__(self, settings: FeedSettings) -> None:
        wanted = [column_key(name) for name in settings.wanted_columns]
        self._names = list(settings.sensor.columns or settings.wanted_columns)
        self._scales = np.array(settings.si_per_unit)
        self._order = [wanted.index(column_key(name)) for name in self._names if column_key(name) in wanted]
        digits = dict.fromkeys(wanted, "%.9g") | {column_key(settings.position_column or ""): "%.15g"}
        self._line = ",".join(digits.get(column_key(name), "0") for name in self._names) + "\n"
        self._next_index: int | None = None

    def encode(self, block: SampleBlock) -> bytes:
        if self._next_index is None:
            lead = ",".join(self._names) + "\n"
        elif block.first_index > self._next_index:
            lead = (",".join(["nan"] * len(self._names)) + "\n") * (block.first_index - self._next_index)
        else:
            lead = "unreadable\n" if block.after_noise else ""
        self._next_index = block.end_index
        columns = [part for part in (block.accel_ms2, block.position, block.speed_mps) if part is not None]
        values = (np.column_stack(columns) / self._scales)[:, self._order]
        return (lead + self._line * len(block) % tuple(values.ravel().tolist())).encode()


def bytes_per_sample(settings: FeedSettings) -> tuple[float, float]:
    cells = max(len(settings.sensor.columns), len(settings.wanted_columns))
    return 2 * cells, _USUAL_CELL_BYTES * cells
