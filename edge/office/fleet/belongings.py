"""What goes with a log's passes: the records that they name, the runs that made them, and their waveforms."""

import sqlite3
from pathlib import Path

from railedge.edge.log.database import transaction, upsert
from railedge.edge.log.waveforms import ExpendableWaveforms, existing_waveforms
from railedge.firmware_bridge.common.messages import RailedgeError, logger

_DUE = """
SELECT pass_id, segment_id, time_s, source_pass_id FROM due_waveforms CROSS JOIN passes ON id = pass_id
WHERE source_id = ? AND pass_id > ? ORDER BY pass_id LIMIT 500
"""


def copy_records(source: sqlite3.Connection, office: sqlite3.Connection) -> None:
    with transaction(office):
        office.executemany("INSERT OR IGNORE INTO records VALUES (?, ?)", source.execute("SELECT * FROM records"))
        office.executemany("INSERT OR IGNORE INTO graphs VALUES (?, ?, ?)", source.execute("SELECT * FROM graphs"))


def copy_runs(source: sqlite3.Connection, source_id: str, office: sqlite3.Connection) -> dict[int, int]:
    """Gives the office's id of each. None is left open, since the office watches no daemon."""
    run_ids = {}
    with transaction(office):
        for run in source.execute("SELECT * FROM runs").fetchall():
            origin = run["origin"] or f"{source_id}/{run['id']}"
            old = office.execute("SELECT * FROM runs WHERE origin = ?", (origin,)).fetchone()
            if old and run["updated_s"] <= old["updated_s"]:
                run_ids[run["id"]] = old["id"]
                continue
            run_id = run_ids[run["id"]] = upsert(
                office, "runs", dict(run, id=old and old["id"], origin=origin, ended=1)
            )
            office.execute("DELETE FROM events WHERE run_id = ?", (run_id,))
            for event in source.execute("SELECT * FROM events WHERE run_id = ? ORDER BY id", (run["id"],)):
                upsert(office, "events", dict(event, id=None, run_id=run_id))
    return run_ids


def copy_waveforms(path: Path, source_id: str, office: sqlite3.Connection, waveforms: ExpendableWaveforms) -> None:
    """They stay due while the log comes without its store."""
    try:
        with existing_waveforms(path) as theirs:
            done = 0
            while theirs and (rows := office.execute(_DUE, (source_id, done)).fetchall()):
                lacking = [row for row in rows if waveforms.get(row["pass_id"], row["time_s"]) is None]
                found = [(row, theirs.get(row["source_pass_id"], row["time_s"])) for row in lacking]
                waveforms.put([(row[0], row[1], row[2], waveform) for row, waveform in found if waveform is not None])
                done = rows[-1]["pass_id"]
                office.execute("DELETE FROM due_waveforms WHERE pass_id <= ? AND source_id = ?", (done, source_id))
    except (sqlite3.DatabaseError, RailedgeError) as error:
        logger.warning(f"Some waveforms of {path} were left out: {error}")
