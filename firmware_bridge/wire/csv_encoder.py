"""Blocks of samples to lines of text."""

import numpy as np

from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.settings import FeedSettings, column_key


class CsvEncoder:
    """Writes blocks as the lines that the config describes, with enough digits to lose nothing."""

    def __init__(self, settings: FeedSettings) -> None:
        wanted = [column_key(name) for name in settings.wanted_columns]
        self._names = list(settings.sensor.columns or settings.wanted_columns)
        self._scales = np.array(settings.si_per_unit)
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
