"""A Parquet file, a batch at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.recordings.columns import BATCH_ROWS, Column, Table, read_table, reading
from railedge.firmware_bridge.recordings.text import Reading
from railedge.firmware_bridge.settings import FeedSettings
from railedge.firmware_bridge.wire.csv_cells import number_in
from railedge.firmware_bridge.wire.csv_names import is_rate_name

_KIND = "Parquet"


def read_parquet(path: Path, settings: FeedSettings) -> Reading:
    def batches(places: Sequence[int]) -> Iterator[list[Array]]:
        names = [columns[place].name for place in places]
        for batch in file.iter_batches(BATCH_ROWS, columns=names, use_threads=False):
            # A null becomes NaN.
            yield [batch[name].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) for name in names]

    with path.open("rb") as opened:
        with reading(_KIND):
            file = parquet.ParquetFile(opened, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
            notes = _notes(file.schema_arrow.metadata)
            rate_hz = next((number_in(value) for name, value in notes.items() if is_rate_name(name)), None) or 0.0
            columns = [
                Column(field.name, file.metadata.num_rows, _is_numeric(field.type), _unit(field), rate_hz)
                for field in file.schema_arrow
            ]
        return (yield from read_table(_KIND, [Table("the table", columns, batches)], settings))


def _notes(metadata: dict[bytes, bytes] | None) -> dict[str, str]:
    return {key.decode(errors="replace"): value.decode(errors="replace") for key, value in (metadata or {}).items()}


def _unit(field: pa.Field) -> str | None:
    notes = _notes(field.metadata)
    return notes.get("unit") or notes.get("units")


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))
