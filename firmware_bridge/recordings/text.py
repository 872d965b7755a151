"""A CSV file. Unlike a port, its start can be checked before any sample is delivered."""

from collections.abc import Generator, Iterator
from itertools import chain

import numpy as np

from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.settings import FeedSettings
from railedge.firmware_bridge.wire import csv_cells, csv_names
from railedge.firmware_bridge.wire.csv_header import ColumnFinder
from railedge.firmware_bridge.wire.csv_lines import CsvDecoder

# Yields the blocks. Then returns the number of unreadable rows, and an example for the message.
Reading = Generator[SampleBlock, None, tuple[int, str]]

_TITLE_LINES = 200
_SURVEYED_LINES = 2000


def has_header(head: bytes, settings: FeedSettings) -> bool:
    finder = ColumnFinder(settings, from_file=True)
    return any(map(finder.headers_in, _lines(head)[:_TITLE_LINES]))


def read_text(chunks: Iterator[bytes], settings: FeedSettings) -> Reading:
    head = next(chunks, b"")
    decoder = CsvDecoder(settings, from_file=True)
    decoder.awaits_header = has_header(head, settings)
    first = decoder.feed(head)
    _check_first_lines(_lines(head)[:-1], decoder.columns, settings)
    is_empty = True
    for blocks in chain([first], map(decoder.feed, chunks)):
        is_empty = is_empty and not blocks
        yield from blocks
    yield from (last := decoder.finish())
    if decoder.first_unreadable and is_empty and not last:
        raise RailedgeError(
            f"no line has a plausible number in each of {', '.join(settings.wanted_columns)}. "
            f"The first is {decoder.first_unreadable!r}. Check the columns and units in the config."
        )
    return decoder.rejected, f"such as {decoder.first_unreadable!r}" if decoder.first_unreadable else "at the start"


def _lines(head: bytes) -> list[str]:
    lines = head.decode("utf-8-sig", "replace").replace("\r", "\n").split("\n")
    return [line[: csv_cells.MAX_LINE_BYTES] for line in lines if line][:_SURVEYED_LINES]


def _check_first_lines(lines: list[str], columns: ColumnFinder, settings: FeedSettings) -> None:
    """Checks what no single line shows: the meaning of 1,234, and the sample rate in a time column."""
    if (table := columns.table) is None:
        return
    csv_cells.refuse_accounting(cell for line in lines for cell in table.wanted_cells(line) or ())
    rows = [csv_cells.split_cells(line, table.separator) for line in lines if table.parse_one(line)]
    if table.separator != "," or any('"' in line for line in lines[-1:]):
        cells = [row[place] for row in rows for place in table.wanted]
        csv_cells.refuse_doubtful_marks(cells, are_counts=settings.sensor.unit == "counts")
    if clock := csv_names.clock_in(columns.headings, columns.units):
        times = np.array([csv_cells.number_in(row[clock[0]]) for row in rows], np.float64)
        csv_names.check_clock(times * clock[1], settings)
