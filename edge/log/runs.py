"""How a run is going: its counters, its latency and its events."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from railedge.edge.log.database import connect_read_only, upsert
from railedge.edge.log.ownership import has_daemon
from railedge.edge.passes.rail_pass import Segment
from railedge.firmware_bridge.common.times import format_time

STAGES = ("wait", "decode", "cut", "measure", "life", "history")
_RECENT_PASSES = 10_000
_SAVE_AT_LEAST_EVERY_S = 3.0
_STALLED_S = 10.0
_COUNTERS = {"passes", "deadline_misses", "max_latency_ms"}


class Position(BaseModel):
    line: str
    at_m: float | None
    speed_kmh: float | None


class RunStatus(BaseModel):
    source: str
    deadline_ms: float
    backend: str = "none"
    precisions: dict[str, str] = {}  # by network
    fallback_reason: str | None = None
    samples_received: int = 0
    samples_lost: int = 0
    frames_rejected: int = 0
    passes: int = 0
    passes_dropped: int = 0
    deadline_misses: int = 0
    max_latency_ms: float | None = None
    # Only of a live run.
    link: str | None = None
    clock: str | None = None
    position: Position | None = None
    problems: list[str] = []  # that keep it from measuring now


@dataclass
class Timing:
    """The stages add up to the latency. `wait` is time in the queue and behind other passes."""

    latency_ms: float = 0.0
    wait_ms: float = 0.0
    decode_ms: float = 0.0
    cut_ms: float = 0.0
    measure_ms: float = 0.0
    life_ms: float = 0.0
    history_ms: float = 0.0


class RunLog:
    def __init__(self, db: sqlite3.Connection, status: RunStatus, now_s: Callable[[], float], *, is_live: bool) -> None:
        self.status = status
        self._db, self._now_s, self._is_live = db, now_s, is_live
        self._id: int | None = None
        self._saved: tuple[str, float] = ("", 0.0)
        self.save()

    def save(self, *, ended: bool = False) -> None:
        status, beat_s = self.status.model_dump_json(), time.monotonic()
        if not ended and status == self._saved[0] and beat_s - self._saved[1] < _SAVE_AT_LEAST_EVERY_S:
            return  # an idle daemon should not wear out the flash
        row = {"id": self._id, "is_live": self._is_live, "updated_s": self._now_s(), "beat_s": beat_s, "ended": ended}
        self._id, self._saved = upsert(self._db, "runs", row | {"status": status}), (status, beat_s)

    def add_event(self, time_s: float, kind: str, message: str) -> None:
        upsert(self._db, "events", {"run_id": self._id, "time_s": time_s, "kind": kind, "message": message})

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Passes that fail to be stored are not counted."""
        before = {name: getattr(self.status, name) for name in _COUNTERS}
        try:
            yield
        except BaseException:
            vars(self.status).update(before)
            raise

    def add_timing(self, pass_id: int, segment: Segment, timing: Timing) -> None:
        """Holds the pass against the deadline."""
        status = self.status
        missed = timing.latency_ms > status.deadline_ms
        status.passes += 1
        status.deadline_misses += missed
        status.max_latency_ms = max(status.max_latency_ms or 0.0, timing.latency_ms)
        upsert(self._db, "timings", {"pass_id": pass_id, "run_id": self._id, "missed": missed, **asdict(timing)})
        if missed:
            late = f"took {timing.latency_ms:.1f} ms, over the deadline of {status.deadline_ms:g} ms"
            where = f"{segment.start_m:g} m, {segment.rail} rail"
            self.add_event(self._now_s(), "deadline_miss", f"The pass at {where}, {late}.")


def last_dated_run_s(log_path: Path) -> float | None:
    """When a daemon that knew the time last wrote to this log."""
    query = "SELECT updated_s FROM runs WHERE is_live AND json_extract(status, '$.clock') != 'nothing' ORDER BY id DESC"
    with suppress(sqlite3.Error, TypeError, ValueError), closing(connect_read_only(log_path)) as db:
        return float(db.execute(query).fetchone()[0])
    return None


def is_running(db: sqlite3.Connection) -> bool:
    return has_daemon(Path(db.execute("PRAGMA database_list").fetchone()[2]))


def read_status(db: sqlite3.Connection, *, expect_running: bool = False) -> dict[str, Any]:
    """The running daemon's status, or else the latest run's."""
    db.execute("SAVEPOINT one_view")  # of a log that a daemon may be writing
    try:
        return _status(db, expect_running)
    finally:
        db.execute("RELEASE one_view")


def _status(db: sqlite3.Connection, expect_running: bool) -> dict[str, Any]:
    running = is_running(db)
    run = db.execute("SELECT * FROM runs WHERE is_live >= ? ORDER BY id DESC LIMIT 1", (running,)).fetchone()
    status = RunStatus.model_validate_json(run["status"]) if run else RunStatus(source="", deadline_ms=0)
    run_id = run["id"] if run else None
    columns = ", ".join(f"{name}_ms" for name in ("latency", *STAGES))
    query = f"SELECT {columns} FROM timings WHERE run_id = ? ORDER BY pass_id DESC LIMIT {_RECENT_PASSES}"
    timings = np.array([tuple(row) for row in db.execute(query, (run_id,))])
    spreads = [spread_of(timings[:, column] if len(timings) else []) for column in range(1 + len(STAGES))]
    events = db.execute("SELECT * FROM events WHERE run_id = ? ORDER BY id DESC LIMIT 5", (run_id,)).fetchall()
    return {
        "running": running,
        "updated": format_time(run["updated_s"]) if run else None,
        **status.model_dump(exclude={"max_latency_ms"}),
        "problems": _problems(db, running, expect_running),
        "latency_ms": spreads[0] | {"max": status.max_latency_ms and round(status.max_latency_ms, 3)},
        "stages_ms": dict(zip(STAGES, spreads[1:], strict=True)),
        "events": [
            {"time": format_time(event["time_s"]), "kind": event["kind"], "message": event["message"]}
            for event in reversed(events)
        ],
    }


def _problems(db: sqlite3.Connection, running: bool, expect_running: bool) -> list[str]:
    run = db.execute("SELECT * FROM runs WHERE is_live ORDER BY id DESC LIMIT 1").fetchone()
    if not running:
        if run and not run["ended"]:
            return [f"The daemon died, or lost its power, after {format_time(run['updated_s'])}."]
        return ["No daemon is running."] * expect_running
    if run is None or abs(time.monotonic() - run["beat_s"]) > _STALLED_S:
        return ["The daemon has stopped writing the log. Check the disk, and the daemon's own messages."]
    return RunStatus.model_validate_json(run["status"]).problems


def spread_of(values: Any) -> dict[str, float | None]:
    levels = np.percentile(values, [50, 99, 100]).round(3).tolist() if len(values) else [None] * 3
    return dict(zip(("p50", "p99", "max"), levels, strict=True))
