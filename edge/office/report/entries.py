"""Every pass, as the few columns that the page charts, and the worst of them by steps of time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from railedge.edge import quality
from railedge.edge.log.charted import charted_passes
from railedge.edge.log.database import Database, from_blob
from railedge.edge.log.selection import Selection
from railedge.edge.measurements.spectrum import BAND_BINS, BANDS_MM, band_rms
from railedge.edge.office.report.measures import MEASURES, band_columns
from railedge.firmware_bridge.blocks import Array

_BLOBS = {
    "rms": ("rms_um", len(BANDS_MM)),
    "depth": ("depth_um", len(BANDS_MM)),
    "accel": ("spectrum", BAND_BINS.shape[1]),
}


class State(NamedTuple):
    """What many passes have in common."""

    quality: str
    car: str
    is_simulated: int
    is_valid: int


@dataclass(frozen=True)
class Entries:
    """By segment and time, with each segment's undated ones first. A pass that is not valid has no values."""

    states: list[State]
    columns: dict[str, Array]  # segment_id, time_s, life, state and count
    values: dict[str, Array]  # by measure

    def __len__(self) -> int:
        return len(self.columns["state"])

    @property
    def is_dated(self) -> Array:
        dated = np.array([quality.UNDATED not in state.quality for state in self.states], bool)
        return np.asarray(dated[self.columns["state"]])

    def taken(self, order: Array) -> "Entries":
        columns, values = ({name: each[order] for name, each in part.items()} for part in (self.columns, self.values))
        return Entries(self.states, columns, values)

    def in_order(self) -> "Entries":
        return self.taken(np.lexsort((self.columns["time_s"], self.is_dated, self.columns["segment_id"])))

    def by_step(self, step_s: float) -> "Entries":
        """Each entry takes the worst values and the latest time of a step's like passes in one life."""
        own = self.columns
        keys = np.stack([own["state"], own["life"], own["time_s"] // step_s, own["segment_id"]])
        order = np.lexsort(keys)
        firsts = np.flatnonzero(np.diff(keys[:, order], prepend=-1).any(axis=0))
        columns = {name: np.maximum.reduceat(each[order], firsts) for name, each in own.items()}
        columns["count"] = np.add.reduceat(own["count"][order], firsts)
        values = {
            name: (np.fmin if MEASURES[name].is_low_bad else np.fmax).reduceat(each[order], firsts)
            for name, each in self.values.items()
        }
        return Entries(self.states, columns, values).in_order()


def read_entries(db: Database, selection: Selection, measures: Sequence[str]) -> Entries:
    kinds = [kind for kind in _BLOBS if set(band_columns(kind).values()) & set(measures)]
    plain = [name for name in ("chi", "life_left") if name in measures]
    missing = {_BLOBS[kind][0]: np.full(_BLOBS[kind][1], np.nan, "<f4").tobytes() for kind in kinds}
    numbers: dict[tuple[Any, ...], int] = {}
    kept = dict.fromkeys(["segment_id", "life", "state"], "i4") | {"time_s": "f8"} | dict.fromkeys(measures, "f4")
    parts: dict[str, list[Array]] = {name: [np.empty(0, dtype)] for name, dtype in kept.items()}
    for cells in charted_passes(db, selection, plain, missing):
        batch: dict[str, Any] = dict(zip(["segment_id", "time_s", "life", *plain, *kinds], cells[4:], strict=True))
        batch["state"] = [numbers.setdefault(state, len(numbers)) for state in zip(*cells[:4], strict=True)]
        for kind in kinds:
            matrix = from_blob(b"".join(batch[kind])).reshape(len(batch["state"]), -1)
            batch |= zip(band_columns(kind).values(), (band_rms(matrix) if kind == "accel" else matrix).T, strict=True)
        for name, dtype in kept.items():
            parts[name].append(np.array(batch[name], dtype))
    columns = {name: np.concatenate(each) for name, each in parts.items()}
    states = [State(*state) for state in numbers]
    is_valid = np.array([state.is_valid for state in states], bool)[columns["state"]]
    values = {name: np.where(is_valid, columns.pop(name) * MEASURES[name].scale, np.nan) for name in measures}
    values = {name: each for name, each in values.items() if np.isfinite(each).any()}
    return Entries(states, columns | {"count": np.ones(len(is_valid), "i4")}, values).in_order()
