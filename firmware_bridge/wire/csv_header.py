"""Learning the columns of CSV input, from its header or from the config.

A line that holds all the wanted names is only a candidate header, until a line of numbers fits it. So working
columns are never replaced by a banner that mentions the names, or by a header that noise has damaged.
"""

import math
import re
from dataclasses import dataclass

from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.settings import FeedSettings
from railedge.firmware_bridge.wire import csv_cells, csv_names
from railedge.firmware_bridge.wire.csv_cells import comment_in, is_number, separator_of, split_cells
from railedge.firmware_bridge.wire.csv_table import CsvTable

_MISFITS_BEFORE_REFUSAL = 50
_LABEL = re.compile(r"^(?:headers?|columns?|fields?)\s*[:=,;\t]\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str | None = None  # None for the config's list
    is_comment: bool = False

    def table_for(self, line: str, separator: str, settings: FeedSettings) -> CsvTable | None:
        """None if the line has another number of cells."""
        cells = split_cells(line, separator)
        width = min(len(self.names), len(cells))
        if not self.names or any(self.names[width:]) or any(cells[width:]):
            return None
        wanted = csv_names.wanted_places(self.names, settings)
        numbers = "".join(cells[place] for place in wanted)
        return CsvTable(separator, width, wanted, len(cells) - width, "." in numbers and "," not in numbers)


class ColumnFinder:
    def __init__(self, settings: FeedSettings, *, from_file: bool) -> None:
        self.table: CsvTable | None = None
        self.headings: list[str] = []  # of the table, with the unit that is stated for each
        self.units: list[str | None] = []
        self.misfit: RailedgeError | None = None  # why the latest line of numbers did not fit
        self.has_ever_fitted = False
        self.candidates: list[Header] = []
        self._settings, self._from_file = settings, from_file
        self._header = Header(list(settings.sensor.columns))
        self._words = Header([])  # the latest line of words, which may be a header with other names
        self._units_row: list[str] = []
        self._misfits = self._misfit_width = 0
        self._first_words = [csv_names.bare_name(name).split("_")[0] for name in settings.wanted_columns]

    def headers_in(self, line: str) -> list[Header]:
        """Each way to split the line that gives all the wanted names."""
        folded = line.casefold()
        if not all(word in folded for word in self._first_words):
            return []
        comment = comment_in(line)
        readings = []
        for separator in csv_cells.SEPARATORS:
            if separator != " " or (separator_of(line) == " " and comment is None):
                names = split_cells(line, separator)
                # A first column may be headed # or nothing.
                readings.append(Header(names, separator, comment is not None and len(names[0]) > 1))
        readings.sort(key=lambda reading: len(reading.names) == 1)
        if comment:
            readings.append(_words_in(line))
        if any(header.separator and not header.is_comment for header in [self._header, *self.candidates]):
            readings = [reading for reading in readings if not reading.is_comment]
        return [reading for reading in readings if not csv_names.missing_from(reading.names, self._settings)]

    def take_heading(self, line: str) -> bool:
        """Remembers the line if it is a header or a row of units, and says whether it was."""
        if headers := self.headers_in(line):
            self.candidates = headers + self.candidates[:8]
            self._units_row = []
            return True
        words = _words_in(line)
        if (self.candidates or self.table is None) and csv_names.is_units(words.names):
            self._units_row = words.names
            return True
        return False

    def take_words(self, line: str) -> None:
        words = _words_in(line)
        is_mostly_filled = sum(map(bool, words.names)) > len(words.names) / 2
        has_plain_words = bool(self._words.names) and not self._words.is_comment
        if is_mostly_filled and not (words.is_comment and has_plain_words):  # a comment never replaces a plain line
            self._words = words

    def is_numbers(self, line: str) -> bool:
        cells = split_cells(line, separator_of(line))
        least = 1 if self.candidates else min(2, len(self._settings.wanted_columns))
        return max(sum(map(is_number, cells)), sum(map(is_number, line.split()))) >= least

    def fit(self, line: str) -> bool:
        """Takes the columns from a line of numbers, if it fits a new header or else the known one."""
        own = separator_of(line)
        # On a port, a header that is too narrow was a banner, but a line that is too narrow was cut.
        least_names = 0 if self._from_file else line.count(own) + 1
        has_new_header = any(header.separator == own and len(header.names) >= least_names for header in self.candidates)
        may_keep_header = not has_new_header or (self.has_ever_fitted and not self._from_file)
        for header in [*self.candidates, self._header] if may_keep_header else self.candidates:
            for separator in dict.fromkeys([header.separator or own, own, " "]):
                if separator not in (own, header.separator) and " " not in line.strip():
                    continue
                if separator == " " and own != " " and ", " in line:
                    continue
                if header.separator not in (None, separator) and self._has_stray_words(header):
                    continue
                table = header.table_for(line, separator, self._settings)
                if table and self._can_read(table, line, is_named=header.separator == separator):
                    self._adopt(header, table)
                    return True
        return False

    def _has_stray_words(self, header: Header) -> bool:
        """Unknown words show that "left and right axle" is a title, even if each row has four cells."""
        known = [*self._settings.wanted_columns, *self._settings.sensor.columns, "t", "time"]
        bare = {csv_names.bare_name(name) for name in known}
        return any(csv_names.bare_name(name) not in bare for name in header.names)

    def _can_read(self, table: CsvTable, line: str, *, is_named: bool) -> bool:
        row = table.parse_one(line)
        if row is None and self._from_file:
            csv_cells.refuse_grouped(cell for cell in table.wanted_cells(line) or () if not is_number(cell))
        may_lack_cells = self._from_file and (is_named or table.separator == separator_of(line))
        return row is not None and not table.is_comment(line) and (may_lack_cells or not math.isnan(sum(row)))

    def _adopt(self, header: Header, table: CsvTable) -> None:
        headings = header.names
        if header.separator is None and self._is_other_header(table.separator, table.width):
            headings = self._words.names
            if not csv_names.are_shortened(headings, self._settings):
                raise csv_names.no_such_column(csv_names.missing_from(headings, self._settings)[0], headings)
        csv_cells.refuse_width(table.width)
        units = [csv_names.name_and_unit(name)[1] for name in headings]
        csv_names.check_units([units[place] for place in table.wanted], self._settings)
        if table.width <= len(self._units_row) <= table.width + table.padding:
            csv_names.check_units([self._units_row[place] for place in table.wanted], self._settings)
            units = [unit or stated for unit, stated in zip(units, self._units_row, strict=False)]
        self.table = table
        self.headings = headings
        self.units = units
        self.has_ever_fitted = True
        self._header = header
        self.candidates = []
        self._units_row = []

    def _is_other_header(self, separator: str, width: int) -> bool:
        words = self._words
        if self.has_ever_fitted or len(words.names) != width or (words.separator != separator and width > 1):
            return False
        # On a port or in a comment, words that share no name with the config are a banner.
        missing = csv_names.missing_from(words.names, self._settings)
        is_sure = self._from_file and not words.is_comment
        return bool(missing) and (is_sure or len(missing) < len(self._settings.wanted_columns))

    def note_misfit(self, line: str) -> None:
        """Many similar lines that do not fit mean a wrong config. But after any line has fitted, they are noise."""
        separator = separator_of(line)
        cells = split_cells(line, separator)
        if self._from_file:
            csv_cells.refuse_width(len(cells))
        if self.has_ever_fitted or not "".join(cells).isprintable() or "\ufffd" in line:
            return
        self._misfits = self._misfits + 1 if len(cells) == self._misfit_width else 1
        self.misfit = self._describe_misfit(line, separator, len(cells))
        self._misfit_width = len(cells)
        if self._misfits >= _MISFITS_BEFORE_REFUSAL and (self._from_file or len(cells) != len(self._expected)):
            raise self.misfit

    @property
    def _expected(self) -> list[str]:
        return (self.candidates[0] if self.candidates else self._header).names

    def _describe_misfit(self, line: str, separator: str, width: int) -> RailedgeError:
        names, words = self._expected, self._words.names
        is_headed = len(words) == width and self._words.separator == separator and not self.candidates
        if is_headed and (missing := csv_names.missing_from(words, self._settings)):
            return csv_names.no_such_column(missing[0], words)
        if not names:
            return RailedgeError(
                f"no header names the columns {', '.join(self._settings.wanted_columns)}. "
                "Correct the names in the config, or list the input's columns in sensor.columns."
            )
        source = "the header" if self.candidates else "sensor.columns"
        hint = csv_cells.SPLIT_CELL_HINT if separator == "," and width > len(names) else ""
        return RailedgeError(
            f"lines such as {line[:80]!r} ({width} cells) do not fit {source}, which expects "
            f"{len(names)} cells ({', '.join(names)[:200]}) with plain numbers in those that are used.{hint}"
        )


def _words_in(line: str) -> Header:
    """The line as a header, without any comment mark or label such as "columns:"."""
    comment = comment_in(line)
    text = line if comment is None else _LABEL.sub("", comment)
    return Header(split_cells(text, separator_of(text)), separator_of(text), comment is not None)
