"""Small CSV tables with a header, such as GNSS fixes and a trolley's profile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.wire import csv_cells, csv_names
from railedge.firmware_bridge.wire.csv_cells import MAX_LINE_BYTES, comment_in, separator_of, split_cells

_SURVEYED_ROWS = 2000
_NOT_IN_NAMES = (None, "deg", "degrees", "°", "utc")


@dataclass(frozen=True)
class NamedColumns:
    path: Path
    names: list[str]  # "Chainage (m)" is chainage_m
    rows: dict[int, list[str]]  # by line number

    def first_of(self, names: Sequence[str]) -> str:
        for name in names:
            if name in self.names:
                return name
        raise RailedgeError(f"{self.path} has no column named {' or '.join(names)}.")

    def texts(self, name: str) -> list[str]:
        """An empty cell is "", however it is spelt. So is every cell of a column that the table does not have."""
        if name not in self.names:
            return [""] * len(self.rows)
        if self.names.count(name) > 1:
            raise RailedgeError(f"{self.path} has two columns named {name}. Rename one.")
        column = self.names.index(name)
        cells = (row[column] if column < len(row) else "" for row in self.rows.values())
        return [cell if cell.upper() == "NONE" or not csv_cells.is_missing(cell) else "" for cell in cells]

    def numbers(self, name: str) -> Array:
        """An empty cell is NaN."""
        texts = self.texts(name)
        numbers = []
        try:
            for line, text in zip(self.rows, texts, strict=True):
                number = np.nan if csv_cells.is_missing(text) else csv_cells.number_in(text)
                if number is None or abs(number) > 1e15:
                    csv_cells.refuse_grouped([text])
                    raise RailedgeError(f"line {line} has {text[:40]!r}, which is no number.")
                numbers.append(number)
            others = [cell for row in list(self.rows.values())[:_SURVEYED_ROWS] for cell in row]
            csv_cells.refuse_doubtful_marks(texts, others=others)
        except RailedgeError as error:
            raise RailedgeError(f"{self.path}, column {name}: {error}") from None
        return np.array(numbers)


def read_named_columns(path: Path, any_of: Sequence[str]) -> NamedColumns:
    """The header is the first line that has one of these names, in any case."""
    lines = _lines(path)
    for _, line in lines:
        has_empty_first_cell = line.startswith(";") and separator_of(line[1:]) == ";"
        text = line if has_empty_first_cell else comment_in(line) or line
        separator = separator_of(text)
        cells = split_cells(text, separator)
        names = [_name(cell) for cell in cells]
        # A title may mention a name, but a header has others beside it and no numbers.
        is_title = sum(map(bool, names)) < 2 or any(map(csv_cells.is_number, cells))
        if set(any_of) & set(names) and not is_title:
            return NamedColumns(path, names, dict(_rows(path, lines, names, separator, any_of)))
    raise RailedgeError(f"{path} has no column named {' or '.join(any_of)}. It must be UTF-8 CSV with a header.")


def _name(heading: str) -> str:
    name, unit = csv_names.name_and_unit(heading.replace("µ", "u"))
    return name if unit in _NOT_IN_NAMES or name.endswith(f"_{unit}") else f"{name}_{unit}"


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 2), ""), 1):
            if len(line.rstrip("\n")) > MAX_LINE_BYTES:
                raise RailedgeError(f"{path}, line {number}: {csv_cells.line_too_long()}")
            yield number, line.lstrip("\ufeff")


def _rows(
    path: Path, lines: Iterator[tuple[int, str]], names: list[str], separator: str, any_of: Sequence[str]
) -> Iterator[tuple[int, list[str]]]:
    for number, line in lines:
        cells = split_cells(line.rstrip("\n"), separator)
        has_empty_first_cell = line.startswith(separator) and len(cells) >= len(names)
        if comment_in(line) is not None and not has_empty_first_cell:
            continue
        if sum(map(csv_cells.is_number, cells)) < 2:
            as_names = [_name(cell) for cell in cells]
            if set(any_of) & set(as_names) and as_names != names and len(as_names) == len(names):
                raise RailedgeError(f"{path}, line {number}: a second header has other columns. Split the file there.")
            if csv_names.is_units(cells) or csv_cells.is_remark(cells, max(2, len(names))) or as_names == names:
                continue
        if any(cells[len(names) :]):
            hint = csv_cells.SPLIT_CELL_HINT if separator == "," else ""
            raise RailedgeError(f"{path}, line {number}: {len(cells)} cells, but the header has {len(names)}.{hint}")
        if len(cells) >= len(names) or line.endswith("\n"):  # or else the file was cut, perhaps within a number
            yield number, cells
