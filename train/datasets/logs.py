"""A car's log as lives."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path

from railedge.edge.health.chi_fit import Rig
from railedge.edge.log.database import open_log
from railedge.edge.log.facts import FactStore
from railedge.edge.log.waveforms import WaveformStore, waveform_path
from railedge.firmware_bridge.errors import RailedgeError
from railedge.train.datasets.life import Dataset, Life, Visit

_LIVES = "SELECT pass_id, life, life_ended FROM derived JOIN passes ON id = pass_id WHERE segment_id = ?"


def read_log(path: Path) -> Dataset:
    with ExitStack() as stack:
        db = stack.enter_context(closing(open_log(path)))
        waveforms = stack.enter_context(closing(WaveformStore(path))) if waveform_path(path).exists() else None
        db.execute("BEGIN")  # one view of a log that a daemon may be writing
        kinds = db.execute(
            "SELECT rig_id, simulated, step_s FROM passes JOIN derived ON pass_id = id "
            "WHERE features IS NOT NULL GROUP BY 1, 2 HAVING id = max(id)"
        ).fetchall()
        if len(kinds) != 1:
            cause = "mixes different sensors, or real and simulated track" if kinds else "holds no measured pass"
            raise RailedgeError(f"{path} {cause}. Train on a log of one car on one kind of track.")
        facts = FactStore(db)
        segments = db.execute("SELECT * FROM segments ORDER BY line, start_m, rail").fetchall()
        lives = [life for segment in segments for life in _lives(facts, waveforms, segment)]
        rig_id, simulated, step_s = kinds[0]
        return Dataset(lives, facts.record(rig_id, Rig), "simulated" if simulated else "rail", step_s)


def _lives(facts: FactStore, waveforms: WaveformStore | None, segment: sqlite3.Row) -> Iterator[Life]:
    derived = {row["pass_id"]: row for row in facts.db.execute(_LIVES, (segment["id"],))}
    marks = facts.marks(segment["id"])
    renewals_s = [mark.time_s for mark in marks if mark.kind != "failed"]
    for number, group in groupby(facts.passes(segment["id"]).items(), lambda item: derived[item[0]]["life"]):
        passes = dict(group)
        visits = [
            Visit(
                p.time_s,
                p.side,
                p.ground_speed_mps,
                p.measurement.features,
                waveforms.get(key, p.time_s) if waveforms else None,
            )
            for key, p in passes.items()
            if p.measurement
        ]
        if not visits:
            continue
        first_s = next(iter(passes.values())).time_s
        start_s = max((time_s for time_s in renewals_s if time_s <= first_s), default=None)
        next_start_s = min((time_s for time_s in renewals_s if time_s > first_s), default=float("inf"))
        ends_s = [p.time_s for key, p in passes.items() if derived[key]["life_ended"]]
        ends_s += [m.time_s for m in marks if m.kind == "failed" and (start_s or 0) < m.time_s <= next_start_s]
        name = f"{segment['line']} {segment['start_m']:g} m {segment['rail']}, life {number}"
        yield Life(name, visits, start_s, min(ends_s, default=None))
