"""Writing and reading the log's facts: passes, marks, and the records that they name."""

import math
import sqlite3
import time
from collections.abc import Callable
from typing import Any, TypeVar

from railedge.edge.log.acquisitions import Acquisition
from railedge.edge.log.database import from_blob, to_blob, upsert
from railedge.edge.log.versions import NEXT_VERSION, next_version
from railedge.edge.measurements.measure import Measurement, Shape
from railedge.edge.measurements.pass_facts import Mark, PassFacts
from railedge.edge.measurements.roughness.estimate import Roughness
from railedge.edge.measurements.signature import SIGNATURE_SIZE
from railedge.edge.passes.rail_pass import Pass, Segment
from railedge.edge.quality import join_reasons
from railedge.edge.rig import Rig
from railedge.edge.stored import Record
from railedge.firmware_bridge.blocks import Array

Stored = TypeVar("Stored", bound=Record)

_ROUGHNESS_ARRAYS = ("rms_um", "depth_um", "third_octaves_db")

# A failure is a spot. Grinding renews a segment only if it covers at least half of it.
MARK_APPLIES = """
    marks.line = segments.line AND marks.rail = segments.rail
    AND min(to_m, end_m) - max(from_m, start_m) >= CASE kind WHEN 'failed' THEN 1e-9 ELSE (end_m - start_m) / 2 END
"""


