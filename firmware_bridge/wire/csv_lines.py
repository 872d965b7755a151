"""Samples as lines of text, from a port or a file."""

import re

import numpy as np

from railedge.firmware_bridge.blocks import MAX_ACCEL_MS2, MAX_POSITION, Array, SampleBlock, Stream
from railedge.firmware_bridge.errors import RailedgeError
from railedge.firmware_bridge.settings import FeedSettings, column_key
from railedge.firmware_bridge.wire.csv_table import MAX_LINE_BYTES, CsvTable, is_number, separator_of, split_cells

_MISFITS_BEFORE_REFUSAL = 50
_LINES_PER_RETRY = 64
_MAX_SPEED_MPS = 200.0
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_LINE_ENDS = re.compile(rb"\r\n?")


class CsvDecoder:
    """Learns the columns from a header or from the config, then parses lines in bulk.

    Text has no counter. A damaged line is one lost sample where nothing else can tell; with a
    chainage column the block is only marked `after_noise`, and the chainage decides.
    """

    def __init__(self, settings: FeedSettings, *, from_file: bool = False) -> None:
        self.rejected = 0
        self.first_unreadable: str | None = None
        self._settings = settings
        self._from_file = from_file
        self._wanted = [column_key(name) for name in settings.wanted_columns]
        self._scales = _si_per_unit(settings)
        self._limits = np.array(
            [MAX_ACCEL_MS2] * len(settings.sensor.channels)
            + [MAX_POSITION] * bool(settings.position_column)
            + [_MAX_SPEED_MPS] * bool(settings.position.speed_column)
        )
        self._stream = Stream()
        self._table: CsvTable | None = None
        self._headings: list[str] = []
        self._header: list[str] = []
        self._misfits = 0
        self._tail = b""
        self._index = 0
        self._after_noise = False

    def feed(self, data: bytes) -> list[SampleBlock]:
        text = self._tail + data
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        # One byte over the limit is enough to have the line refused when it ends.
        text, self._tail = text[:end], text[end : end + MAX_LINE_BYTES + 1]
        if b"\r" in text:
            text = _LINE_ENDS.sub(b"\n", text)
        text = text.lstrip(b"\n")
        if self._table is None:
            text = self._find_table(text)
        if self._table is None or not text:
            return []
        return self._decode(self._table.tidy(text))

    def skip(self) -> None:
        self._tail = b"\0" * (MAX_LINE_BYTES + 1)

    def restart(self) -> None:
        self._stream, self._table, self._tail, self._index = Stream(), None, b"", 0

    def finish(self) -> list[SampleBlock]:
        """A file's last line needs no line end."""
        blocks = self.feed(b"\n")
        if self._table is None and self._misfits:
            raise self._misfit_error
        return blocks

    def _find_table(self, text: bytes) -> bytes:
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
        if self._is_header(names):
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
            self._misfit_error = self._describe_misfit(text, cells)
            if self._misfits >= _MISFITS_BEFORE_REFUSAL and (table is None or self._from_file):
                raise self._misfit_error
            return False
        self._table = table
        return True

    def _is_header(self, names: list[str]) -> bool:
        return set(self._wanted) <= {column_key(name) for name in names}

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

    def _decode(self, text: bytes) -> list[SampleBlock]:
        assert self._table
        values = self._table.parse_all(text)
        if values is not None and (np.abs(values) <= self._limits / self._scales).all():
            return [self._block(values)]
        lines = text.split(b"\n")[:-1]
        if len(lines) <= _LINES_PER_RETRY:
            return self._decode_each(self._table, lines)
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
            self.rejected += 1
            names = [] if too_long else split_cells(line.decode(errors="replace").lstrip("\ufeff"), table.separator)
            if self._is_header(names):  # of a sender that restarted, or of files joined end to end
                self._header = names
                table = self._table = self._table_for(table.separator, names) or table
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


class CsvEncoder:
    """Writes blocks as the lines that the config describes, with enough digits to lose nothing."""

    def __init__(self, settings: FeedSettings) -> None:
        wanted = [column_key(name) for name in settings.wanted_columns]
        self._names = list(settings.sensor.columns or settings.wanted_columns)
        self._scales = _si_per_unit(settings)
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
            lead = "unreadable\n" * block.after_noise
        self._next_index = block.end_index
        columns = [part for part in (block.accel_ms2, block.position, block.speed_mps) if part is not None]
        values = (np.column_stack(columns) / self._scales)[:, self._order]
        return (lead + self._line * len(block) % tuple(values.ravel().tolist())).encode()


def _si_per_unit(settings: FeedSettings) -> Array:
    return np.array(
        [settings.sensor.ms2_per_unit] * len(settings.sensor.channels)
        + [settings.position.m_per_unit] * bool(settings.position_column)
        + [settings.position.mps_per_speed_unit] * bool(settings.position.speed_column)
    )
