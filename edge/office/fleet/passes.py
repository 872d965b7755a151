"""Bringing a log's passes into the office. Of each pass the later version stands, whichever arrives first."""

import math
import sqlite3
from collections import Counter
from typing import Any

from railedge.edge import quality
from railedge.edge.log.database import transaction, upsert
from railedge.edge.log.derived_row import derived_columns
from railedge.edge.log.due import make_due, make_review_due
from railedge.edge.log.facts import FactStore
from railedge.edge.log.versions import log_id
from railedge.edge.log.waveforms import ExpendableWaveforms
from railedge.edge.office.fleet.recuts import superseded_passes
from railedge.edge.passes.rail_pass import Segment
from railedge.edge.predictions.context import DerivationContext, Rules
from railedge.edge.predictions.life import Result

_PASSES_PER_COMMIT = 5000
_DIGEST = "SELECT count(*), sum(version % 4294967291) FROM passes WHERE acquisition_id = ?"
_VERSIONS = "SELECT first_sample, rail, version, id FROM passes WHERE acquisition_id = ?"
_REMOVED = "SELECT first_sample, rail, version FROM removed_passes WHERE acquisition_id = ?"
_AT = "WHERE acquisition_id = ? AND first_sample = ? AND rail = ?"
_PASS = "SELECT passes.*, rules_id FROM passes JOIN derived ON pass_id = id WHERE id = ?"


