"""What goes with a log's passes: the records that they name, the runs that made them, and their waveforms."""

from railedge.edge.log.car_faults import add_refit
from railedge.edge.log.database import Database, DatabaseError, Row
from railedge.edge.log.rules import office_settings
from railedge.edge.log.waveforms import ExpendableWaveforms, existing_waveforms
from railedge.firmware_bridge.common.messages import RailedgeError, logger

_DUE = """
SELECT pass_id, segment_id, time_s, source_pass_id FROM due_waveforms CROSS JOIN passes ON id = pass_id
WHERE source_id = ? AND pass_id > ? ORDER BY pass_id LIMIT 500
"""


def log_id(db: Database) -> str:
    return str(db.value("SELECT id FROM this_log"))


def copy_records(source: Database, office: Database) -> None:
    """And the times at which a car was changed on purpose, which its review needs."""
    with office.transaction():
        office.executemany(
            "INSERT OR IGNORE INTO records VALUES (?, ?)", source.execute("SELECT id, json FROM records")
        )
        graphs = source.execute("SELECT bundle_id, network, graph FROM graphs")
        office.executemany("INSERT OR IGNORE INTO graphs VALUES (?, ?, ?)", graphs)
        if not office_settings(source):
            add_refit(office, 0.0, log_id(source))
        for origin, time_s in source.execute("SELECT origin, time_s FROM refits"):
            add_refit(office, time_s, origin or log_id(source))


def copy_runs(source: Database, office: Database) -> dict[int, int]:
    """Gives the office's id of each. None is left open, since the office watches no daemon."""
    run_ids = {}

    def copy(run: Row) -> None:
        origin = run["origin"] or f"{log_id(source)}/{run['id']}"
        old = office.execute("SELECT * FROM runs WHERE origin = ?", (origin,)).fetchone()
        if old and run["updated_s"] <= old["updated_s"]:
            run_ids[run["id"]] = old["id"]
            return
        run_id = run_ids[run["id"]] = office.insert_or_update(
            "runs", dict(run, id=old and old["id"], origin=origin, ended=1)
        )
        office.execute("DELETE FROM events WHERE run_id = ?", (run_id,))
        events = source.execute("SELECT time_s, kind, message FROM events WHERE run_id = ? ORDER BY id", (run["id"],))
        office.executemany(f"INSERT INTO events (run_id, time_s, kind, message) VALUES ({run_id}, ?, ?, ?)", events)

    office.write_in_turns(source.execute("SELECT * FROM runs"), copy)
    return run_ids


def copy_waveforms(source: Database, office: Database, waveforms: ExpendableWaveforms) -> None:
    """They stay due while the log comes without its store."""
    source_id = log_id(source)
    try:
        with existing_waveforms(source.path) as theirs:
            done = 0
            while theirs and (rows := office.execute(_DUE, (source_id, done)).fetchall()):
                lacking = [row for row in rows if waveforms.get(row["pass_id"], row["time_s"]) is None]
                found = [(row, theirs.get(row["source_pass_id"], row["time_s"])) for row in lacking]
                waveforms.put([(row[0], row[1], row[2], waveform) for row, waveform in found if waveform is not None])
                done = rows[-1]["pass_id"]
                office.execute("DELETE FROM due_waveforms WHERE pass_id <= ? AND source_id = ?", (done, source_id))
    except (DatabaseError, RailedgeError) as error:
        logger.warning(f"Some waveforms of {source.path} were left out: {error}")
