"""Keeping the log's derived values in step with its facts."""

import json
import sqlite3

from railedge.edge import quality
from railedge.edge.log.car_changes import latest_change_s, review_car
from railedge.edge.log.database import transaction, upsert
from railedge.edge.log.facts import FactStore
from railedge.edge.log.waveforms import WaveformStore
from railedge.edge.predictions.assess import reassess
from railedge.edge.predictions.basis import Basis, Rules
from railedge.edge.predictions.facts import PassFacts
from railedge.edge.predictions.history import History, Result
from railedge.edge.runtimes.bundle import Manifest


class Deriver:
    """A pass keeps the bundle that it was measured with, whichever one is loaded later."""

    def __init__(
        self, facts: FactStore, rules: Rules, waveforms: WaveformStore | None = None, loaded: Basis | None = None
    ) -> None:
        self._facts, self._db, self._rules = facts, facts.db, rules
        self._waveforms = waveforms
        self._bases: dict[str | None, Basis] = {None: Basis(rules)}
        if loaded and loaded.bundle:
            self._bases[loaded.bundle.id] = loaded
        for record in (rules, *rules.responses):
            facts.keep_record(record)
        self._rig_id = rules.responses[0].rig.id if rules.responses else None
        current_ids = [response.id for response in rules.responses]
        self._responses_hold_from_s = latest_change_s(self._db, self._rig_id, current_ids) if self._rig_id else 0.0

    def add(self, segment_id: int, pass_id: int, facts: PassFacts) -> Result:
        """Costs the same however long the history is, unless the pass is late or the basis is new."""
        basis = self._basis(facts.bundle_id)
        row = self._db.execute("SELECT basis, state FROM histories WHERE segment_id = ?", (segment_id,)).fetchone()
        if row and row["basis"] == basis.id:
            history = History.model_validate_json(row["state"])
            if facts.time_s > history.latest_s:
                result = history.advance(facts, self._facts.marks(segment_id), basis)
                self._store_result(pass_id, result, basis)
                self._store_history(segment_id, history, basis)
                return result
        return self.rebuild(segment_id)[pass_id]

    def rebuild(self, segment_id: int) -> dict[int, Result]:
        passes = {key: self._up_to_date(key, facts) for key, facts in self._facts.passes(segment_id).items()}
        marks = self._facts.marks(segment_id)
        self._db.execute("DELETE FROM histories WHERE segment_id = ?", (segment_id,))
        results = {}
        # The latest pass's bundle comes last, so that its history is the one that is kept.
        for bundle_id in reversed(dict.fromkeys(facts.bundle_id for facts in reversed(passes.values()))):
            basis, history = self._basis(bundle_id), History()
            for pass_id, facts in passes.items():
                result = history.advance(facts, marks, basis)
                if facts.bundle_id == bundle_id:
                    results[pass_id] = result
                    self._store_result(pass_id, result, basis)
            self._store_history(segment_id, history, basis)
        return results

    def review(self, since_s: float) -> bool:
        """Whether the car seems to have changed since then. Rebuilds the histories that this bears on."""
        segment_ids, has_changed = review_car(self._db, self._rig_id, since_s) if self._rig_id else ((), False)
        for segment_id in segment_ids:
            self.rebuild(segment_id)
        return has_changed

    def _up_to_date(self, pass_id: int, facts: PassFacts) -> PassFacts:
        response = facts.response_among(self._rules.responses)
        if response is None or response.id == facts.response_id or facts.time_s < self._responses_hold_from_s:
            return facts
        facts = reassess(facts, response, self._waveforms.get(pass_id, facts.time_s) if self._waveforms else None)
        self._facts.put_roughness(pass_id, facts)
        return facts

    def _basis(self, bundle_id: str | None) -> Basis:
        if bundle_id is not None and bundle_id not in self._bases:
            from railedge.edge.runtimes.onnx_runner import OnnxRunner  # slow to import, and seldom needed

            manifest = self._facts.record(bundle_id, Manifest)
            forecast = OnnxRunner(self._facts.graph(bundle_id)).run if manifest.trend else None
            self._bases[bundle_id] = Basis(self._rules, manifest, forecast)
        return self._bases[bundle_id]

    def _store_history(self, segment_id: int, history: History, basis: Basis) -> None:
        upsert(self._db, "histories", {"segment_id": segment_id, "basis": basis.id, "state": history.model_dump_json()})

    def _store_result(self, pass_id: int, result: Result, basis: Basis) -> None:
        low, median, high = result.days_to_limit or (None, None, None)
        row = {
            "pass_id": pass_id,
            "rules_id": basis.rules.id,
            "calibration_id": basis.rules.calibration_id,
            "life": result.life,
            "life_ended": result.life_ended,
            "quality": quality.join_reasons(result.reasons) or quality.OK,
            "unavailable": quality.join_reasons(result.unavailable),
            "chi_pass": result.chi_pass,
            "chi": result.chi,
            "corrugated": result.corrugated,
            "life_left": result.life_left,
            "forecast": result.forecast and json.dumps([round(value, 6) for value in result.forecast]),
            "step_s": basis.step_s,
            "days_to_limit_low": low,
            "days_to_limit": median,
            "days_to_limit_high": high,
        }
        upsert(self._db, "derived", row)


def rebuild_all(db: sqlite3.Connection, rules: Rules, waveforms: WaveformStore | None) -> int:
    """One segment at a time, so that a running daemon is never kept waiting long."""
    deriver = Deriver(FactStore(db), rules, waveforms)
    segment_ids = [row["id"] for row in db.execute("SELECT id FROM segments")]
    for segment_id in segment_ids:
        with transaction(db):
            deriver.rebuild(segment_id)
    with transaction(db):
        deriver.review(0.0)
    return len(segment_ids)
