"""A stream's entry in the log, and what may be learned of it after its passes were stored."""

import time
from dataclasses import dataclass

from railedge.edge import quality
from railedge.edge.log.database import NEXT_VERSION, Database, Row
from railedge.edge.log.derived import put_waiting_row
from railedge.edge.log.passes import Acquisition, note_changes
from railedge.edge.log.rules import logged_record
from railedge.edge.predictions.context import Rules
from railedge.firmware_bridge.common.times import DatedBy

_NEGLIGIBLE_S = 10.0
_MEASURED = ("features", "signature", "spectrum", "rail_spectrum", "wavelength_mm", "prominence_db", "network_life")
_PASSES = "SELECT id, segment_id, rig_id, time_s, faults, rules_id FROM passes JOIN derived ON pass_id = id WHERE {}"


@dataclass(frozen=True)
class Origin:
    """What a source knows of a stream."""

    key: str
    start_s: float
    dated_by: DatedBy
    simulated: bool = False
    is_excerpt: bool = False  # of a stream that the log may hold already, cut a little differently


def find_acquisition(db: Database, car: str, origin: Origin) -> Acquisition | None:
    """None if it has to be entered: it is new, or this dates it better."""
    row = _read(db, car, origin)
    if row is None or _better_start_s(db, row, origin) is not None:
        return None
    return Acquisition(row["id"], origin.key, row["start_s"], row["dated_by"] > DatedBy.NOTHING, origin.simulated)


def enter_acquisition(db: Database, car: str, origin: Origin) -> list[tuple[int, float, float]]:
    """Gives the id, the old time and the new time of each pass that moved with it."""
    row = _read(db, car, origin)
    start_s = _better_start_s(db, row, origin) if row else origin.start_s
    if start_s is None:
        return []
    entry = {"car": car, "key": origin.key, "start_s": start_s, "dated_by": origin.dated_by.value}
    db.insert_or_update("acquisitions", entry | {"id": row["id"] if row else None})
    if row is None or (start_s == row["start_s"] and row["dated_by"]):
        return []
    return _move_passes(db, row["id"], start_s - row["start_s"])


def _read(db: Database, car: str, origin: Origin) -> Row | None:
    row: Row | None = db.execute("SELECT * FROM acquisitions WHERE car = ? AND key = ?", (car, origin.key)).fetchone()
    return row


def _better_start_s(db: Database, row: Row, origin: Origin) -> float | None:
    """Only a better source or a stated time changes a stored date. None if the entry stays as it is."""
    is_stated = origin.dated_by is DatedBy.STATED
    is_restated = is_stated and origin.start_s != row["start_s"]
    if origin.dated_by <= row["dated_by"] and not is_restated:
        return None
    # Moving passes replays their histories, which a few seconds are not worth.
    is_near = row["dated_by"] and not is_stated and abs(origin.start_s - row["start_s"]) < _NEGLIGIBLE_S
    if is_near and db.value("SELECT 1 FROM passes WHERE acquisition_id = ?", (row["id"],)):
        return float(row["start_s"])
    return origin.start_s


def _move_passes(db: Database, acquisition_id: int, by_s: float) -> list[tuple[int, float, float]]:
    own = {"id": acquisition_id, "by_s": by_s, "undated": quality.UNDATED, "now_ns": time.time_ns()}
    before = db.execute(_PASSES.format("acquisition_id = :id"), own).fetchall()
    db.execute(
        "UPDATE passes SET time_s = time_s + :by_s, faults = trim(replace(faults, :undated, ''), ';'), "
        f"version = {NEXT_VERSION} WHERE acquisition_id = :id",
        own,
    )
    db.execute(
        f"UPDATE derived SET quality = iif(faults = '', '{quality.PENDING}', faults) FROM passes "
        "WHERE acquisition_id = :id AND pass_id = passes.id AND instr(quality, :undated)",
        own,
    )
    # An undated pass was in no history, so it leaves none.
    note_changes(db, (row for row in before if quality.UNDATED not in row["faults"]))
    note_changes(db, (dict(row, time_s=row["time_s"] + by_s) for row in before))
    return [(row["id"], row["time_s"], row["time_s"] + by_s) for row in before]


def discredit_passes(db: Database, acquisition_id: int, from_sample: int, fault: str) -> None:
    """Takes back what was measured from that sample on."""
    emptied = ", ".join(f"{column} = NULL" for column in _MEASURED)

    def discredit(row: Row) -> None:
        faults = quality.join_reasons(filter(None, [fault, *quality.split_reasons(row["faults"])]))
        values = {"id": row["id"], "faults": faults, "now_ns": time.time_ns()}
        db.execute("DELETE FROM roughness WHERE pass_id = :id", values)
        db.execute(f"UPDATE passes SET faults = :faults, {emptied}, version = {NEXT_VERSION} WHERE id = :id", values)
        put_waiting_row(db, row["id"], faults, logged_record(db, row["rules_id"], Rules))
        note_changes(db, [row])

    measured = _PASSES.format("acquisition_id = ? AND first_sample >= ? AND features NOT NULL")
    db.write_in_turns(db.execute(measured, (acquisition_id, from_sample)), discredit)


def other_car_with(db: Database, car: str, origin: Origin) -> str | None:
    other: str | None = db.value("SELECT car FROM acquisitions WHERE key = ? AND car != ?", (origin.key, car))
    return other


def passes_between(db: Database, acquisition_id: int, first_sample: float, last_sample: float) -> dict[int, str]:
    """The side of the car of each, by id."""
    query = "SELECT id, side FROM passes WHERE acquisition_id = ? AND first_sample BETWEEN ? AND ?"
    return dict(db.execute(query, (acquisition_id, first_sample, last_sample)).fetchall())
