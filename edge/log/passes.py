"""Writing and reading the log's segments and passes."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from railedge.edge.log.car_faults import COMPARABLE, FAULT_OF_PASS
from railedge.edge.log.database import NEXT_VERSION, Database, Row, from_blob, next_version, to_blob
from railedge.edge.log.derived import ROUGHNESS_ARRAYS
from railedge.edge.log.rules import logged_record
from railedge.edge.log.stale import Subject, Task, make_stale
from railedge.edge.measurements.features import SIGNATURE_SIZE
from railedge.edge.measurements.isolated import Isolated
from railedge.edge.measurements.measure import Measurement, Shape
from railedge.edge.measurements.pass_facts import PassFacts
from railedge.edge.measurements.roughness.estimate import Roughness, TrackEffect
from railedge.edge.measurements.spectrum import BANDS_MM
from railedge.edge.measurements.wheel.condition import WheelState
from railedge.edge.passes.rail_pass import Pass, Segment
from railedge.edge.quality import join_reasons, split_reasons
from railedge.edge.rig import Rig
from railedge.firmware_bridge.blocks import Array

AT_KEY = "acquisition_id = ? AND first_sample = ? AND rail = ?"

_NO_BOUNDS = np.full((2, len(BANDS_MM)), np.nan, np.float32)
_PLAIN_FACTS = ("time_s", "side", "load", "form", "ground_speed_mps", "speed_spread", "bundle_id", "network_life")
_SIGNAL = "CASE WHEN response_id NOT NULL THEN 'roughness' WHEN features NOT NULL THEN 'acceleration' ELSE '' END"
# Ties go by content, so that the order of analysis does not matter.
_PASSES = f"""
SELECT passes.*, roughness.*, car, key, rules_id, {_SIGNAL} AS signal, iif({COMPARABLE}, {FAULT_OF_PASS}, NULL) AS fault
FROM passes JOIN acquisitions ON acquisitions.id = acquisition_id JOIN derived ON derived.pass_id = passes.id
LEFT JOIN roughness ON roughness.pass_id = passes.id
WHERE segment_id = ? AND time_s > ? AND time_s <= ? AND instr(?, coalesce(response_id, 'none')) = 0
ORDER BY time_s, car, key, first_sample
"""
_SOURCES = f"""
SELECT rig_id, bundle_id, origin, own_rules_id, {_SIGNAL}, max(time_s) AS latest_s
FROM passes LEFT JOIN roughness ON pass_id = id
WHERE segment_id = ? AND time_s > ? AND instr(faults, 'undated') = 0 GROUP BY 1, 2, 3, 4, 5
"""


@dataclass(frozen=True)
class Acquisition:
    id: int
    key: str
    start_s: float
    is_dated: bool
    simulated: bool


class Source(NamedTuple):
    """What measured a pass, and how."""

    rig_id: str
    bundle_id: str | None
    # The rest matters only in an office.
    origin: str | None = None  # the car's log
    own_rules_id: str | None = None  # the rules that it had there
    signal: str = ""  # "roughness", "acceleration", or "" if it could not be measured


@dataclass
class LoggedPass:
    id: int  # 0 until it is stored
    facts: PassFacts
    source: Source
    order: tuple[float, str, str, int]  # its time, its car, its acquisition's key and its first sample
    rules_id: str | None = None  # of its present row

    @property
    def time_s(self) -> float:
        return self.facts.time_s


def find_segment(db: Database, segment: Segment) -> int | None:
    query = "SELECT id FROM segments WHERE line = ? AND rail = ? AND start_m = ? AND end_m = ?"
    segment_id: int | None = db.value(query, segment)
    return segment_id


def enter_segment(db: Database, segment: Segment) -> int:
    return find_segment(db, segment) or db.upsert("segments", segment._asdict())


def read_segment(db: Database, segment_id: int) -> Segment:
    return Segment(*db.execute("SELECT line, rail, start_m, end_m FROM segments WHERE id = ?", [segment_id]).fetchone())


def read_segments(db: Database) -> dict[int, Segment]:
    rows = db.execute("SELECT id, line, rail, start_m, end_m FROM segments ORDER BY id")
    return {segment_id: Segment(*place) for segment_id, *place in rows}


def latest_pass_s(db: Database) -> float:
    return float(db.value("SELECT coalesce(max(time_s), 0) FROM passes"))


def latest_pass_of_segment_s(db: Database, segment_id: int) -> float:
    return float(db.value("SELECT coalesce(max(time_s), 0) FROM passes WHERE segment_id = ?", (segment_id,)))


def find_pass(db: Database, acquisition_id: int, rail_pass: Pass, segment_id: int, within_samples: int) -> Row | None:
    """The same pass, or else a crossing of the same segment that began nearly when this did."""
    row: Row | None = db.execute(
        "SELECT id, segment_id, time_s, rig_id, bundle_id, network_life, faults FROM passes "
        "WHERE acquisition_id = ?1 AND first_sample BETWEEN ?2 - ?3 AND ?2 + ?3 AND rail = ?4 "
        "AND (first_sample = ?2 OR +segment_id = ?5) ORDER BY abs(first_sample - ?2)",
        (acquisition_id, rail_pass.first_index, within_samples, rail_pass.segment.rail, segment_id),
    ).fetchone()
    return row


def put_pass(
    db: Database,
    pass_id: int | None,
    acquisition: Acquisition,
    segment_id: int,
    rail_pass: Pass,
    facts: PassFacts,
    wheel: WheelState | None,
) -> int:
    if pass_id:  # it may now begin at another sample
        _record_removal(db, pass_id)
        db.execute("DELETE FROM roughness WHERE pass_id = ?", (pass_id,))
    key = (acquisition.id, rail_pass.first_index, rail_pass.segment.rail)
    removed_version = db.value(f"SELECT version FROM removed_passes WHERE {AT_KEY}", key)
    if removed_version is not None:
        db.execute(f"DELETE FROM removed_passes WHERE {AT_KEY}", key)
    row: dict[str, Any] = {
        "id": pass_id,
        "version": next_version(removed_version or 0),
        "acquisition_id": acquisition.id,
        "first_sample": rail_pass.first_index,
        "rail": rail_pass.segment.rail,
        "segment_id": segment_id,
        "rig_id": facts.rig.id,
        "simulated": acquisition.simulated,
        "direction": rail_pass.direction,
        "speed_mps": rail_pass.speed_mps,
        "faults": join_reasons(facts.faults),
        "offset_ms2": rail_pass.offset_ms2,
        "wheel": wheel and json.dumps(vars(wheel)),
        **{name: getattr(facts, name) for name in _PLAIN_FACTS},
    }
    if measured := facts.measurement:
        row |= {"spectrum": to_blob(measured.spectrum), "rail_spectrum": to_blob(measured.rail_spectrum)}
        row |= _shape_columns(measured, "")
        row["isolated"] = measured.isolated and measured.isolated.values.tobytes()
    pass_id = db.upsert("passes", row)
    put_roughness(db, pass_id, facts)
    return pass_id


def put_roughness(db: Database, pass_id: int, facts: PassFacts) -> None:
    if roughness := facts.roughness:
        row: dict[str, Any] = {
            "pass_id": pass_id,
            "response_id": facts.response_id,
            "shortest_mm": roughness.shortest_mm,
        }
        arrays = {name: to_blob(getattr(roughness, name)) for name in ROUGHNESS_ARRAYS}
        row |= {
            "doubts": join_reasons(roughness.doubts),
            "track": roughness.track and to_blob(roughness.track.packed()),
        }
        db.upsert("roughness", row | arrays | _shape_columns(roughness, "rough_"))


def raise_version(db: Database, pass_id: int, changed_ns: int) -> None:
    """So that an office takes the pass again."""
    db.execute(f"UPDATE passes SET version = {NEXT_VERSION} WHERE id = :id", {"id": pass_id, "now_ns": changed_ns})


def note_changes(db: Database, passes: Iterable[Row | Mapping[str, Any]]) -> None:
    """Queues all that depends on these passes, each given by its `segment_id`, `rig_id` and `time_s`."""
    earliest_s: dict[Task, dict[Subject, float]] = {Task.HISTORY: {}, Task.REVIEW: {}}
    for each in passes:
        for task, subject in ((Task.HISTORY, each["segment_id"]), (Task.REVIEW, each["rig_id"])):
            earliest_s[task][subject] = min(each["time_s"], earliest_s[task].get(subject, math.inf))
    for task, by_subject in earliest_s.items():
        make_stale(db, task, by_subject.items())


def remove_pass(db: Database, pass_id: int) -> None:
    note_changes(db, db.execute("SELECT segment_id, rig_id, time_s FROM passes WHERE id = ?", (pass_id,)))
    _record_removal(db, pass_id)
    for table in ("timings", "derived", "roughness", "due_waveforms"):
        db.execute(f"DELETE FROM {table} WHERE pass_id = ?", (pass_id,))
    db.execute("DELETE FROM passes WHERE id = ?", (pass_id,))


def _record_removal(db: Database, pass_id: int) -> None:
    db.execute(
        f"REPLACE INTO removed_passes SELECT acquisition_id, first_sample, rail, {NEXT_VERSION} "
        "FROM passes WHERE id = :id",
        {"id": pass_id, "now_ns": 0},  # it outranks this version, and no later one that another log may hold
    )


def read_sources(db: Database, segment_id: int, after_s: float) -> list[tuple[Source, float]]:
    """Of the segment's dated passes after that time, each with the time of its latest."""
    return [(Source(*row[:5]), row["latest_s"]) for row in db.execute(_SOURCES, (segment_id, after_s))]


