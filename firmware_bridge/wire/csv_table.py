"""The rows of a table: where the wanted columns are, how to parse many lines at once, and how to number them."""

import re
from dataclasses import dataclass

import numpy as np

from railedge.firmware_bridge.blocks import MAX_ACCEL_MS2, MAX_POSITION, Array, SampleBlock, Stream
from railedge.firmware_bridge.settings import FeedSettings
from railedge.firmware_bridge.wire.csv_cells import MAX_LINE_BYTES, comment_in, is_missing, number_in, split_cells

NEWLINE, _QUOTE = b'\n"'
_SPACES = re.compile(rb"\t[ \t]*| [ \t]+")

_MAX_SPEED_MPS = 200.0


@dataclass(frozen=True)
class CsvTable:
    separator: str
    width: int
    wanted: tuple[int, ...]
    padding: int = 0  # empty cells that end each line
    has_points: bool = False  # the numbers have decimal points, so a comma in one is not a decimal comma

    def parse_all(self, text: bytes) -> Array | None:
        """The wanted cells of whole lines, or None if any line needs a closer look."""
        text = self._tidy(text)
        width = self.width + self.padding
        codes = np.frombuffer(text, np.uint8)
        is_newline = codes == NEWLINE
        marks_at = np.flatnonzero((codes == ord(self.separator)) | is_newline)
        line_ends = marks_at[width - 1 :: width]
        # Each line must have its own cells: a short line and a long one could cancel in a total.
        lines = np.count_nonzero(is_newline)
        if len(marks_at) != lines * width or (codes[line_ends] != NEWLINE).any() or text.isspace():
            return None
        if len(text) > MAX_LINE_BYTES and np.diff(line_ends, prepend=-1).max() > MAX_LINE_BYTES + 1:
            return None
        if self.padding and (line_ends - marks_at[self.width - 1 :: width] != self.padding).any():
            return None
        if self._may_hide_words(text):
            return None
        try:
            rows = text.decode().split("\n")  # which loadtxt reads far faster than it does a file object
            values = np.loadtxt(
                rows, delimiter=self.separator, usecols=self.wanted, ndmin=2, comments=None, quotechar='"'
            )
        except ValueError:
            return None
        return values if len(values) == lines else None

    def _tidy(self, text: bytes) -> bytes:
        """Rewrites whole lines so that each has single separators and decimal points."""
        text = text if text.isascii() else text.replace("−".encode(), b"-")
        if self.separator == " ":
            text = _SPACES.sub(b" ", text).replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
        return text if self.separator == "," or self.has_points else text.replace(b",", b".")

    def _may_hide_words(self, text: bytes) -> bool:
        """A comment, a stray quote or a separator within quotes can leave numbers in all the wanted places."""
        if _QUOTE in text and _QUOTE in _quoted_cell(self.separator).sub(b"", text):
            return True
        if 0 in self.wanted:
            return False
        marks = b"#%/" if self.separator == ";" else b"#%/;"
        return any(mark in text for mark in marks) and bool(re.search(rb"\n[^\w\n]*[%b]" % marks, b"\n" + text))

    def wanted_cells(self, line: str) -> list[str] | None:
        cells = split_cells(line, self.separator)
        return None if len(cells) < self.width or any(cells[self.width :]) else [cells[at] for at in self.wanted]

    def parse_one(self, line: str) -> list[float] | None:
        """An empty cell is NaN."""
        if (cells := self.wanted_cells(line)) is None:
            return None
        if "_" not in line:
            try:
                return list(map(float, cells))
            except ValueError:
                pass  # the rarer spellings are slower to read
        row = []
        for cell in cells:
            number = None if self.has_points and "," in cell else number_in(cell)
            if number is None and not is_missing(cell):
                return None
            row.append(np.nan if number is None else number)
        return row

    def is_comment(self, line: str) -> bool:
        if comment_in(line) is None:
            return False
        begins_with_empty_cell = self.separator == ";" and line.lstrip().startswith(";")
        return not begins_with_empty_cell or self.wanted_cells(line) is None

    def samples_in(self, line: bytes) -> int:
        """How many samples an unreadable line stood for. A banner or noise stands for none."""
        line = self._tidy(line)
        usual = self.width + self.padding - 1
        numeric = len(line) - len(line.translate(None, b"0123456789.+-" + self.separator.encode()))
        separators = line.count(self.separator.encode())
        if 2 * numeric < len(line) and separators != usual:
            return 0
        return max(1, round(separators / max(1, usual)))


def _quoted_cell(separator: str) -> re.Pattern[bytes]:
    return re.compile(rb'"(?<![^%b\n]")[^"%b\n]*"(?=[%b\n])' % ((separator.encode(),) * 3))


class RowCounter:
    """Numbers the rows. A bad row counts as one lost sample, unless a position column can show what was lost."""

    def __init__(self, settings: FeedSettings, stream: Stream) -> None:
        self._settings, self._stream = settings, stream
        self._scales = np.array(settings.si_per_unit)
        self.limits = np.array(settings.for_each_column(MAX_ACCEL_MS2, MAX_POSITION, _MAX_SPEED_MPS)) / self._scales
        self._index, self._after_noise = 0, False

    def lose(self, samples: int) -> None:
        self._after_noise = True
        if not self._settings.position_column:
            self._index += samples

    def block(self, rows: Array) -> SampleBlock:
        """The rows must be within the limits."""
        values = rows * self._scales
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
