"""Small CSV tables with a header, such as GNSS fixes and a trolley's profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.errors import RailedgeError
from railedge.firmware_bridge.settings import column_key
from railedge.firmware_bridge.wire.csv_table import separator_of, split_cells


@dataclass(frozen=True)
class NamedColumns:
    path: Path
    names: list[str]
    rows: dict[int, list[str]]  # by line number

    def first_of(self, names: Sequence[str]) -> str:
        for name in names:
            if name in self.names:
                return name
        raise RailedgeError(f"{self.path} has no column named {' or '.join(names)}.")

    def texts(self, name: str) -> list[str]:
        column = self.names.index(name)
        return [row[column].strip() if column < len(row) else "" for row in self.rows.values()]

    def numbers(self, name: str) -> Array:
        """An empty cell is NaN."""
        numbers = []
        for line, text in zip(self.rows, self.texts(name), strict=True):
            try:
                numbers.append(float(text.replace(",", ".") or "nan"))
            except ValueError:
                raise RailedgeError(f"{self.path}, line {line}: {name} is {text[:40]!r}, which is no number.") from None
        return np.array(numbers)


def read_named_columns(path: Path, any_of: Sequence[str]) -> NamedColumns:
    """The header is the first line that has one of these names, in any case."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for number, line in enumerate(lines, 1):
        separator = separator_of(line)
        names = [column_key(cell) for cell in split_cells(line, separator)]
        if set(any_of) & set(names):
            rows = {}
            for later, text in enumerate(lines[number:], number + 1):
                cells = split_cells(text, separator)
                if any(cells[len(names) :]):
                    raise RailedgeError(f"{path}, line {later}: {len(cells)} cells, but the header has {len(names)}.")
                if any(cells) and not text.startswith("#") and text != line:
                    rows[later] = cells
            return NamedColumns(path, names, rows)
    raise RailedgeError(f"{path} has no column named {' or '.join(any_of)}. It must be UTF-8 CSV with a header.")
