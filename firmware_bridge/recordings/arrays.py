"""NumPy and MATLAB files. A table is a set of named vectors, a record array, or a matrix."""

import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.recordings.columns import BATCH_ROWS, Column, Table, read_table, reading
from railedge.firmware_bridge.recordings.text import Reading
from railedge.firmware_bridge.settings import FeedSettings
from railedge.firmware_bridge.wire import csv_names

Variables = Mapping[str, Any]  # each is an array, a lazy HDF5 array, or a struct that holds more variables
_NAMES_OF_COLUMNS = ("columns", "names", "header", "channels")
_NO_NAMES = ("the array", "arr_0")
_REMEDY = "Save a vector for each column, or one matrix whose columns sensor.columns lists."


def read_npy(path: Path, settings: FeedSettings) -> Reading:
    return _read("a NumPy array", lambda _: {"the array": np.load(path, "r", allow_pickle=False)}, settings)


def read_npz(path: Path, settings: FeedSettings) -> Reading:
    def load(stack: ExitStack) -> Variables:
        archive = stack.enter_context(np.load(path, allow_pickle=False))
        return {name: archive[name] for name in archive.files}

    return _read("NumPy arrays", load, settings)


def is_npz(path: Path) -> bool:
    with reading("a spreadsheet or NumPy arrays"), zipfile.ZipFile(path) as archive:
        return any(name.endswith(".npy") for name in archive.namelist())


def load_matlab(path: Path, *, simplify_cells: bool = False) -> dict[str, Any]:
    from concurrent.futures import ProcessPoolExecutor

    from scipy import io

    with ProcessPoolExecutor(1) as process:  # a damaged type code crashes scipy's reader, and its process
        stored = process.submit(io.loadmat, str(path), appendmat=False, simplify_cells=simplify_cells).result()
    return {name: value for name, value in stored.items() if not name.startswith("__")}


def read_matlab(path: Path, settings: FeedSettings) -> Reading:
    return _read("a MATLAB file", lambda _: load_matlab(path, simplify_cells=True), settings)


def read_hdf5(path: Path, settings: FeedSettings) -> Reading:
    """MATLAB's -v7.3. It stores text as numbers, and its own objects under names that begin with #."""
    import h5py

    def variables(group: h5py.Group) -> Variables:
        found: dict[str, Any] = {}
        for name in group:
            if name.startswith("#") or not isinstance(group.get(name, getlink=True), h5py.HardLink):
                continue
            if isinstance(item := group[name], h5py.Group):
                found[name] = variables(item)
            elif item.attrs.get("MATLAB_class") == b"char":
                found[name] = np.array(["".join(map(chr, row)) for row in np.atleast_2d(item[()]).T])
            elif not ({"MATLAB_empty", "MATLAB_object_decode"} & set(item.attrs)):
                found[name] = item
        return found

    return _read("a MATLAB 7.3 file", lambda stack: variables(stack.enter_context(h5py.File(path, "r"))), settings)


def _read(kind: str, load: Callable[[ExitStack], Variables], settings: FeedSettings) -> Reading:
    with ExitStack() as stack:
        with reading(kind):
            tables = list(_tables("the file", load(stack), settings, 0.0))
            named = [table for table, is_named in tables if is_named]
            is_found = any(not csv_names.missing_from(table.headings, settings) for table in named)
        return (yield from read_table(kind, named if is_found else [table for table, _ in tables], settings, _REMEDY))


def _tables(title: str, variables: Variables, settings: FeedSettings, rate_hz: float) -> Iterator[tuple[Table, bool]]:
    """Each table that the variables may hold, and whether the file itself names its columns."""
    structs = {name: value for name, value in variables.items() if isinstance(value, dict)}
    arrays = {name: _array(value) for name, value in variables.items() if name not in structs}
    texts = {name.lower(): _texts(array) for name, array in arrays.items() if array.dtype.kind in "US"}
    for name, array in arrays.items():
        if array.size == 1 and array.dtype.kind in "fiu" and csv_names.is_rate_name(name):
            rate_hz = float(np.ravel(array)[0])
    units = texts.get("unit") or texts.get("units") or []

    vectors = [(name, _LazyColumn(array)) for name, array in arrays.items() if 1 < array.size == max(array.shape)]
    vectors = [(name, column) for name, column in vectors if name.lower() not in ("unit", "units", *_NAMES_OF_COLUMNS)]
    if plain := [(name, column) for name, column in vectors if not column.dtype.names]:
        yield _table(title, plain, units, rate_hz, settings), True
    stated = next((texts[name] for name in _NAMES_OF_COLUMNS if name in texts), [])
    listed = settings.sensor.columns or (settings.wanted_columns if len(settings.wanted_columns) == 1 else [])
    for name, array in arrays.items():
        if array.dtype.names and array.ndim == 1:
            columns = [(field, _LazyColumn(array[field])) for field in array.dtype.names]
            yield _table(name, columns, units, rate_hz, settings), True
        elif array.ndim in (1, 2) and array.size > 1 and array.dtype.kind in "fiu":
            width = min(array.shape) if array.ndim == 2 else 1
            if width == 1 and name not in _NO_NAMES:
                continue
            if names := next((names for names in (stated, listed) if len(names) == width), None):
                columns = [(each, _LazyColumn(array, place)) for place, each in enumerate(names)]
                yield _table(name, columns, units, rate_hz, settings), names is stated
            elif len(arrays) == 1 and not structs and title == "the file":
                raise RailedgeError(
                    f"{name} is {' × '.join(map(str, array.shape))}, but sensor.columns lists "
                    f"{len(settings.sensor.columns)} columns. List each of its columns there."
                )
    for name, struct in structs.items():
        yield from _tables(name, struct, settings, rate_hz)


def _array(value: Any) -> Any:
    """MATLAB's cell of texts comes as objects."""
    if isinstance(value, np.ndarray) and value.dtype == object and all(isinstance(each, str) for each in value.flat):
        return value.astype(str)
    if isinstance(value, str | int | float):
        return np.asarray(value)
    return value if hasattr(value, "ndim") and value.shape is not None else np.empty(0)


def _texts(array: Any) -> list[str]:
    return [text.strip() for text in np.ravel(array).astype(str).tolist()]


class _LazyColumn:
    """One column of an array, read a batch at a time. Time runs along the array's longest axis."""

    def __init__(self, array: Any, place: int = 0) -> None:
        self.dtype, self.length = array.dtype, max(array.shape)
        self._array = array
        self._place = place
        self._axis = array.shape.index(self.length)

    def read(self, start: int) -> Array:
        index: list[int | slice] = [self._place] * self._array.ndim
        index[self._axis] = slice(start, start + BATCH_ROWS)
        return np.asarray(self._array[tuple(index)])


def _table(
    name: str, columns: list[tuple[str, _LazyColumn]], units: list[str], rate_hz: float, settings: FeedSettings
) -> Table:
    """The file may state a unit for each column, or one unit for all the acceleration channels."""

    def batches(places: Sequence[int]) -> Iterator[list[Array]]:
        for start in range(0, columns[places[0]][1].length, BATCH_ROWS):
            yield [columns[place][1].read(start) for place in places]

    channels = {csv_names.bare_name(channel.column) for channel in settings.sensor.channels}
    described = []
    for place, (heading, column) in enumerate(columns):
        if len(units) == 1:
            unit = units[0] if csv_names.bare_name(heading) in channels else None
        else:
            unit = units[place] if len(units) == len(columns) else None
        described.append(Column(heading, column.length, column.dtype.kind in "fiu", unit, rate_hz))
    return Table(name, described, batches)
