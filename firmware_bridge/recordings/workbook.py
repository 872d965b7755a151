"""A spreadsheet. Its rows are read as lines of text, so titles, units and gaps mean what they do in CSV."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum

from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.recordings.columns import guarded, reading
from railedge.firmware_bridge.recordings.text import Reading, has_header, read_text
from railedge.firmware_bridge.settings import FeedSettings
from railedge.firmware_bridge.wire.csv_cells import refuse_width

_KIND = "a spreadsheet"
_ROWS_PER_CHUNK = 4096


def read_workbook(path: Path, settings: FeedSettings) -> Reading:
    with reading(_KIND), path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        sheets = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height]
    if not sheets:
        raise RailedgeError("its sheets are empty.")
    headed = [sheet for sheet in sheets if has_header(next(_chunks(sheet), b""), settings)]
    fitting = headed or sheets
    if len(fitting) > 1:
        tallest = max(fitting, key=lambda sheet: sheet.height)  # its error message will be the most useful
        fitting = [sheet for sheet in fitting if _has_samples(sheet, settings)] or [tallest]
    if len(fitting) > 1:
        raise RailedgeError(
            f"the sheets {', '.join(repr(sheet.name) for sheet in fitting)} all fit the config. "
            "Save each as a file of its own."
        )
    return (yield from read_text(_chunks(fitting[0]), settings))


def _has_samples(sheet: CalamineSheet, settings: FeedSettings) -> bool:
    try:
        return next(read_text(_chunks(sheet), settings), None) is not None
    except RailedgeError:
        return False


def _chunks(sheet: CalamineSheet) -> Iterator[bytes]:
    def chunks() -> Iterator[bytes]:
        refuse_width(sheet.width)
        rows = sheet.iter_rows()
        while some := list(islice(rows, _ROWS_PER_CHUNK)):
            yield "".join("\t".join(map(_text, row[-sheet.width :])) + "\n" for row in some).encode()

    return guarded(_KIND, chunks())


def _text(cell: object) -> str:
    """Quotes keep an empty cell of a lone column from becoming an empty line."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return " ".join(str(cell).replace('"', "").split()) or '""'
