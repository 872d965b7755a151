"""A log as lives: of roughness where the response is calibrated, and of acceleration otherwise."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from railedge.edge.history.catch_up import read_log
from railedge.edge.log.database import Database, Row
from railedge.edge.log.derived import kinds_of_measured_passes, lives_of
from railedge.edge.log.marks import marks_on
from railedge.edge.log.passes import read_passes, read_segments
from railedge.edge.log.rules import logged_record, office_settings
from railedge.edge.log.waveforms import WaveformStore, existing_waveforms
from railedge.edge.measurements.pass_facts import SPOIL_THE_CHI, PassFacts
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.passes.rail_pass import Segment
from railedge.edge.predictions.context import Rules
from railedge.edge.quality import split_reasons
from railedge.edge.rig import Rig
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.train.datasets.life import Dataset, Life, Visit, pass_key


def read_lives(path: Path, *, with_waveforms: bool) -> Dataset:
    with read_log(path) as db, existing_waveforms(path) as waveforms:
        kinds = kinds_of_measured_passes(db)
        rig_ids = None
        if kinds and office_settings(db):
            kinds = _largest_fleet(path, db, kinds)
            rig_ids = {kind["rig_id"] for kind in kinds}
        elif len({(kind["rig_id"], kind["simulated"]) for kind in kinds}) != 1:
            cause = "mixes different sensors, or real and simulated track" if kinds else "holds no measured pass"
            raise RailedgeError(f"{path} {cause}. Train on a log of one car on one kind of track.")
        rig_id, simulated, step_s, shortest_mm, *_ = kinds[0]
        reader = _Reader(db, waveforms if with_waveforms else None, shortest_mm, bool(simulated), rig_ids)
        segments = sorted(read_segments(db).items(), key=lambda pair: (pair[1].line, pair[1].start_m, pair[1].rail))
        lives = [life for segment_id, segment in segments for life in reader.lives(segment_id, segment)]
        rig = logged_record(db, rig_id, Rig)
    return Dataset(
        lives, rig.portable if shortest_mm else rig, "simulated" if simulated else "rail", step_s, shortest_mm
    )


def _largest_fleet(path: Path, db: Database, kinds: list[Row]) -> list[Row]:
    """Of an office's cars, the calibrated ones that measure alike, or else the one with most passes."""
    fleets = defaultdict(list)
    for kind in kinds:
        alike = logged_record(db, kind["rig_id"], Rig).portable.id if kind["shortest_mm"] else kind["rig_id"]
        fleets[alike, kind["shortest_mm"]].append(kind)
    fleet = max(fleets.values(), key=lambda each: (bool(each[0]["shortest_mm"]), sum(kind["passes"] for kind in each)))
    if left_out := [kind for kind in kinds if kind not in fleet]:
        cars = ", ".join(sorted({repr(logged_record(db, kind["rig_id"], Rig).car) for kind in left_out}))
        count = sum(kind["passes"] for kind in left_out)
        logger.warning(
            f"{path}: {count:,} passes of {cars} are left out, being uncalibrated or measured unlike the rest."
        )
    return fleet


@dataclass(frozen=True)
class _Reader:
    db: Database
    waveforms: WaveformStore | None
    shortest_mm: float | None
    is_simulated: bool
    rig_ids: set[str] | None  # in an office, where other cars number their lives apart

    def lives(self, segment_id: int, segment: Segment) -> Iterator[Life]:
        derived = lives_of(self.db, segment_id)
        marks = marks_on(self.db, segment)
        everything = {each.id: each.facts for each in read_passes(self.db, segment_id)}
        if self.rig_ids:
            everything = {
                key: facts
                for key, facts in everything.items()
                if derived[key]["rig_id"] in self.rig_ids and (facts.roughness or not self.shortest_mm)
            }
        renewals_s = [mark.time_s for mark in marks if mark.kind != "failed"]
        for number in dict.fromkeys(derived[key]["life"] for key in everything):
            passes = {key: facts for key, facts in everything.items() if derived[key]["life"] == number}
            visits = [visit for key, facts in passes.items() if (visit := self._visit(derived[key], facts))]
            if not visits:
                continue
            first_s, last_s = (pick(facts.time_s for facts in passes.values()) for pick in (min, max))
            before_s = max((facts.time_s for facts in everything.values() if facts.time_s < first_s), default=-1.0)
            # A life that began with an unrecorded grinding has no mark, and so no known start.
            start_s = max((time_s for time_s in renewals_s if before_s < time_s <= first_s), default=None)
            later_s = [*renewals_s, *(facts.time_s for facts in everything.values())]
            over_s = min((time_s for time_s in later_s if time_s > last_s), default=math.inf)
            ends_s = [facts.time_s for key, facts in passes.items() if derived[key]["life_ended"]]
            ends_s += [mark.time_s for mark in marks if mark.kind == "failed" and first_s <= mark.time_s <= over_s]
            end_s = min(ends_s, default=None)
            at_limit = (derived[key] for key, facts in passes.items() if facts.time_s == end_s)
            rules_id = next((row["rules_id"] for row in at_limit if row["curve_days"] == 0), None)
            if rules_id and end_s == visits[0].time_s:  # it had passed its limit already, and no one knows when
                start_s = end_s = rules_id = None
            limits = logged_record(self.db, rules_id, Rules).limits if rules_id else None
            place = f"{segment.line} {segment.start_m:.10g} m {segment.rail}"
            # Simulated lines share a name, and are not the same rail.
            yield Life(f"{place}, life {number}", visits, start_s, end_s, limits, None if self.is_simulated else place)

    def _visit(self, derived: Row, facts: PassFacts) -> Visit | None:
        shape, signature = facts.shape(self.shortest_mm), facts.signature(self.shortest_mm)
        if not facts.measurement or shape is None or signature is None or facts.car_fault or facts.faults:
            return None
        if SPOIL_THE_CHI.intersection(split_reasons(derived["quality"])):
            return None
        waveform = self.waveforms.get(derived["pass_id"], facts.time_s) if self.waveforms else None
        if waveform is not None and self.shortest_mm and facts.response_id:
            waveform = facts.correction(logged_record(self.db, facts.response_id, Response)).channels(waveform)
        known = (facts.side, facts.ground_speed_mps, derived["direction"], facts.roughness, derived["curve_days"])
        key = pass_key(facts.measurement.shape.features)
        return Visit(key, facts.time_s, shape.features, signature, waveform, *known, facts.measurement.wheel_gain)
