"""Uncorrected waveforms for training, in a file of their own that keeps to a byte budget.

Training needs the whole of each life, so the oldest waveform is not the one to go. It is the one whose
loss leaves the shortest gap in its segment's history. Every life thins evenly, and keeps its ends.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from railedge.edge.log.damage import is_damage, set_aside
from railedge.edge.log.database import DatabaseError, from_blob, to_blob
from railedge.edge.log.formats import WAVEFORM_STORE, UpgradeFailure
from railedge.edge.stored import spare_bytes
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError, logger


def waveform_path(log_path: Path) -> Path:
    return log_path.with_name(f"{log_path.stem}.waveforms{log_path.suffix}")


@contextmanager
def existing_waveforms(log_path: Path) -> Iterator["WaveformStore | None"]:
    """For reading."""
    if not waveform_path(log_path).exists():
        yield None
        return
    with closing(WaveformStore(log_path, budget_bytes=0)) as store:
        yield store


class WaveformStore:
    def __init__(self, log_path: Path, budget_bytes: float = math.inf) -> None:
        """With a budget of 0 it is only read."""
        open_store = WAVEFORM_STORE.open_to_write if budget_bytes else WAVEFORM_STORE.open_to_read
        self._db = open_store(waveform_path(log_path))
        self._page_bytes = self._db.value("PRAGMA page_size")
        self.budget_bytes = budget_bytes

    def put(self, waveforms: list[tuple[int, int, float, Array]]) -> None:
        """Takes the pass id, segment id, time and waveform of each. A power cut may cost the last few."""
        with self._db.transaction(flush=False):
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
        with self._db.transaction(flush=False):
            for pass_id in pass_ids:
                self._drop(pass_id)

    def move(self, moves: list[tuple[int, float, float]]) -> None:
        """Takes the id, the old time and the new time of each pass."""
        with self._db.transaction(flush=False):
            for pass_id, was_s, time_s in moves:
                own = "WHERE pass_id = ? AND time_s = ?"
                if row := self._db.execute(f"SELECT segment_id FROM waveforms {own}", (pass_id, was_s)).fetchone():
                    self._db.execute(f"UPDATE waveforms SET time_s = ? {own}", (time_s, pass_id, was_s))
                    self._measure_gaps(row["segment_id"], was_s)
                    self._measure_gaps(row["segment_id"], time_s)

    def close(self) -> None:
        self._db.close()

    def _thin(self) -> None:
        used = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
        while self._db.value(used) * self._page_bytes > self.budget_bytes:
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
        first = [(None, -math.inf)] if len(before) < 3 else []
        last = [(None, math.inf)] if len(after) < 3 else []
        rows = [*first, *reversed(before), *after, *last]
        gaps = [(later[1] - earlier[1], row[0]) for earlier, row, later in zip(rows, rows[1:], rows[2:], strict=False)]
        self._db.executemany("UPDATE waveforms SET gap_s = ? WHERE pass_id = ?", gaps)


class ExpendableWaveforms:
    """The store as a run uses it. Whatever goes wrong with waveforms, the results must still be logged."""

    def __init__(self, log_path: Path, budget_bytes: float = 0) -> None:
        """With no budget nothing is written, and a store that exists can still be read."""
        self._log_path = log_path
        self._budget_bytes = budget_bytes
        self._store: WaveformStore | None = None
        self._has_failed = False
        self._write(lambda _: None)

    def put(self, waveforms: list[tuple[int, int, float, Array]]) -> None:
        if waveforms:
            self._write(lambda store: store.put(waveforms))

    def get(self, pass_id: int, time_s: float) -> Array | None:
        return self._use(lambda store: store.get(pass_id, time_s))

    def move(self, moves: list[tuple[int, float, float]]) -> None:
        if moves:
            self._write(lambda store: store.move(moves))

    def remove(self, pass_ids: set[int]) -> None:
        self._write(lambda store: store.remove(pass_ids))

    def close(self) -> None:
        store, self._store = self._store, None
        if store:
            store.close()

    def _write(self, action: Callable[[WaveformStore], None]) -> None:
        if self._budget_bytes:
            self._use(action)

    def _use(self, action: Callable[[WaveformStore], Array | None]) -> Array | None:
        path = waveform_path(self._log_path)
        try:
            if self._store is None and (self._budget_bytes or path.exists()):
                self._store = WaveformStore(self._log_path, self._budget_bytes)
            if self._store and self._budget_bytes:  # on a disk that is nearly full it keeps the size that it has
                self._store.budget_bytes = min(
                    self._budget_bytes, path.stat().st_size + max(0, spare_bytes(path.parent))
                )
            return action(self._store) if self._store else None
        except (DatabaseError, RailedgeError, OSError) as error:
            if is_damage(error) or is_damage(error.__cause__):
                self.close()
                with suppress(OSError):
                    logger.warning(
                        f"The waveform store was damaged. It is kept in {set_aside(path)}, and a new one begun."
                    )
            elif isinstance(error, RailedgeError) and not isinstance(error, UpgradeFailure):
                raise
            elif not self._has_failed:
                self._has_failed = True
                logger.warning(f"Some waveforms could not be kept: {error}.")
            return None
