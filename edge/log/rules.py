"""What the log's rows are derived under: the records that they name, each line's rules, and an office's settings."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from railedge.edge.config import Limits, StorageSettings
from railedge.edge.log.database import Database
from railedge.edge.log.stale import ALWAYS, Task, make_reviews_stale, make_segments_stale
from railedge.edge.predictions.context import ALGORITHMS_VERSION, Rules
from railedge.edge.stored import AnyRecord, Record


class OfficeSettings(Record):
    limits: Limits | None = None  # None leaves them to the cars
    waveforms_mb: float = StorageSettings().waveforms_mb


class LineRules(NamedTuple):
    rules: Rules
    applied_ns: int


def keep_record(db: Database, record: Record) -> None:
    if not has_record(db, record):
        db.execute("INSERT INTO records VALUES (?, ?)", (record.id, record.model_dump_json()))


def has_record(db: Database, record: Record) -> bool:
    return bool(db.value("SELECT 1 FROM records WHERE id = ?", (record.id,)))


def logged_record(db: Database, record_id: str, model: type[AnyRecord]) -> AnyRecord:
    if record_id not in db.records:
        db.records[record_id] = model.model_validate_json(
            db.value("SELECT json FROM records WHERE id = ?", [record_id])
        )
    record: AnyRecord = db.records[record_id]
    return record


def keep_graph(db: Database, bundle_id: str, network: str, graph: bytes) -> None:
    db.execute("INSERT OR IGNORE INTO graphs VALUES (?, ?, ?)", (bundle_id, network, graph))


def logged_graphs(db: Database, bundle_id: str) -> dict[str, bytes]:
    return dict(db.execute("SELECT network, graph FROM graphs WHERE bundle_id = ?", (bundle_id,)).fetchall())


def rules_by_line(db: Database) -> dict[str, LineRules]:
    """Empty in an office."""
    rows = db.execute("SELECT line, rules_id, applied_ns FROM line_rules").fetchall()
    return {line: LineRules(logged_record(db, rules_id, Rules), applied_ns) for line, rules_id, applied_ns in rows}


def put_line_rules(db: Database, line: str, rules: Rules) -> None:
    for record in (rules, *rules.responses):
        keep_record(db, record)
    db.upsert("line_rules", {"line": line, "rules_id": rules.id, "applied_ns": time.time_ns()})
    db.executemany("DELETE FROM response_ends WHERE response_id = ?", ([each.id] for each in rules.responses))


def response_ends(db: Database) -> dict[str, float]:
    return dict(db.execute("SELECT response_id, time_s FROM response_ends").fetchall())


def end_responses(db: Database, ends_s: Iterable[tuple[str, float]]) -> None:
    """The earliest end of each stands."""
    keep_earliest = "ON CONFLICT (response_id) DO UPDATE SET time_s = min(time_s, excluded.time_s)"
    db.executemany(f"INSERT INTO response_ends VALUES (?, ?) {keep_earliest}", ends_s)


def used_responses(db: Database) -> list[str]:
    return db.values("SELECT DISTINCT response_id FROM roughness")


def office_settings(db: Database) -> OfficeSettings | None:
    """None for a car's log."""
    text = db.value("SELECT office FROM this_log")
    return None if text is None else OfficeSettings.model_validate_json(text)


def put_office_settings(db: Database, settings: OfficeSettings) -> None:
    with db.transaction():
        before = office_settings(db) or OfficeSettings()
        db.execute("UPDATE this_log SET office = ?1 WHERE office IS NOT ?1", (settings.model_dump_json(),))
        if settings.limits != before.limits:
            make_segments_stale(db, Task.HISTORY)


def has_other_algorithms(db: Database) -> bool:
    return bool(db.value("SELECT algorithms FROM this_log") != ALGORITHMS_VERSION)


def make_everything_stale(db: Database) -> None:
    with db.transaction():
        db.execute("UPDATE this_log SET algorithms = ?", (ALGORITHMS_VERSION,))
        make_segments_stale(db, Task.HISTORY)
        make_reviews_stale(db, ALWAYS)
