"""All that the page knows of a log, within a budget of bytes."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from railedge.edge import quality
from railedge.edge.config import DAY_S, Limits
from railedge.edge.log.charted import count_passes, marks_by_segment
from railedge.edge.log.database import Database
from railedge.edge.log.passes import read_segments
from railedge.edge.log.results import THIRD_OCTAVES_MM
from railedge.edge.log.rules import logged_record
from railedge.edge.log.run_summaries import read_runs
from railedge.edge.log.selection import Selection
from railedge.edge.log.wheels import read_wheels
from railedge.edge.measurements.spectrum import iso_3095_um2
from railedge.edge.measurements.wheel.condition import WheelState
from railedge.edge.office.planning.standings import Standing, read_standings
from railedge.edge.office.planning.work import Work
from railedge.edge.office.report.advice import REASONS, Stage, set_up_stages
from railedge.edge.office.report.editions import read_editions
from railedge.edge.office.report.entries import Entries, read_entries
from railedge.edge.office.report.measures import MEASURES, main_measures
from railedge.edge.office.report.packing import Part, pack_entries, pack_json
from railedge.edge.position.route import Route
from railedge.edge.predictions.manifest import Manifest

_ISO_3095_LONGEST_MM = 400
_STEPS_S = (60, 600, 3600, 6 * 3600, *(DAY_S * days for days in (1, 2, 4, *(7 * 2**n for n in range(10)))))
_ROUTE_POINTS = 20_000
_OF_A_MARK = ("kind", "time_s", "from_m", "to_m", "note")


@dataclass(frozen=True)
class Budget:
    fine_passes: int = 200_000  # up to here, every measure is kept, at two bytes a value
    entries: int = 2_000_000
    standings: int = 20_000  # in all the lists that are kept for earlier days
    editions: int = 400
    packed_bytes: int = 10_000_000  # plotly.js takes most of another 5 MB


@dataclass(frozen=True)
class Summary:
    parts: dict[str, Part]
    stages: list[Stage]
    lines: list[str]
    is_simulated: bool


def summarise(
    db: Database,
    selection: Selection,
    routes: Mapping[str, Route],
    within_days: float,
    configured: Limits | None,
    budget: Budget,
) -> Summary:
    standings = read_standings(db, selection)
    is_fixed = bool(standings) and all(quality.NO_SPEED in (each.row["unavailable"] or "") for each in standings)
    is_coarse = count_passes(db, selection) > budget.fine_passes
    main = main_measures(standings)
    passes = read_entries(db, selection, main if is_coarse else list(MEASURES))
    by_rules = {each.row["rules_id"]: each.limits for each in standings}
    columns = {rules_id: limits.by_column for rules_id, limits in by_rules.items()}
    limits = {each.row["segment_id"]: columns[each.row["rules_id"]] for each in standings}
    marks, places_of_marks = _read_marks(db, selection)
    segments = _read_segments(db, passes, limits, places_of_marks)
    times_s = np.concatenate([passes.columns["time_s"][passes.is_dated], [mark["time_s"] for mark in marks]])
    most = np.clip(budget.standings // max(1, len(standings)), 1, budget.editions)
    editions = read_editions(db, selection, standings, np.unique(times_s // DAY_S)[-most:].tolist(), within_days)
    listed = (stretch for edition in editions for stretch in edition["stretches"])
    lines = sorted({each["line"] for each in (*segments, *listed)})
    stages = set_up_stages(standings, is_fixed=is_fixed)
    content = {
        "made_s": time.time(),
        "selection": asdict(selection),
        "within_days": within_days,
        "is_fixed": is_fixed,
        "is_coarse": is_coarse,
        "has_other_limits": configured is not None and any(each != configured for each in by_rules.values()),
        "foreign_domains": _foreign_domains(db, standings),
        "bad_wheels": _bad_wheels(db, selection),
        "lines": lines,
        "segments": segments,
        "marks": marks,
        "measures": {name: asdict(measure) for name, measure in MEASURES.items()},
        "main_measures": main,
        "states": [state._asdict() for state in passes.states],
        "reasons": REASONS,
        "next_step": next((asdict(stage) for stage in stages if stage.is_next), None),
        "editions": editions,
        "third_octaves_mm": THIRD_OCTAVES_MM,
        "iso_3095_db": [_iso_3095_db(wavelength_mm) for wavelength_mm in THIRD_OCTAVES_MM],
        "routes": [_route_points(routes.get(line), line, segments, _ROUTE_POINTS // len(lines)) for line in lines],
        "runs": read_runs(db, selection.since_s, selection.until_s),
    }
    parts = {"summary": pack_json(content)}
    room_bytes = max(budget.packed_bytes - len(parts["summary"].packed), budget.packed_bytes // 2)
    parts |= _history_parts(passes, limits, budget, room_bytes, is_coarse)
    return Summary(parts, stages, lines, any(state.is_simulated for state in passes.states))


def _history_parts(
    passes: Entries, limits: Mapping[int, Mapping[str, float]], budget: Budget, room_bytes: int, is_coarse: bool
) -> dict[str, Part]:
    """Every pass if they fit, or else by the shortest step of time that does."""
    segment_ids = passes.columns["segment_id"]
    times_s = passes.columns["time_s"]
    is_new_segment = np.diff(segment_ids) != 0
    most = budget.entries
    for step_s in (None, *_STEPS_S):
        fewest = len(passes) if step_s is None else 1 + (is_new_segment | (np.diff(times_s // step_s) != 0)).sum()
        if fewest > most and step_s != _STEPS_S[-1]:
            continue
        entries = passes.by_step(step_s) if step_s else passes
        scales, parts = pack_entries(entries, limits, is_coarse=is_coarse)
        size_bytes = sum(len(part.packed) for part in parts.values())
        if size_bytes <= room_bytes:
            break
        most = min(most, len(entries) * room_bytes // size_bytes)
    lengths = np.unique(entries.columns["segment_id"], return_counts=True)[1].tolist()
    return parts | {"history": pack_json(scales | {"step_s": step_s, "lengths": lengths})}


def _bad_wheels(db: Database, selection: Selection) -> list[dict[str, Any]]:
    """By each wheel's latest run."""
    bad = []
    for (car, side), row in {(row["car"], row["side"]): row for row in read_wheels(db, selection)}.items():
        state = WheelState(row["circumference_m"], row["dominant_order"], row["condition"], row["roughness_um"])
        if problem := state.problem(side):
            bad.append({"car": car, "time_s": row["time"], "problem": problem})
    return bad


