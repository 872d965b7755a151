"""Learning the columns of CSV input, from its header or from the config."""

from railedge.firmware_bridge.errors import RailedgeError
from railedge.firmware_bridge.settings import FeedSettings, column_key
from railedge.firmware_bridge.wire.csv_table import MAX_LINE_BYTES, CsvTable, is_number, separator_of, split_cells

_MISFITS_BEFORE_REFUSAL = 50
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class ColumnFinder:
    def __init__(self, settings: FeedSettings, *, from_file: bool) -> None:
        self.table: CsvTable | None = None
        self.rejected = 0
        self.misfit: RailedgeError | None = None  # why the latest line of numbers did not fit
        self._settings, self._from_file = settings, from_file
        self._wanted = [column_key(name) for name in settings.wanted_columns]
        self._header: list[str] = []
        self._headings: list[str] = []  # the latest line of words, which may be a header with other names
        self._misfits, self._has_ever_fitted = 0, False

    def find(self, text: bytes) -> bytes:
        """Passes over titles, banners and the header. Returns the text from the first sample on."""
        start = 0
        while start < len(text):
            end = text.index(b"\n", start)
            line = text[start:end].removeprefix(_BYTE_ORDER_MARK)
            if len(line) > MAX_LINE_BYTES:
                self.rejected += 1
            elif line.strip() and self._opens_table(line):
                return line + text[end:]
            start = end + 1
        return b""

    def _opens_table(self, line: bytes) -> bool:
        text = line.decode(errors="replace")
        separator = separator_of(text)
        cells = split_cells(text, separator)
        names = [cell.lstrip("# ") for cell in cells]
        if self.is_header(names):
            self._header = names
            return False
        if sum(map(is_number, cells)) < min(2, len(self._wanted)) or text.startswith("#"):
            self._headings = names if any(names) else self._headings
            self.rejected += not self._from_file
            return False
        table = self._table_for(separator, cells)
        if table is None or table.parse_one(table.tidy(line)) is None:
            self.rejected += 1
            self._misfits += 1
            self.misfit = self._describe_misfit(text, cells)
            # Once the config has fitted the feed, lines that do not are noise, however many.
            is_hopeless = self._misfits >= _MISFITS_BEFORE_REFUSAL and not self._has_ever_fitted
            if is_hopeless and (table is None or self._from_file):
                raise self.misfit
            return False
        self.table, self._has_ever_fitted = table, True
        return True

    def is_header(self, names: list[str]) -> bool:
        return set(self._wanted) <= {column_key(name) for name in names}

    def adopt(self, header: list[str]) -> None:
        """A later header, of a sender that restarted or of files joined end to end."""
        assert self.table
        self._header = header
        self.table = self._table_for(self.table.separator, header)

    def _table_for(self, separator: str, cells: list[str]) -> CsvTable | None:
        if not self._header and len(self._headings) == len(cells):
            self._refuse_other_header()
        names = [column_key(name) for name in self._header or self._settings.sensor.columns]
        if not names or len(cells) < len(names) or any(cells[len(names) :]):
            return None
        if twice := [name for name in self._wanted if names.count(name) > 1]:
            raise RailedgeError(f"the header has two columns named {twice[0]!r}. Rename one.")
        return CsvTable(separator, len(names), tuple(names.index(name) for name in self._wanted))

    def _refuse_other_header(self) -> None:
        seen = {column_key(name) for name in self._headings}
        missing = [name for name in self._settings.wanted_columns if column_key(name) not in seen]
        # On a port, words that share no name with the config are a banner.
        if self._from_file or len(missing) < len(self._wanted):
            raise RailedgeError(
                f"the header has no column {missing[0]!r}. It has {', '.join(self._headings)[:200]}. "
                "Correct the column names in the config."
            )

    def _describe_misfit(self, line: str, cells: list[str]) -> RailedgeError:
        names = self._header or self._settings.sensor.columns
        if not names:
            return RailedgeError(
                f"no header names the columns {', '.join(self._settings.wanted_columns)}. "
                "Correct the names in the config, or list the input's columns in sensor.columns."
            )
        source = "the header" if self._header else "sensor.columns"
        return RailedgeError(
            f"lines such as {line[:80]!r} ({len(cells)} cells) do not fit {source}, which expects "
            f"{len(names)} cells ({', '.join(names)[:200]}) with plain numbers in those that are used."
        )
