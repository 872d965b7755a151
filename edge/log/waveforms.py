"""Uncorrected waveforms for training, in a file of their own that keeps to a byte budget.

Training needs the whole of each life, so the oldest waveform is not the one to go. It is the one whose
loss leaves the shortest gap in its segment's history. Every life thins evenly, and keeps its ends.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from railedge.edge.log.database import from_blob, open_database, to_blob, transaction
from railedge.firmware_bridge.blocks import Array

_APPLICATION_ID = int.from_bytes(b"rlwv", "big")
_SCHEMA = """
CREATE TABLE waveforms (
    pass_id INTEGER PRIMARY KEY,
    segment_id INTEGER NOT NULL,
    time_s REAL NOT NULL,
    gap_s REAL NOT NULL,  -- between its neighbours, were it dropped
    channels INTEGER NOT NULL
);
CREATE INDEX waveforms_by_segment ON waveforms (segment_id, time_s);
CREATE INDEX waveforms_by_gap ON waveforms (gap_s, time_s);
CREATE TABLE points (pass_id INTEGER PRIMARY KEY, accel_ms2 BLOB NOT NULL);
"""


def waveform_path(log_path: Path) -> Path:
    return log_path.with_name(f"{log_path.stem}.waveforms{log_path.suffix}")


@contextmanager
def existing_waveforms(log_path: Path) -> Iterator["WaveformStore | None"]:
    store = WaveformStore(log_path) if waveform_path(log_path).exists() else None
    try:
        yield store
    finally:
        if store:
            store.close()


class WaveformStore:
    def __init__(self, log_path: Path, budget_bytes: float = math.inf) -> None:
        self._db = open_database(waveform_path(log_path), "waveform store", _APPLICATION_ID, 1, _SCHEMA)
        # A power cut may cost the last few waveforms, which spares a second flush for each pass.
        self._db.execute("PRAGMA synchronous = NORMAL")
        self._budget_pages = budget_bytes / self._db.execute("PRAGMA page_size").fetchone()[0]

    def put(self, waveforms: list[tuple[int, int, float, Array]]) -> None:
        """Takes the pass id, segment id, time and waveform of each."""
        with transaction(self._db):
            for pass_id, segment_id, time_s, waveform in waveforms:
                self._drop(pass_id)
                row = (pass_id, segment_id, time_s, math.inf, len(waveform))
                self._db.execute("INSERT INTO waveforms VALUES (?, ?, ?, ?, ?)", row)
                self._db.execute("INSERT INTO points VALUES (?, ?)", (pass_id, to_blob(waveform)))
                self._measure_gaps(segment_id, time_s)
                self._thin()

    def get(self, pass_id: int, time_s: float) -> Array | None:
        """The time guards against a store that has outlived its log, whose ids were used again."""
        row = self._db.execute(
            "SELECT channels, accel_ms2 FROM waveforms JOIN points USING (pass_id) WHERE pass_id = ? AND time_s = ?",
            (pass_id, time_s),
        ).fetchone()
        return from_blob(row["accel_ms2"]).reshape(row["channels"], -1) if row else None

    def remove(self, pass_ids: set[int]) -> None:
        with transaction(self._db):
            for pass_id in pass_ids:
                self._drop(pass_id)

    def close(self) -> None:
        self._db.close()

    def _thin(self) -> None:
        used = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
        while self._db.execute(used).fetchone()[0] > self._budget_pages:
            least = self._db.execute("SELECT pass_id FROM waveforms ORDER BY gap_s, time_s LIMIT 1").fetchone()
            if least is None:
                return
            self._drop(least["pass_id"])

    def _drop(self, pass_id: int) -> None:
        row = self._db.execute("SELECT segment_id, time_s FROM waveforms WHERE pass_id = ?", (pass_id,)).fetchone()
        if row:
            self._db.execute("DELETE FROM waveforms WHERE pass_id = ?", (pass_id,))
            self._db.execute("DELETE FROM points WHERE pass_id = ?", (pass_id,))
            self._measure_gaps(*row)

    def _measure_gaps(self, segment_id: int, time_s: float) -> None:
        near = "SELECT pass_id, time_s FROM waveforms WHERE segment_id = ? AND time_s {} ? ORDER BY time_s {} LIMIT 3"
        before = self._db.execute(near.format("<", "DESC"), (segment_id, time_s)).fetchall()
        after = self._db.execute(near.format(">=", "ASC"), (segment_id, time_s)).fetchall()
        rows = [*[(None, -math.inf)] * (len(before) < 3), *before[::-1], *after, *[(None, math.inf)] * (len(after) < 3)]
        gaps = [(later[1] - earlier[1], row[0]) for earlier, row, later in zip(rows, rows[1:], rows[2:], strict=False)]
        self._db.executemany("UPDATE waveforms SET gap_s = ? WHERE pass_id = ?", gaps)
