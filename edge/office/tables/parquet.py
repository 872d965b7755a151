"""Tables as one Parquet file, or as a folder of them by line and month."""

import shutil
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import numpy as np
import pyarrow
from pyarrow import parquet

from railedge.edge.stored import sync
from railedge.edge.table import Columns, Table
from railedge.firmware_bridge.common.messages import RailedgeError

_TYPES = {
    str: pyarrow.string(),
    float: pyarrow.float64(),
    int: pyarrow.int64(),
    bool: pyarrow.bool_(),
    datetime: pyarrow.timestamp("ms", "UTC"),
}
_PART = "results.parquet"


def write_parquet(batches: Iterable[Table], columns: Columns, path: Path) -> None:
    with parquet.ParquetWriter(path, _schema(columns), compression="zstd") as writer:
        for batch in batches:
            writer.write_table(_arrow(batch, columns))


def write_partitioned(batches: Iterable[Table], columns: Columns, folder: Path) -> None:
    """Takes rows in time order. The folder is replaced as a whole, so no row is ever left over from before."""
    folder = folder.resolve()
    ours = set(folder.glob(f"line=*/month=*/{_PART}"))
    if folder.is_file() or any(path.is_file() and path not in ours for path in folder.rglob("*")):
        raise RailedgeError(f"{folder} holds other files. Give a new folder, or one that this command wrote.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.") as scratch:
        draft = Path(scratch) / "new"
        draft.mkdir()
        _write_parts(batches, {name: kind for name, kind in columns.items() if name != "line"}, draft)
        for path in draft.rglob("*"):
            sync(path)
        if folder.exists():
            shutil.move(folder, Path(scratch) / "old")
        draft.rename(folder)
        sync(folder.parent)


def _write_parts(batches: Iterable[Table], columns: Columns, folder: Path) -> None:
    writers: dict[tuple[str, str], parquet.ParquetWriter] = {}
    try:
        for batch in batches:
            months = np.char.replace(batch["time"].astype("datetime64[M]").astype(str), "NaT", "undated")
            for month, line in sorted(set(zip(months.tolist(), batch["line"].tolist(), strict=True))):
                if (month, line) not in writers:
                    path = folder / f"line={quote(line, safe='')}" / f"month={month}" / _PART
                    path.parent.mkdir(parents=True)
                    writers[month, line] = parquet.ParquetWriter(path, _schema(columns), compression="zstd")
                chosen = (months == month) & (batch["line"] == line)
                writers[month, line].write_table(_arrow({name: batch[name][chosen] for name in columns}, columns))
            for key in [key for key in writers if key[0] < months[-1] != "undated"]:
                writers.pop(key).close()
    finally:
        for writer in writers.values():
            writer.close()


def _schema(columns: Columns) -> pyarrow.Schema:
    return pyarrow.schema({name: _TYPES[kind] for name, kind in columns.items()})


def _arrow(batch: Table, columns: Columns) -> pyarrow.Table:
    return pyarrow.table(
        {name: pyarrow.array(batch[name], _TYPES[kind], from_pandas=True) for name, kind in columns.items()}
    )
