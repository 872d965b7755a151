"""Files that hold named columns of numbers: choosing the table that fits the config, and reading it."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from railedge.firmware_bridge.blocks import Array, Stream, runs_of
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.recordings.text import Reading
from railedge.firmware_bridge.settings import FeedSettings
from railedge.firmware_bridge.wire import csv_names
from railedge.firmware_bridge.wire.csv_table import RowCounter

BATCH_ROWS = 16_384

Part = TypeVar("Part")


@dataclass(frozen=True)
class Column:
    name: str
    length: int
    is_numeric: bool
    unit: str | None = None
    rate_hz: float = 0.0  # 0 where the file does not say
    start_s: float | None = None


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[Column]
    batches: Callable[[Sequence[int]], Iterator[list[Array]]]  # of the columns in these places

    @property
    def headings(self) -> list[str]:
        return [column.name for column in self.columns]


def read_table(kind: str, tables: list[Table], settings: FeedSettings, remedy: str = "") -> Reading:
    table = _choose(tables, settings, remedy)
    places = csv_names.wanted_places(table.headings, settings)
    units = [column.unit or csv_names.name_and_unit(column.name)[1] for column in table.columns]
    columns = [table.columns[place] for place in places]
    _check(columns, settings)
    csv_names.check_units([units[place] for place in places], settings)
    if (clock := csv_names.clock_in(table.headings, units)) and table.columns[clock[0]].is_numeric:
        times = next(guarded(kind, _rows(table, clock[:1])), np.empty((0, 1)))
        csv_names.check_clock(times[:, 0] * clock[1], settings)
    counter = RowCounter(settings, Stream(start_s=columns[0].start_s))
    done = bad = 0
    first_bad = ""
    for rows in guarded(kind, _rows(table, places)):
        is_good = (np.abs(rows) <= counter.limits).all(axis=1)
        for start, stop in runs_of(is_good):
            if is_good[start]:
                yield counter.block(rows[start:stop])
            else:
                counter.lose(stop - start)
                bad += stop - start
                first_bad = first_bad or f"row {done + start + 1}, {rows[start].tolist()}"
        done += len(rows)
    if done and bad == done:
        raise RailedgeError(
            f"no row has a plausible number in each of {', '.join(settings.wanted_columns)}: see {first_bad}. "
            "Check the columns and units in the config."
        )
    return bad, f"such as {first_bad}"


def _rows(table: Table, places: Sequence[int]) -> Iterator[Array]:
    for batch in table.batches(places):
        for start in range(0, len(batch[0]), BATCH_ROWS):
            yield np.column_stack([np.asarray(column[start : start + BATCH_ROWS], np.float64) for column in batch])


def _choose(tables: list[Table], settings: FeedSettings, remedy: str) -> Table:
    fitting = [table for table in tables if not csv_names.missing_from(table.headings, settings)]
    if len(fitting) > 1:
        raise RailedgeError(
            f"{', '.join(repr(table.name) for table in fitting)[:300]} all fit the config. "
            "Save each as a file of its own."
        )
    if fitting:
        return fitting[0]
    nearest = min(tables, key=lambda table: len(csv_names.missing_from(table.headings, settings)), default=None)
    if nearest is None or not nearest.columns:
        raise RailedgeError(f"it has no columns named {', '.join(settings.wanted_columns)}. {remedy}".strip())
    raise RailedgeError(
        f"{nearest.name!r} has no column {csv_names.missing_from(nearest.headings, settings)[0]!r}. "
        f"It has {', '.join(nearest.headings)[:400]}. Correct the column names in the config. {remedy}".strip()
    )


def _check(columns: list[Column], settings: FeedSettings) -> None:
    first = columns[0]
    for column in columns:
        if not column.is_numeric:
            raise RailedgeError(f"column {column.name!r} does not hold real numbers. Save it as numbers.")
        if column.length != first.length:
            raise RailedgeError(
                f"column {first.name!r} has {first.length:,} values, but {column.name!r} has {column.length:,}. "
                "Each needs one for every sample."
            )
        csv_names.check_rate(column.rate_hz, settings)
        if column.start_s and first.start_s and abs(column.start_s - first.start_s) * settings.sensor.rate_hz > 1:
            raise RailedgeError(f"{first.name!r} and {column.name!r} start at different times. Align them first.")


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Turns whatever a format's library raises into one message. A panic in Rust is not even an Exception."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (RailedgeError, ImportError):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        if "pickle" in str(error) or "Python objects" in str(error):
            raise RailedgeError("it holds Python objects, which are never unpickled. Save plain arrays.") from None
        raise damaged(kind, " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__) from None


def damaged(kind: str, cause: str) -> RailedgeError:
    return RailedgeError(
        f"it cannot be read as {kind} ({cause}). If it is damaged or cut short, copy or save it again."
    )


def guarded(kind: str, parts: Iterator[Part]) -> Iterator[Part]:
    """Runs each step under `reading`, so that an error in the caller's own code is not blamed on the file."""
    while True:
        with reading(kind):
            part = next(parts, None)
        if part is None:
            return
        yield part
