"""A stream's entry in the log, and what may be learned of it after its passes were stored."""

import sqlite3
import time
from dataclasses import dataclass

from railedge.edge import quality
from railedge.edge.log.database import upsert
from railedge.edge.log.versions import NEXT_VERSION
from railedge.firmware_bridge.common.times import DatedBy

_NEGLIGIBLE_S = 10.0
_MEASURED = ("features", "signature", "spectrum", "rail_spectrum", "wavelength_mm", "prominence_db", "network_life")


@dataclass(frozen=True)
class Origin:
    """What a source knows of a stream."""

    key: str
    start_s: float
    dated_by: DatedBy
    simulated: bool = False
    is_excerpt: bool = False  # of a stream that the log may hold already, cut a little differently


@dataclass(frozen=True)
class Acquisition:
    id: int
    start_s: float
    is_dated: bool
    simulated: bool


def enter_acquisition(db: sqlite3.Connection, car: str, origin: Origin) -> tuple[Acquisition, list[sqlite3.Row]]:
    """Only a better source or a stated time moves a stored date. Also gives the passes that moved with it."""
    query = "SELECT id, car, key, start_s, dated_by FROM acquisitions WHERE car = ? AND key = ?"
    row = db.execute(query, (car, origin.key)).fetchone()
    start_s, dated_by, moved = origin.start_s, origin.dated_by, []
    if row and dated_by <= row["dated_by"] and dated_by is not DatedBy.STATED:
        start_s, dated_by = row["start_s"], DatedBy(row["dated_by"])
    elif row and _is_not_worth_moving(db, row, origin):
        start_s = row["start_s"]
    elif row and (start_s != row["start_s"] or not row["dated_by"]):
        moved = _move_passes(db, row["id"], start_s - row["start_s"])
    entry = {"id": row and row["id"], "car": car, "key": origin.key, "start_s": start_s, "dated_by": dated_by.value}
    entry_id = row["id"] if row and dict(row) == entry else upsert(db, "acquisitions", entry)
    return Acquisition(entry_id, start_s, dated_by > DatedBy.NOTHING, origin.simulated), moved


def _is_not_worth_moving(db: sqlite3.Connection, row: sqlite3.Row, origin: Origin) -> bool:
    """Moving passes rebuilds their histories."""
    is_near = (
        row["dated_by"] and origin.dated_by < DatedBy.STATED and abs(origin.start_s - row["start_s"]) < _NEGLIGIBLE_S
    )
    return bool(is_near and db.execute("SELECT 1 FROM passes WHERE acquisition_id = ?", (row["id"],)).fetchone())


def _move_passes(db: sqlite3.Connection, acquisition_id: int, by_s: float) -> list[sqlite3.Row]:
    own = {"id": acquisition_id, "by_s": by_s, "fault": quality.UNDATED, "now_ns": time.time_ns()}
    moved = db.execute(
        "SELECT id, segment_id, time_s AS was_s, time_s + :by_s AS time_s FROM passes WHERE acquisition_id = :id", own
    ).fetchall()
    db.execute(
        "UPDATE passes SET time_s = time_s + :by_s, faults = trim(replace(faults, :fault, ''), ';'), "
        f"version = {NEXT_VERSION} WHERE acquisition_id = :id",
        own,
    )
    return moved


def discredit_passes(db: sqlite3.Connection, acquisition_id: int, from_sample: int, fault: str) -> set[int]:
    """Takes back what was measured from that sample on. Gives the segments whose histories must be rebuilt."""
    own = "acquisition_id = :id AND first_sample >= :sample AND features IS NOT NULL"
    scope = {"id": acquisition_id, "sample": from_sample, "fault": fault, "now_ns": time.time_ns()}
    segment_ids = {row[0] for row in db.execute(f"SELECT segment_id FROM passes WHERE {own}", scope)}
    db.execute(f"DELETE FROM roughness WHERE pass_id IN (SELECT id FROM passes WHERE {own})", scope)
    emptied = ", ".join(f"{column} = NULL" for column in _MEASURED) + f", version = {NEXT_VERSION}"
    db.execute(f"UPDATE passes SET faults = rtrim(:fault || ';' || faults, ';'), {emptied} WHERE {own}", scope)
    return segment_ids
