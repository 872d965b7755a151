"""The cells of a line of text, as people and spreadsheets write them."""

import csv
import re
from collections.abc import Iterable

from railedge.firmware_bridge.common.messages import RailedgeError

MAX_LINE_BYTES = 4096
MAX_COLUMNS = 512
SEPARATORS = "\t;|, "  # a comma comes late, because beside another separator it is a decimal comma
SPLIT_CELL_HINT = " A decimal comma or a thousands separator would split a cell."

_SPREADSHEET_ERROR = r"#(?:N/A|NV\b|[A-Z/0]+[!?])"
_MISSING = re.compile(rf"|-{{1,2}}|\?|-?nan|n/?a|null|none|err(?:or)?|{_SPREADSHEET_ERROR}", re.IGNORECASE)
# A comment mark directly before a number is no comment: it is a damaged sample, or follows an empty cell.
_COMMENT = re.compile(rf'\s*"?(?!{_SPREADSHEET_ERROR})(?:#+|%+|//+|;)(?![-#%.,;\t]*\d)(?=[-\s\w=*~"(\[,;]|$)\s*')
_WORDS = re.compile(r"[^\w.+]*[^\W\d]|[-=*_~]{3}|[-\d./]+ +[^\W\d]{3,} [^\W\d]")  # or a rule, or a dated note
_QUOTED = re.compile(r'"[^"]*"')
_SPACED_CELL = re.compile(r'"[^"]*"|[^\W\d]\w* [(\[][^\s)\]]+[)\]]|[^ \t]+')  # "x (g)" is one cell
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}([,.'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")  # noqa: RUF001


def separator_of(line: str) -> str:
    bare = _QUOTED.sub("", line).strip(" ")
    return next((separator for separator in SEPARATORS if separator in bare), " ")


def split_cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        cells = _SPACED_CELL.findall(line)
    elif '"' not in line:
        return list(map(str.strip, line.split(separator)))
    else:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:  # binary data
            return [line]
    return [cell.strip().strip('"').strip() for cell in cells]


def number_in(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("−", "-").replace("_", "?"))  # float() takes 1_0
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    return number_in(cell) is not None


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def comment_in(line: str) -> str | None:
    mark = _COMMENT.match(line)
    return line[mark.end() :] if mark else None


def is_remark(cells: list[str], width: int) -> bool:
    """Whether a row of a file is empty, a title or a footer, and so stands for no measurement."""
    filled = [cell for cell in cells if cell]
    if not filled:
        return width > 1
    if any(map(is_missing, filled)) or not _WORDS.match(filled[0]) or not "".join(filled).isprintable():
        return False
    may_have_a_number = len(filled) <= 2 < width or len(cells) != width  # as "Total, 3" has
    return sum(map(is_number, filled)) <= (1 if may_have_a_number else 0)


def refuse_grouped(cells: Iterable[str]) -> None:
    """Explains a cell that could not be read, if the cause is a thousands separator."""
    for cell in cells:
        if _GROUPED.fullmatch(cell):
            raise RailedgeError(f"{cell!r} seems to have a thousands separator. Save the numbers without one.")


def refuse_doubtful_marks(cells: Iterable[str], *, others: Iterable[str] = (), are_counts: bool = False) -> None:
    """1,234 may mean 1.234 or 1234. It is read as 1.234, unless the table's other numbers make that doubtful."""
    numbers = [cell for cell in cells if is_number(cell)]
    marked = {mark: [cell for cell in numbers if mark in cell] for mark in ",."}
    plain = "".join(cell for cell in [*numbers, *filter(is_number, others)] if not _GROUPED.fullmatch(cell))
    is_decimal = {mark: mark in plain for mark in marked}
    has_hundreds = any(re.fullmatch(r"-?\d{3}", cell) for cell in numbers)
    for mark, other in (",.", ".,"):
        if not is_decimal[mark] and (is_decimal[other] or are_counts or (has_hundreds and mark == ",")):
            refuse_grouped(marked[mark])


def refuse_accounting(cells: Iterable[str]) -> None:
    """Refuses negative numbers written as (1.5) or 1.5-, which would all be lost. One or two may be just damage."""
    found = [cell for cell in cells if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", cell)]
    if len(found) > 2:
        raise RailedgeError(f"{found[0]!r} seems to be a negative number. Save those with a minus sign in front.")


def refuse_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise RailedgeError(f"{columns:,} columns are over the limit of {MAX_COLUMNS}. Save only those that are used.")


def line_too_long() -> RailedgeError:
    return RailedgeError(
        f"a line is over the limit of {MAX_LINE_BYTES:,} bytes. Save the table as UTF-8 text with one line a row."
    )
