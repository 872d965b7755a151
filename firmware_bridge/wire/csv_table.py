"""Where the wanted columns stand in lines of text, and how to read many lines at once."""

import csv
import io
import re
from dataclasses import dataclass

import numpy as np

from railedge.firmware_bridge.blocks import Array

MAX_LINE_BYTES = 4096
NEWLINE = ord("\n")
_SPACES = re.compile(rb"[ \t]+")
_EDGE_SPACES = re.compile(rb"(?m)^ | $")


def separator_of(line: str) -> str:
    """A comma comes late, because beside another separator it is a decimal comma."""
    return next((separator for separator in "\t;|," if separator in line.strip(" ")), " ")


def split_cells(line: str, separator: str) -> list[str]:
    try:
        is_plain = separator == " " or '"' not in line
        cells = line.split(separator.strip(" ") or None) if is_plain else next(csv.reader([line], delimiter=separator))
    except csv.Error:  # binary data
        return [line]
    return [cell.strip().strip('"') for cell in cells]


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return False
    return True


@dataclass(frozen=True)
class CsvTable:
    separator: str
    width: int
    wanted: tuple[int, ...]

    def tidy(self, text: bytes) -> bytes:
        """Rewrites whole lines so that each has single separators and decimal points."""
        text = text if text.isascii() else text.replace("−".encode(), b"-")
        if self.separator == " ":
            text = _EDGE_SPACES.sub(b"", _SPACES.sub(b" ", text))
        return text if self.separator == "," else text.replace(b",", b".")

    def parse_all(self, text: bytes) -> Array | None:
        """The wanted cells of tidied lines, or None if any line needs a closer look."""
        codes = np.frombuffer(text, np.uint8)
        marks_at = np.flatnonzero((codes == ord(self.separator)) | (codes == NEWLINE))
        line_ends = marks_at[self.width - 1 :: self.width]
        # Each line must have its own cells: a short line and a long one could cancel in a total.
        lines = text.count(b"\n")
        if len(marks_at) != lines * self.width or (codes[line_ends] != NEWLINE).any():
            return None
        if not text.strip() or np.diff(line_ends, prepend=-1).max() > MAX_LINE_BYTES + 1:
            return None
        try:
            values = np.loadtxt(
                io.BytesIO(text),
                delimiter=self.separator,
                usecols=self.wanted,
                ndmin=2,
                comments=None,
                quotechar='"',
                encoding="latin-1",
            )
        except ValueError:
            return None
        return values if len(values) == lines else None

    def parse_one(self, line: bytes) -> list[float] | None:
        cells = split_cells(line.decode("latin-1"), self.separator)
        if len(cells) < self.width or any(cells[self.width :]):
            return None
        try:
            return [float(cells[column].replace("_", "?")) for column in self.wanted]  # float() takes 1_0
        except ValueError:
            return None

    def samples_in(self, line: bytes) -> int:
        """How many samples an unreadable line stood for. A banner or noise stands for none."""
        numeric = len(line) - len(line.translate(None, b"0123456789.+-" + self.separator.encode()))
        separators = line.count(self.separator.encode())
        if 2 * numeric < len(line) and separators != self.width - 1:
            return 0
        return max(1, round(separators / max(1, self.width - 1)))