def _foreign_domains(db: Database, standings: Sequence[Standing]) -> list[str]:
    """What the networks that judged real passes had learned from, where that was not real rail."""
    bundle_ids = {each.row["bundle"] for each in standings if each.row["bundle"] and not each.row["simulated"]}
    return sorted({logged_record(db, bundle_id, Manifest).domain for bundle_id in bundle_ids} - {"rail"})


def _read_segments(
    db: Database, passes: Entries, limits: Mapping[int, Any], marks: Mapping[int, list[int]]
) -> list[dict[str, Any]]:
    """In the order of the entries."""
    passed = set(np.unique(passes.columns["segment_id"]).tolist())
    return [
        {"id": key, "line": line, "rail": rail, "start": start_m, "stop": end_m}
        | {"limits": limits.get(key, {}), "marks": marks.get(key, [])}
        for key, (line, rail, start_m, end_m) in read_segments(db).items()
        if key in passed
    ]


def _read_marks(db: Database, selection: Selection) -> tuple[list[dict[str, Any]], dict[int, list[int]]]:
    """The marks, and the places among them of each segment's."""
    places: dict[tuple[Any, ...], int] = {}
    by_segment: dict[int, list[int]] = {}
    for segment_id, *mark in marks_by_segment(db, selection, Work(db, selection).until_s):
        by_segment.setdefault(segment_id, []).append(places.setdefault(tuple(mark), len(places)))
    return [dict(zip(_OF_A_MARK, mark, strict=False)) for mark in places], by_segment


def _route_points(
    route: Route | None, line: str, segments: Sequence[Mapping[str, Any]], most: int
) -> list[list[float]] | None:
    """Chainage, longitude and latitude, over the part of the route that has passes."""
    own = [segment for segment in segments if segment["line"] == line]
    if route is None or not own:
        return None
    from_m = max(route.span_m[0], min(segment["start"] for segment in own))
    to_m = min(route.span_m[1], max(segment["stop"] for segment in own))
    if from_m >= to_m:
        return None
    chainage_m = np.linspace(from_m, to_m, 2 + min(most // 4, int((to_m - from_m) / 10)))
    return [chainage_m.round(2).tolist(), *route.degrees_at(chainage_m).T.round(6).tolist()]


def _iso_3095_db(wavelength_mm: float) -> float | None:
    level_db = float(10 * np.log10(iso_3095_um2(np.array(1000 / wavelength_mm))))
    return round(level_db, 1) if wavelength_mm <= _ISO_3095_LONGEST_MM else None
