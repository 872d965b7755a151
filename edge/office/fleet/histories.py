"""Keeping an office log's derived values in step with the facts that the cars have given it."""

import math
import sqlite3
import time
from dataclasses import replace

from pydantic import BaseModel

from railedge.edge import quality
from railedge.edge.config import Limits
from railedge.edge.log.car_changes import review_car
from railedge.edge.log.database import transaction, upsert
from railedge.edge.log.derived import logged_basis
from railedge.edge.log.derived_row import derived_columns
from railedge.edge.log.due import make_due, take_due_review
from railedge.edge.log.facts import FactStore
from railedge.edge.measurements.pass_facts import PassFacts
from railedge.edge.office.fleet.replays import Kind, Replay, limits_for, plan_replays
from railedge.edge.office.fleet.settings import OfficeSettings
from railedge.edge.predictions.context import DerivationContext, Rules
from railedge.edge.predictions.history import History
from railedge.edge.predictions.life import Result

_TURN_S = 2.0
_FLAGGED = "SELECT id, segment_id, time_s FROM passes WHERE car_changed_under IS NOT NULL"


class _State(BaseModel):
    """All that later passes need of a segment's earlier ones."""

    latest_s: float = -1.0
    kinds: list[Kind] = []  # by their latest pass
    histories: list[History] = []  # one for each replay


def catch_up_office(db: sqlite3.Connection) -> int:
    """Does whatever is due, in turns that a kill cannot undo. Returns how many segments that was."""
    with transaction(db):
        if (since_s := take_due_review(db)) is not None:
            _review(db, since_s)
    deriver, count = _OfficeDeriver(db), 0
    while db.execute("SELECT 1 FROM due_segments").fetchone():
        until_s = time.monotonic() + _TURN_S
        with transaction(db):
            deriver.limits = OfficeSettings.of_log(db).limits
            while time.monotonic() < until_s and (due := db.execute("SELECT * FROM due_segments").fetchone()):
                deriver.update(*due)
                db.execute("DELETE FROM due_segments WHERE segment_id = ?", (due["segment_id"],))
                count += 1
    return count


def _review(db: sqlite3.Connection, since_s: float) -> None:
    """A mark may explain what a car took for a change of itself. The office flags nothing that the car did not."""
    (first_s,) = db.execute("SELECT min(time_s) FROM passes WHERE was_flagged AND time_s >= ?", (since_s,)).fetchone()
    if first_s is None:
        return
    before = set(map(tuple, db.execute(_FLAGGED)))
    review_car(FactStore(db), first_s)
    db.execute(
        "UPDATE passes SET car_change = NULL, car_changed_under = NULL "
        "WHERE car_changed_under IS NOT NULL AND NOT was_flagged"
    )
    for _, segment_id, time_s in before ^ set(map(tuple, db.execute(_FLAGGED))):
        make_due(db, {segment_id: time_s})


class _OfficeDeriver:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.limits: Limits | None = None
        self._db, self._facts = db, FactStore(db)
        self._bases: dict[tuple[str, str, str, str], DerivationContext] = {}
        self._bundles: dict[str, DerivationContext] = {}

    def update(self, segment_id: int, since_s: float) -> None:
        """Goes on from the stored state if all that is new came after it. Earlier rows stay while the plan does."""
        row = self._db.execute("SELECT basis, state FROM histories WHERE segment_id = ?", (segment_id,)).fetchone()
        state = _State.model_validate_json(row["state"]) if row and since_s > -math.inf else _State()
        for goes_on in (True, False)[since_s <= state.latest_s or not state.kinds :]:
            state = state if goes_on else _State()
            passes = self._passes(segment_id, since_s if goes_on else -math.inf)
            dated = {key: each for key, each in passes.items() if quality.UNDATED not in each[1].faults}
            kinds = list(dict.fromkeys(reversed([*state.kinds, *(kind for kind, _ in dated.values())])))[::-1]
            plan = [(replay, self._bases_of(replay, kinds)) for replay in plan_replays(kinds)]
            plan_id = repr([(replay.gives, [basis.id for basis in bases.values()]) for replay, bases in plan])
            if is_same_plan := bool(row) and row["basis"] == plan_id:
                break
        since_s = since_s if is_same_plan else -math.inf
        histories, marks = state.histories or [History() for _ in plan], self._facts.marks(segment_id)
        for (replay, bases), history in zip(plan, histories, strict=True):
            for pass_id, (kind, facts) in dated.items():
                if kind in replay.takes:
                    is_wanted = facts.time_s >= since_s and kind in replay.gives
                    result = history.advance(facts, marks, bases[kind.car], predict=is_wanted)
                    if is_wanted:
                        self._store(pass_id, result, bases[kind.car])
        for pass_id in passes.keys() - dated.keys():
            kind, facts = passes[pass_id]
            self._store(pass_id, Result(list(facts.faults)), self._basis(*kind[:3], []))
        latest_s = max((history.latest_s for history in histories), default=-1.0)
        state = _State(latest_s=latest_s, kinds=kinds, histories=histories)
        upsert(self._db, "histories", {"segment_id": segment_id, "basis": plan_id, "state": state.model_dump_json()})

    def _passes(self, segment_id: int, since_s: float) -> dict[int, tuple[Kind, PassFacts]]:
        query = "SELECT id, origin, own_rules_id FROM passes WHERE segment_id = ? AND time_s >= ?"
        rows, passes = {row["id"]: row for row in self._db.execute(query, (segment_id, since_s))}, {}
        for pass_id, facts in self._facts.passes(segment_id, since_s).items():
            _, origin, rules_id = rows[pass_id]
            signal = "roughness" if facts.roughness else "acceleration" if facts.measurement else ""
            passes[pass_id] = Kind(f"{origin} {facts.rig.car}", rules_id, facts.bundle_id or "", signal), facts
        return passes

    def _bases_of(self, replay: Replay, kinds: list[Kind]) -> dict[str, DerivationContext]:
        latest = {kind.car: self._facts.record(kind.rules_id, Rules).limits for kind in kinds}
        is_calibrated = len(replay.views) > 1 or any(kind.signal == "roughness" for kind in replay.gives)
        return {
            car: self._basis(car, *view, [latest[other] for other in sorted(latest) if is_calibrated and other != car])
            for car, view in replay.views.items()
        }

    def _basis(self, car: str, rules_id: str, bundle_id: str, other_limits: list[Limits]) -> DerivationContext:
        own = self._facts.record(rules_id, Rules)
        limits = limits_for(own.limits, other_limits, self.limits)
        key = (car, rules_id, bundle_id, str(limits))
        if key not in self._bases:
            rules = Rules.model_validate(dict(own, limits=limits))
            self._facts.keep_record(rules)
            if bundle_id and bundle_id not in self._bundles:
                self._bundles[bundle_id] = logged_basis(self._facts, rules, bundle_id)
            self._bases[key] = replace(self._bundles.get(bundle_id, DerivationContext(rules)), rules=rules, car=car)
        return self._bases[key]

    def _store(self, pass_id: int, result: Result, basis: DerivationContext) -> None:
        upsert(self._db, "derived", {"pass_id": pass_id, **derived_columns(result, basis)})
