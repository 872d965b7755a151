"""How a run is going: its counters, its latency and its events, and what `locate` has told it.

These tables are the same in every format, so they are read with no upgrade.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from railedge.edge.log.database import Database, DatabaseError, connect
from railedge.edge.log.ownership import has_daemon
from railedge.edge.log.stale import Task, count_stale
from railedge.edge.measurements.wheel.condition import WheelState
from railedge.edge.passes.rail_pass import Segment
from railedge.edge.position.locator import Location
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.captures.notes import Place
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.common.times import format_time

STAGES = ("wait", "decode", "cut", "measure", "life", "history")
_RECENT_PASSES = 10_000
_SAVE_AT_LEAST_EVERY_S = 3.0
_STALLED_S = 10.0
_LOCATION_WAITS_S = 5.0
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
    wheels: dict[str, WheelState] = {}  # by side, as they were last judged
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

    def end_after(self, latency_ms: float) -> None:
        self.latency_ms = latency_ms
        self.wait_ms = latency_ms - (self.decode_ms + self.cut_ms + self.measure_ms + self.life_ms + self.history_ms)


class RunLog:
    def __init__(self, db: Database, status: RunStatus, now_s: Callable[[], float], *, is_live: bool) -> None:
        self.status = status
        self._db = db
        self._now_s = now_s
        self.is_live = is_live
        self._id: int | None = None
        self._saved_status = ""
        self._saved_s = 0.0
        self.save()

    def save(self, *, ended: bool = False) -> None:
        status = self.status.model_dump_json()
        beat_s = time.monotonic()
        if not ended and status == self._saved_status and beat_s - self._saved_s < _SAVE_AT_LEAST_EVERY_S:
            return  # an idle daemon should not wear out the flash
        row = {"id": self._id, "is_live": self.is_live, "updated_s": self._now_s(), "beat_s": beat_s, "ended": ended}
        self._id = self._db.insert_or_update("runs", row | {"status": status})
        self._saved_status = status
        self._saved_s = beat_s

    def add_event(self, time_s: float, kind: str, message: str) -> None:
        self._db.upsert("events", {"run_id": self._id, "time_s": time_s, "kind": kind, "message": message})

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
        self._db.upsert("timings", {"pass_id": pass_id, "run_id": self._id, "missed": missed, **vars(timing)})
        if missed:
            late = f"took {timing.latency_ms:.1f} ms, over the deadline of {status.deadline_ms:g} ms"
            where = f"{segment.start_m:g} m, {segment.rail} rail"
            self.add_event(self._now_s(), "deadline_miss", f"The pass at {where}, {late}.")


def last_dated_run_s(log_path: Path) -> float | None:
    """When a daemon that knew the time last wrote to this log."""
    query = "SELECT updated_s FROM runs WHERE is_live AND json_extract(status, '$.clock') != 'nothing' ORDER BY id DESC"
    with suppress(DatabaseError, TypeError, ValueError), closing(connect(log_path, read_only=True)) as db:
        return float(db.value(query))
    return None


def read_status(db: Database, *, expect_running: bool = False) -> dict[str, Any]:
    """The running daemon's status, or else the latest run's."""
    running = has_daemon(db.path)
    with db.snapshot():
        run = db.execute("SELECT * FROM runs WHERE is_live >= ? ORDER BY id DESC LIMIT 1", (running,)).fetchone()
        run_id = run["id"] if run else None
        timings = recent_timings(db, run_id, ("latency", *STAGES))
        events = db.execute("SELECT * FROM events WHERE run_id = ? ORDER BY id DESC LIMIT 5", (run_id,)).fetchall()
        problems = _problems(db, running, expect_running)
        stale_segments = count_stale(db, Task.ROUGHNESS, Task.HISTORY) if db.format_version > 1 else None
    status = RunStatus.model_validate_json(run["status"]) if run else RunStatus(source="", deadline_ms=0)
    return {
        "running": running,
        "updated": format_time(run["updated_s"]) if run else None,
        **status.model_dump(exclude={"max_latency_ms"}),
        "problems": problems,
        "stale_segments": stale_segments,
        "latency_ms": spread_of(timings["latency"])
        | {"max": status.max_latency_ms and round(status.max_latency_ms, 3)},
        "stages_ms": {stage: spread_of(timings[stage]) for stage in STAGES},
        "events": [
            {"time": format_time(event["time_s"]), "kind": event["kind"], "message": event["message"]}
            for event in reversed(events)
        ],
    }


def recent_timings(
    db: Database, run_id: int | None, stages: Sequence[str], most: int = _RECENT_PASSES
) -> dict[str, Array]:
    """By stage, in ms."""
    columns = ", ".join(f"{stage}_ms" for stage in stages)
    rows = db.execute(f"SELECT {columns} FROM timings WHERE run_id = ? ORDER BY pass_id DESC LIMIT ?", (run_id, most))
    return dict(zip(stages, np.array(list(map(tuple, rows))).reshape(-1, len(stages)).T, strict=True))


def _problems(db: Database, running: bool, expect_running: bool) -> list[str]:
    run = db.execute("SELECT * FROM runs WHERE is_live ORDER BY id DESC LIMIT 1").fetchone()
    if not running:
        if run and not run["ended"]:
            return [f"The daemon died, or lost its power, after {format_time(run['updated_s'])}."]
        return ["No daemon is running."] if expect_running else []
    if run is None or abs(time.monotonic() - run["beat_s"]) > _STALLED_S:
        return ["The daemon has stopped writing the log. Check the disk, and the daemon's own messages."]
    return RunStatus.model_validate_json(run["status"]).problems


def spread_of(values: Any) -> dict[str, float | None]:
    levels = np.percentile(values, [50, 99, 100]).round(3).tolist() if len(values) else [None] * 3
    return dict(zip(("p50", "p99", "max"), levels, strict=True))


def tell_daemon(db: Database, location: Location) -> None:
    if not has_daemon(db.path):
        raise RailedgeError("no daemon is running on this log. Start `railedge run`, or give it --start-m.")
    row_id = db.upsert("locations", {"told_s": time.monotonic(), **vars(location)})
    deadline_s = time.monotonic() + _LOCATION_WAITS_S
    while time.monotonic() < deadline_s:
        if not db.value("SELECT 1 FROM locations WHERE id = ?", (row_id,)):
            return
        time.sleep(0.02)
    if db.execute("DELETE FROM locations WHERE id = ?", (row_id,)).rowcount:
        raise RailedgeError("the daemon did not answer. Check `railedge status`.")


def take_location(db: Database) -> Place | None:
    """One that has waited long is dropped, since the car may have moved."""
    row = db.execute("SELECT * FROM locations ORDER BY id DESC LIMIT 1").fetchone()
    if row is None:
        return None
    db.execute("DELETE FROM locations WHERE id <= ?", (row["id"],))
    is_fresh = 0 <= time.monotonic() - row["told_s"] <= _LOCATION_WAITS_S
    return Place(at_m=row["at_m"], line=row["line"], facing=row["facing"]) if is_fresh else None