class FactStore:
    def __init__(self, db: sqlite3.Connection, now_ns: Callable[[], int] = time.time_ns) -> None:
        self.db, self._now_ns = db, now_ns
        self._records: dict[str, Any] = {}

    def keep_record(self, record: Record) -> None:
        self.db.execute("INSERT OR IGNORE INTO records VALUES (?, ?)", (record.id, record.model_dump_json()))

    def keep_graph(self, bundle_id: str, network: str, graph: bytes) -> None:
        self.db.execute("INSERT OR IGNORE INTO graphs VALUES (?, ?, ?)", (bundle_id, network, graph))

    def record(self, record_id: str, model: type[Stored]) -> Stored:
        if record_id not in self._records:
            row = self.db.execute("SELECT json FROM records WHERE id = ?", (record_id,)).fetchone()
            self._records[record_id] = model.model_validate_json(row["json"])
        record: Stored = self._records[record_id]
        return record

    def graphs(self, bundle_id: str) -> dict[str, bytes]:
        return dict(self.db.execute("SELECT network, graph FROM graphs WHERE bundle_id = ?", (bundle_id,)).fetchall())

    def segment_id(self, segment: Segment) -> int:
        query = "SELECT id FROM segments WHERE line = ? AND rail = ? AND start_m = ? AND end_m = ?"
        row = self.db.execute(query, segment).fetchone()
        return int(row["id"]) if row else upsert(self.db, "segments", segment._asdict())

    def find_pass(
        self, acquisition: Acquisition, rail_pass: Pass, segment_id: int, within_samples: int = 0
    ) -> sqlite3.Row | None:
        """The same pass, or else a crossing of the same segment that began nearly when this did."""
        row: sqlite3.Row | None = self.db.execute(
            "SELECT id, segment_id, rig_id, bundle_id, network_life, faults FROM passes "
            "WHERE acquisition_id = ?1 AND first_sample BETWEEN ?2 - ?3 AND ?2 + ?3 AND rail = ?4 "
            "AND (first_sample = ?2 OR +segment_id = ?5) ORDER BY abs(first_sample - ?2)",
            (acquisition.id, rail_pass.first_index, within_samples, rail_pass.segment.rail, segment_id),
        ).fetchone()
        return row

    def put_pass(
        self, pass_id: int | None, acquisition: Acquisition, segment_id: int, rail_pass: Pass, facts: PassFacts
    ) -> int:
        if pass_id:  # it may now begin at another sample
            self._record_removal(pass_id)
        key = (acquisition.id, rail_pass.first_index, rail_pass.segment.rail)
        removed = "FROM removed_passes WHERE acquisition_id = ? AND first_sample = ? AND rail = ?"
        if earlier := self.db.execute(f"SELECT version {removed}", key).fetchone():
            self.db.execute(f"DELETE {removed}", key)
        row: dict[str, Any] = {
            "id": pass_id,
            "version": next_version(earlier["version"] if earlier else 0, self._now_ns()),
            "acquisition_id": acquisition.id,
            "first_sample": rail_pass.first_index,
            "rail": rail_pass.segment.rail,
            "segment_id": segment_id,
            "time_s": facts.time_s,
            "rig_id": facts.rig.id,
            "side": facts.side,
            "load": facts.load,
            "form": facts.form,
            "speed_spread": facts.speed_spread,
            "simulated": acquisition.simulated,
            "direction": rail_pass.direction,
            "speed_mps": rail_pass.speed_mps,
            "ground_speed_mps": facts.ground_speed_mps,
            "faults": join_reasons(facts.faults),
            "offset_ms2": rail_pass.offset_ms2,
            "bundle_id": facts.bundle_id,
            "network_life": facts.network_life,
        }
        if measured := facts.measurement:
            row |= {"spectrum": to_blob(measured.spectrum), "rail_spectrum": to_blob(measured.rail_spectrum)}
            row |= _shape_columns(measured, "")
        pass_id = upsert(self.db, "passes", row)
        self.put_roughness(pass_id, facts)
        return pass_id

    def put_roughness(self, pass_id: int, facts: PassFacts) -> None:
        roughness = facts.roughness
        if roughness is None:
            self.db.execute("DELETE FROM roughness WHERE pass_id = ?", (pass_id,))
            return
        row = {"pass_id": pass_id, "response_id": facts.response_id, "shortest_mm": roughness.shortest_mm}
        arrays = {name: to_blob(getattr(roughness, name)) for name in _ROUGHNESS_ARRAYS}
        upsert(self.db, "roughness", row | arrays | _shape_columns(roughness, "rough_"))
        if facts.car_changed:
            self.db.execute("UPDATE passes SET car_changed_under = :response_id WHERE id = :pass_id", row)

    def note_rules(self, pass_id: int, rules_id: str | None) -> None:
        """Before its derived row is replaced, since an office must hear of new rules. None is sure to be new."""
        self.db.execute(
            f"UPDATE passes SET version = {NEXT_VERSION} "
            "WHERE id = :id AND (SELECT rules_id FROM derived WHERE pass_id = :id) != coalesce(:rules_id, '')",
            {"id": pass_id, "rules_id": rules_id, "now_ns": self._now_ns()},
        )

    def passes(self, segment_id: int, since_s: float = -math.inf) -> dict[int, PassFacts]:
        """By id, in time order. Ties go by content, so that the order of analysis does not matter."""
        return self._passes("segment_id = ? AND time_s >= ?", segment_id, since_s)

    def one_by_step(self, segment_id: int, step_s: float, first: int, latest: int) -> dict[int, PassFacts]:
        steps = "SELECT id, max(time_s) FROM passes WHERE segment_id = ?1 GROUP BY round(time_s / ?2) ORDER BY 2"
        chosen = f"SELECT id FROM ({steps} LIMIT ?3) UNION SELECT id FROM ({steps} DESC LIMIT ?4)"
        return self._passes(f"passes.id IN ({chosen})", segment_id, step_s, first, latest)

    def count(self, segment_id: int) -> int:
        return int(self.db.execute("SELECT count(*) FROM passes WHERE segment_id = ?", (segment_id,)).fetchone()[0])

    def remove_pass(self, pass_id: int) -> int:
        """Returns its segment, whose history must then be rebuilt."""
        (segment_id,) = self.db.execute("SELECT segment_id FROM passes WHERE id = ?", (pass_id,)).fetchone()
        self._record_removal(pass_id)
        for table, key in (("timings", "pass_id"), ("derived", "pass_id"), ("roughness", "pass_id"), ("passes", "id")):
            self.db.execute(f"DELETE FROM {table} WHERE {key} = ?", (pass_id,))
        return int(segment_id)

    def _record_removal(self, pass_id: int) -> None:
        self.db.execute(
            f"REPLACE INTO removed_passes SELECT acquisition_id, first_sample, rail, {NEXT_VERSION} "
            "FROM passes WHERE id = :id",
            {"id": pass_id, "now_ns": 0},  # it outranks this version, and no later one that another log may hold
        )

    def _passes(self, condition: str, *values: float) -> dict[int, PassFacts]:
        rows = self.db.execute(
            "SELECT passes.*, roughness.* FROM passes JOIN acquisitions ON acquisitions.id = acquisition_id "
            f"LEFT JOIN roughness ON pass_id = passes.id WHERE {condition} ORDER BY time_s, car, key, first_sample",
            values,
        )
        return {row["id"]: self._facts(row) for row in rows.fetchall()}

    def marks(self, segment_id: int) -> list[Mark]:
        rows = self.db.execute(
            f"SELECT DISTINCT time_s, kind FROM segments JOIN marks ON {MARK_APPLIES} "
            "WHERE segments.id = ? ORDER BY time_s, kind",
            (segment_id,),
        )
        return [Mark(*row) for row in rows]

    def _facts(self, row: sqlite3.Row) -> PassFacts:
        measurement = roughness = None
        if shape := _shape_of(row, ""):
            spectra = (None if row[name] is None else from_blob(row[name]) for name in ("spectrum", "rail_spectrum"))
            measurement = Measurement(shape, _to_signature(row["signature"]), *spectra)
        if row["response_id"]:
            rms_um, depth_um, third_octaves_db = (from_blob(row[name]) for name in _ROUGHNESS_ARRAYS)
            shape = _shape_of(row, "rough_")
            signature = _to_signature(row["rough_signature"]) if shape else None
            roughness = Roughness(rms_um, depth_um, third_octaves_db, shape, signature, row["shortest_mm"])
        plain = ("time_s", "side", "load", "form", "ground_speed_mps", "speed_spread", "response_id", "bundle_id")
        return PassFacts(
            **{name: row[name] for name in (*plain, "network_life")},
            rig=self.record(row["rig_id"], Rig),
            faults=tuple(filter(None, row["faults"].split(";"))),
            measurement=measurement,
            roughness=roughness,
            car_changed=row["car_change"] if row["car_changed_under"] == (row["response_id"] or "") else None,
        )


def _to_signature(blob: bytes) -> Array:
    return from_blob(blob).reshape(-1, SIGNATURE_SIZE)


def _shape_columns(source: Measurement | Roughness, prefix: str) -> dict[str, Any]:
    if source.shape is None:
        return {}
    columns = vars(source.shape) | {"features": to_blob(source.shape.features), "signature": to_blob(source.signature)}
    return {prefix + name: value for name, value in columns.items()}


def _shape_of(row: sqlite3.Row, prefix: str) -> Shape | None:
    features, wavelength_mm, prominence_db = (
        row[prefix + name] for name in ("features", "wavelength_mm", "prominence_db")
    )
    return None if features is None else Shape(from_blob(features), wavelength_mm, prominence_db)