class PassCopier:
    """Reads one snapshot of the source. Each commit leaves the office whole, with its new rows pending."""

    def __init__(
        self,
        source: sqlite3.Connection,
        office: sqlite3.Connection,
        waveforms: ExpendableWaveforms,
        run_ids: dict[int, int],
        *,
        is_simulated: bool,
        review_since_s: float,
    ) -> None:
        """From `review_since_s` on, the office has marks that the source's flags know nothing of."""
        self.counts: Counter[str] = Counter()
        self._source, self._office, self._waveforms, self._run_ids = source, office, waveforms, run_ids
        self._is_simulated, self._review_since_s = is_simulated, review_since_s
        self._facts, self._source_id = FactStore(office), log_id(source)
        self._segment_ids: dict[int, int] = {}
        self._pending: dict[str, dict[str, object]] = {}
        self._rig_ids: set[str] = set()

    def copy_all(self) -> None:
        known = {(row["own_name"], row["key"]): row["id"] for row in self._office.execute("SELECT * FROM acquisitions")}
        for theirs in self._source.execute("SELECT * FROM acquisitions ORDER BY start_s").fetchall():
            name = theirs["own_name"] or theirs["car"]
            digest = tuple(self._source.execute(_DIGEST, (theirs["id"],)).fetchone())
            if digest != tuple(self._office.execute(_DIGEST, (known.get((name, theirs["key"])),)).fetchone()):
                self._copy_acquisition(theirs, name)

    def _copy_acquisition(self, theirs: sqlite3.Row, name: str) -> None:
        office = self._office
        kind = self._source.execute("SELECT simulated FROM passes WHERE acquisition_id = ?", (theirs["id"],)).fetchone()
        if kind and kind["simulated"] != self._is_simulated:
            return
        with transaction(office):
            query = "SELECT * FROM acquisitions WHERE key = ? AND own_name = ?"
            ours = office.execute(query, (theirs["key"], name)).fetchone()
            own_id = (
                ours["id"] if ours else upsert(office, "acquisitions", dict(theirs, id=None, car=name, own_name=name))
            )
            for first_sample, rail, version in self._source.execute(_REMOVED, (theirs["id"],)):
                self._remove((own_id, first_sample, rail), version)
        held = {row[:3] for row in office.execute(_VERSIONS, (own_id,))}
        wanted = sorted(row["id"] for row in self._source.execute(_VERSIONS, (theirs["id"],)) if row[:3] not in held)
        better_dated = theirs["dated_by"] - (ours or theirs)["dated_by"]
        before = self.counts["updated"]
        for start in range(0, len(wanted), _PASSES_PER_COMMIT):
            with transaction(office):
                for pass_id in wanted[start : start + _PASSES_PER_COMMIT]:
                    self._copy_pass(pass_id, own_id, better_dated)
                if wanted[start + _PASSES_PER_COMMIT :]:
                    continue
                if better_dated > 0 or (better_dated == 0 and self.counts["updated"] > before):
                    dates = (theirs["start_s"], theirs["dated_by"], own_id)
                    office.execute("UPDATE acquisitions SET start_s = ?, dated_by = ? WHERE id = ?", dates)
                for first_sample, rail, version in superseded_passes(self._facts, own_id) if ours else ():
                    self._remove((own_id, first_sample, rail), version)

    def _remove(self, key: tuple[int, int, str], version: int) -> None:
        """That version of the pass, and any before it."""
        row = self._office.execute(f"SELECT id, time_s, version FROM passes {_AT}", key).fetchone()
        if row and row["version"] <= version:
            self._office.execute("DELETE FROM due_waveforms WHERE pass_id = ?", (row["id"],))
            make_due(self._office, {self._facts.remove_pass(row["id"]): row["time_s"]})
            self._waveforms.remove({row["id"]})
            self.counts["removed"] += 1
        if not self._is_removed(key, version):
            self._office.execute("REPLACE INTO removed_passes VALUES (?, ?, ?, ?)", (*key, version))

    def _is_removed(self, key: tuple[int, int, str], version: int) -> bool:
        return bool(
            self._office.execute(f"SELECT 1 FROM removed_passes {_AT} AND version >= ?", (*key, version)).fetchone()
        )

    def _copy_pass(self, source_pass_id: int, acquisition_id: int, better_dated: int) -> None:
        office, row = self._office, self._as_merged(source_pass_id)
        key = (acquisition_id, row["first_sample"], row["rail"])
        old = office.execute(f"SELECT * FROM passes {_AT}", key).fetchone()
        if self._is_removed(key, row["version"]) or (old and not _outranks(row, old, better_dated)):
            return
        pass_id = upsert(office, "passes", row | {"id": old and old["id"], "acquisition_id": acquisition_id})
        self.counts["updated" if old else "new"] += 1
        for table in ("roughness", "timings"):
            if part := self._source.execute(f"SELECT * FROM {table} WHERE pass_id = ?", (source_pass_id,)).fetchone():
                run = {"run_id": self._run_ids[part["run_id"]]} if table == "timings" else {}
                upsert(office, table, dict(part, pass_id=pass_id, **run))
            elif old:
                office.execute(f"DELETE FROM {table} WHERE pass_id = ?", (pass_id,))
        if (rules_id := row["own_rules_id"]) not in self._pending:
            basis = DerivationContext(self._facts.record(rules_id, Rules))
            self._pending[rules_id] = derived_columns(Result([quality.PENDING]), basis)
        upsert(office, "derived", {"pass_id": pass_id, **self._pending[rules_id]})
        for each in filter(None, (old, row)):
            make_due(office, {each["segment_id"]: each["time_s"]})
        if row["was_flagged"] and math.isfinite(self._review_since_s):
            make_review_due(office, self._review_since_s)
        if old and (old["features"], old["segment_id"]) != (row["features"], row["segment_id"]):
            self._waveforms.remove({pass_id})
        elif old and old["time_s"] != row["time_s"]:
            self._waveforms.move([(pass_id, old["time_s"], row["time_s"])])
        if row["features"]:
            office.execute("REPLACE INTO due_waveforms VALUES (?, ?, ?)", (pass_id, self._source_id, source_pass_id))

    def _as_merged(self, source_pass_id: int) -> dict[str, Any]:
        row = dict(self._source.execute(_PASS, (source_pass_id,)).fetchone())
        rules_id = row.pop("rules_id")
        if row["origin"] is None:
            # The review holds a pass against those of its rig, so two cars of one name must not share that.
            rig_id = f"{row['rig_id']}@{self._source_id}"
            if rig_id not in self._rig_ids:
                query = "INSERT OR IGNORE INTO records SELECT ?, json FROM records WHERE id = ?"
                self._office.execute(query, (rig_id, row["rig_id"]))
                self._rig_ids.add(rig_id)
            was_flagged = row["car_changed_under"] is not None
            row |= {"origin": self._source_id, "own_rules_id": rules_id, "rig_id": rig_id, "was_flagged": was_flagged}
        if row["segment_id"] not in self._segment_ids:
            query = "SELECT line, rail, start_m, end_m FROM segments WHERE id = ?"
            segment = Segment(*self._source.execute(query, (row["segment_id"],)).fetchone())
            self._segment_ids[row["segment_id"]] = self._facts.segment_id(segment)
        return row | {"segment_id": self._segment_ids[row["segment_id"]]}


def _outranks(new: dict[str, Any], old: sqlite3.Row, better_dated: int) -> bool:
    """A log that was begun anew may know a stream only from a damaged capture, or by a worse date."""
    if new["origin"] == old["origin"]:
        return bool(new["version"] > old["version"])
    return (better_dated, not new["faults"], new["version"]) > (0, not old["faults"], old["version"])