def read_passes(
    db: Database,
    segment_id: int,
    after_s: float = -math.inf,
    until_s: float = math.inf,
    but_for_responses: Iterable[str] = (),
) -> Iterator[LoggedPass]:
    """In time order."""
    for row in db.dicts(_PASSES, (segment_id, after_s, until_s, " ".join(but_for_responses))):
        source = Source(*(row[name] for name in Source._fields))
        order = (row["time_s"], row["car"], row["key"], row["first_sample"])
        yield LoggedPass(row["id"], _facts(db, row), source, order, row["rules_id"])


def _facts(db: Database, row: Mapping[str, Any]) -> PassFacts:
    measurement = roughness = None
    if shape := _shape_of(row, ""):
        spectra = (None if row[name] is None else from_blob(row[name]) for name in ("spectrum", "rail_spectrum"))
        isolated = row["isolated"] and Isolated(np.frombuffer(row["isolated"], "<f2"))
        spectrum, rail_spectrum = spectra
        measurement = Measurement(shape, _to_signature(row["signature"]), spectrum, rail_spectrum, isolated)
    if row["response_id"]:
        shape = _shape_of(row, "rough_")
        roughness = Roughness(
            rms_um=from_blob(row["rms_um"]),
            depth_um=from_blob(row["depth_um"]),
            bounds_um=from_blob(row["bounds_um"]).reshape(2, -1) if row["bounds_um"] else _NO_BOUNDS,
            third_octaves_db=from_blob(row["third_octaves_db"]),
            shape=shape,
            signature=_to_signature(row["rough_signature"]) if shape else None,
            shortest_mm=row["shortest_mm"],
            doubts=split_reasons(row["doubts"]),
            track=row["track"] and TrackEffect.unpacked(from_blob(row["track"])),
        )
    return PassFacts(
        **{name: row[name] for name in _PLAIN_FACTS},
        rig=logged_record(db, row["rig_id"], Rig),
        faults=split_reasons(row["faults"]),
        measurement=measurement,
        response_id=row["response_id"],
        roughness=roughness,
        car_fault=row["fault"],
    )


def _to_signature(blob: bytes) -> Array:
    return from_blob(blob).reshape(-1, SIGNATURE_SIZE)


def _shape_columns(source: Measurement | Roughness, prefix: str) -> dict[str, Any]:
    if source.shape is None:
        return {}
    columns = vars(source.shape) | {"features": to_blob(source.shape.features), "signature": to_blob(source.signature)}
    return {prefix + name: value for name, value in columns.items()}


def _shape_of(row: Mapping[str, Any], prefix: str) -> Shape | None:
    features = row[prefix + "features"]
    if features is None:
        return None
    return Shape(from_blob(features), row[prefix + "wavelength_mm"], row[prefix + "prominence_db"])
