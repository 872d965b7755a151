"""Each run's period, counters, latency and messages, for the report."""

from typing import Any

import numpy as np

from railedge.edge.log.database import Database
from railedge.edge.log.runs import RunStatus, recent_timings

_EVENTS_PER_RUN = 10
_COUNTERS = {"samples_received", "samples_lost", "frames_rejected", "passes", "passes_dropped", "deadline_misses"}
# Files are analysed later, and in any order, so such a run is dated by all of its passes.
_SPAN_OF_FILES = """
SELECT min(time_s), max(time_s) FROM timings JOIN passes ON passes.id = pass_id
WHERE run_id = :run AND instr(faults, 'undated') = 0
"""
_SPAN_OF_A_DAEMON = """
SELECT time_s, :updated_s FROM timings JOIN passes ON passes.id = pass_id
WHERE run_id = :run AND instr(faults, 'undated') = 0 ORDER BY pass_id LIMIT 1
"""
# The latest of each message. The counters have the missed deadlines.
_EVENTS = """
SELECT max(time_s) AS time_s, message, count(*) AS times, run_id FROM events WHERE kind != 'deadline_miss'
GROUP BY run_id, message ORDER BY max(id) DESC
"""


def read_runs(db: Database, since_s: float | None, until_s: float | None) -> list[dict[str, Any]]:
    """Those that overlap the period, each whole, since the counters are kept by run and not by place."""
    events: dict[int, list[tuple[float, str, int]]] = {}
    for time_s, message, times, run_id in db.execute(_EVENTS):
        events.setdefault(run_id, []).append((time_s, message, times))
    runs = []
    for run in db.execute("SELECT * FROM runs ORDER BY id").fetchall():
        query = _SPAN_OF_A_DAEMON if run["is_live"] else _SPAN_OF_FILES
        span = db.execute(query, {"run": run["id"], "updated_s": run["updated_s"]}).fetchone()
        from_s, to_s = sorted(span) if span and span[0] is not None else [run["updated_s"]] * 2
        if (since_s is not None and to_s < since_s) or (until_s is not None and from_s > until_s):
            continue
        status = RunStatus.model_validate_json(run["status"])
        runs.append(
            status.model_dump(include=_COUNTERS | {"deadline_ms"})
            | {"from_s": from_s, "to_s": to_s, "is_live": bool(run["is_live"])}
            | {"latency_ms": _latency_ms(db, run["id"], status) if run["is_live"] else None}
            | {"events": events.get(run["id"], [])[:_EVENTS_PER_RUN]}
        )
    return runs


def _latency_ms(db: Database, run_id: int, status: RunStatus) -> list[float] | None:
    """The median, the 99th percentile and the longest."""
    latencies_ms = recent_timings(db, run_id, ["latency"])["latency"].tolist()
    if not latencies_ms:
        return None
    return [*np.percentile(latencies_ms, [50, 99]).tolist(), max(status.max_latency_ms or 0.0, *latencies_ms)]
