"""Bringing a log's passes into the office. Of each pass the later version stands, whichever arrives first."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from railedge.edge.log.database import Database, Row
from railedge.edge.log.derived import put_waiting_row
from railedge.edge.log.merging.copy_runs import copy_records, copy_runs, log_id
from railedge.edge.log.merging.recuts import superseded_passes
from railedge.edge.log.passes import AT_KEY, enter_segment, note_changes, read_segment, remove_pass
from railedge.edge.log.rules import logged_record
from railedge.edge.log.waveforms import ExpendableWaveforms
from railedge.edge.predictions.context import Rules

_PASSES_PER_COMMIT = 600
_DIGEST = "SELECT count(*), sum(version % 4294967291) FROM passes WHERE acquisition_id = ?"
_VERSIONS = "SELECT first_sample, rail, version, id FROM passes WHERE acquisition_id = ?"
_REMOVED = "SELECT first_sample, rail, version FROM removed_passes WHERE acquisition_id = ?"
_CHOSEN = "IN (SELECT value FROM json_each(?))"
_PASSES = f"SELECT passes.*, rules_id FROM passes JOIN derived ON pass_id = id WHERE id {_CHOSEN} ORDER BY id"
_UNUSED_COLUMNS = ("car_change", "car_changed_under")  # of a log that began in format 1


class _SourcePass(NamedTuple):
    id: int
    row: dict[str, Any]
    roughness: dict[str, Any] | None
    timing: dict[str, Any] | None


class PassCopier:
    """Reads one snapshot of the source. Each commit leaves the office whole, with the work that it causes queued."""

    def __init__(self, source: Database, office: Database, waveforms: ExpendableWaveforms, is_simulated: bool) -> None:
        self.counts: Counter[str] = Counter()
        self._source = source
        self._source_id = log_id(source)
        self._office = office
        self._waveforms = waveforms
        self._is_simulated = is_simulated
        self._run_ids: dict[int, int] = {}
        self._office_segment_id = cache(lambda source_id: enter_segment(office, read_segment(source, source_id)))
        self._enter_rig = cache(partial(_enter_rig, office))

    def copy_all(self, show_progress: Callable[[float], None]) -> None:
        self._office.execute("PRAGMA wal_autocheckpoint = 8000")  # the short commits write the same pages many times
        copy_records(self._source, self._office)
        self._run_ids = copy_runs(self._source, self._office)
        known = {(row["own_name"], row["key"]): row["id"] for row in self._office.execute("SELECT * FROM acquisitions")}
        acquisitions = self._source.execute("SELECT * FROM acquisitions ORDER BY start_s").fetchall()
        for done, theirs in enumerate(acquisitions):
            show_progress(done / len(acquisitions))
            name = theirs["own_name"] or theirs["car"]
            digest = tuple(self._source.execute(_DIGEST, (theirs["id"],)).fetchone())
            if digest != tuple(self._office.execute(_DIGEST, (known.get((name, theirs["key"])),)).fetchone()):
                self._copy_acquisition(theirs, name)

    def _copy_acquisition(self, theirs: Row, name: str) -> None:
        """Passes are removed last, so that a kill cannot leave rail with neither its old passes nor its new ones."""
        office = self._office
        is_simulated = self._source.value("SELECT simulated FROM passes WHERE acquisition_id = ?", (theirs["id"],))
        if is_simulated not in (None, self._is_simulated):
            return
        with office.transaction(flush=False):
            query = "SELECT * FROM acquisitions WHERE key = ? AND own_name = ?"
            ours = office.execute(query, (theirs["key"], name)).fetchone()
            entry = dict(theirs, id=None, car=name, own_name=name)
            own_id = ours["id"] if ours else office.upsert("acquisitions", entry)
        held = {row[:3] for row in office.execute(_VERSIONS, (own_id,))}
        wanted = sorted(row["id"] for row in self._source.execute(_VERSIONS, (theirs["id"],)) if row[:3] not in held)
        better_dated = theirs["dated_by"] - (ours or theirs)["dated_by"]
        updated_before = self.counts["updated"]
        for start in range(0, len(wanted), _PASSES_PER_COMMIT):
            batch = list(self._read(wanted[start : start + _PASSES_PER_COMMIT]))
            with office.transaction(flush=False):  # the source outlasts a power cut
                note_changes(office, [row for each in batch for row in self._copy_pass(each, own_id, better_dated)])
                is_last = batch[-1].id == wanted[-1]
                if is_last and (better_dated > 0 or (better_dated == 0 and self.counts["updated"] > updated_before)):
                    dates = (theirs["start_s"], theirs["dated_by"], own_id)
                    office.execute("UPDATE acquisitions SET start_s = ?, dated_by = ? WHERE id = ?", dates)
        remove = partial(self._remove, own_id)
        office.write_in_turns(self._source.execute(_REMOVED, (theirs["id"],)), remove)
        office.write_in_turns(superseded_passes(office, own_id), remove)

    def _remove(self, acquisition_id: int, removed: Iterable[Any]) -> None:
        """That version of the pass, and any before it."""
        first_sample, rail, version = removed
        key = (acquisition_id, first_sample, rail)
        if pass_id := self._office.value(f"SELECT id FROM passes WHERE {AT_KEY} AND version <= ?", (*key, version)):
            remove_pass(self._office, pass_id)
            self._waveforms.remove({pass_id})
            self.counts["removed"] += 1
        if not self._is_removed(key, version):
            self._office.execute("REPLACE INTO removed_passes VALUES (?, ?, ?, ?)", (*key, version))

    def _is_removed(self, key: tuple[int, int, str], version: int) -> bool:
        return bool(
            self._office.value(f"SELECT 1 FROM removed_passes WHERE {AT_KEY} AND version >= ?", (*key, version))
        )

    def _read(self, pass_ids: list[int]) -> Iterator[_SourcePass]:
        chosen = [json.dumps(pass_ids)]
        roughness, timings = (
            {
                row["pass_id"]: row
                for row in self._source.dicts(f"SELECT * FROM {table} WHERE pass_id {_CHOSEN}", chosen)
            }
            for table in ("roughness", "timings")
        )
        for row in self._source.dicts(_PASSES, chosen):
            for column in _UNUSED_COLUMNS:
                row.pop(column, None)
            rules_id = row.pop("rules_id")
            if row["origin"] is None:
                # The review holds a pass against those of its rig, so two cars of one name must not share that.
                rig_id = f"{row['rig_id']}@{self._source_id}"
                row |= {"origin": self._source_id, "own_rules_id": rules_id, "rig_id": rig_id}
            yield _SourcePass(row["id"], row, roughness.get(row["id"]), timings.get(row["id"]))

    def _copy_pass(self, theirs: _SourcePass, acquisition_id: int, better_dated: int) -> list[dict[str, Any]]:
        """Gives the pass as it was and as it now is, if it has changed."""
        office = self._office
        key = (acquisition_id, theirs.row["first_sample"], theirs.row["rail"])
        old = office.execute(f"SELECT * FROM passes WHERE {AT_KEY}", key).fetchone()
        if self._is_removed(key, theirs.row["version"]) or (old and not _outranks(theirs.row, old, better_dated)):
            return []
        segment_id = self._office_segment_id(theirs.row["segment_id"])
        new: dict[str, Any] = theirs.row | {
            "id": old and old["id"],
            "acquisition_id": acquisition_id,
            "segment_id": segment_id,
        }
        self._enter_rig(new["rig_id"])
        pass_id = office.upsert("passes", new)
        self.counts["updated" if old else "new"] += 1
        for table in ("roughness", "timings") if old else ():
            office.execute(f"DELETE FROM {table} WHERE pass_id = ?", (pass_id,))
        if theirs.roughness:
            office.upsert("roughness", dict(theirs.roughness, pass_id=pass_id))
        if theirs.timing:
            office.upsert(
                "timings", dict(theirs.timing, pass_id=pass_id, run_id=self._run_ids[theirs.timing["run_id"]])
            )
        if not old or (old["faults"], old["segment_id"]) != (new["faults"], segment_id):
            put_waiting_row(office, pass_id, new["faults"], logged_record(office, new["own_rules_id"], Rules))
        if old and (old["features"], old["segment_id"]) != (new["features"], segment_id):
            self._waveforms.remove({pass_id})
        elif old and old["time_s"] != new["time_s"]:
            self._waveforms.move([(pass_id, old["time_s"], new["time_s"])])
        if new["features"]:
            office.execute("REPLACE INTO due_waveforms VALUES (?, ?, ?)", (pass_id, self._source_id, theirs.id))
        return [dict(old), new] if old else [new]


def _enter_rig(office: Database, rig_id: str) -> None:
    """As a copy of the car's own record."""
    query = "INSERT OR IGNORE INTO records SELECT ?, json FROM records WHERE id = ?"
    office.execute(query, (rig_id, rig_id.partition("@")[0]))


def _outranks(new: dict[str, Any], old: Row, better_dated: int) -> bool:
    """A log that was begun anew may know a stream only from a damaged capture, or by a worse date."""
    if new["origin"] == old["origin"]:
        return bool(new["version"] > old["version"])
    return (better_dated, not new["faults"], new["version"]) > (0, not old["faults"], old["version"])
