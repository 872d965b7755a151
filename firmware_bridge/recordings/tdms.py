"""An NI TDMS file, a chunk at a time. Each group is a table."""

import logging
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from nptdms import TdmsChannel, TdmsFile, TdmsGroup
from nptdms.log import log_manager

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.recordings.columns import BATCH_ROWS, Column, Table, damaged, read_table, reading
from railedge.firmware_bridge.recordings.text import Reading
from railedge.firmware_bridge.settings import FeedSettings

_KIND = "TDMS"
_LEAD_IN_BYTES = 28
_BIG_ENDIAN = 1 << 6
_YEAR_2000_S = 946_684_800  # LabVIEW writes 1904 for a waveform that has no date


def read_tdms(path: Path, settings: FeedSettings) -> Reading:
    log_manager.set_level(logging.ERROR)
    # Given a path, the library would trust an index file beside it, which may be stale.
    with path.open("rb") as opened:
        with reading(_KIND):
            _check_whole(opened, path.stat().st_size)
            tables = [_table(group) for group in TdmsFile.open(opened).groups()]
        return (yield from read_table(_KIND, tables, settings))


def _check_whole(file: BinaryIO, size: int) -> None:
    """The library gives no error for a file that was cut short. The segments' lengths must add up to its size."""
    start = 0
    while start + _LEAD_IN_BYTES <= size:
        file.seek(start)
        lead_in = file.read(_LEAD_IN_BYTES)
        start += _LEAD_IN_BYTES + struct.unpack_from(">Q" if lead_in[4] & _BIG_ENDIAN else "<Q", lead_in, 12)[0]
    if start != size:
        raise damaged(_KIND, "its last segment is incomplete")
    file.seek(0)


def _table(group: TdmsGroup) -> Table:
    channels = group.channels()

    def batches(places: Sequence[int]) -> Iterator[list[Array]]:
        first = channels[places[0]]
        # The library reads a whole chunk to give any part of it.
        rows = max(BATCH_ROWS, len(next(first.data_chunks(), ())))
        for start in range(0, len(first), rows):
            yield [channels[place].read_data(start, rows) for place in places]

    return Table(group.name, [_column(channel) for channel in channels], batches)


def _column(channel: TdmsChannel) -> Column:
    notes = channel.properties
    step_s = float(notes.get("wf_increment", 0))
    start = notes.get("wf_start_time")
    start_s = 0.0
    if isinstance(start, np.datetime64):
        start_s = int(start.astype("datetime64[us]").astype(np.int64)) / 1e6 + float(notes.get("wf_start_offset", 0))
    is_timed = step_s > 0 and step_s != 1 and notes.get("wf_xunit_string", "s") == "s"  # 1 is LabVIEW's default
    return Column(
        channel.name,
        len(channel),
        channel.dtype.kind in "fiu",
        str(notes.get("unit_string") or notes.get("NI_UnitDescription") or "") or None,
        1 / step_s if is_timed else 0.0,
        start_s if _YEAR_2000_S < start_s < 1e10 else None,
    )
