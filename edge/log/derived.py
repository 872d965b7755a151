"""Keeping the log's derived values in step with its facts."""

import math
import time
from dataclasses import dataclass, field

from railedge.edge import quality
from railedge.edge.log.car_changes import first_flagged_s, review_car
from railedge.edge.log.database import transaction, upsert
from railedge.edge.log.derived_row import derived_columns
from railedge.edge.log.facts import FactStore
from railedge.edge.log.versions import office_json
from railedge.edge.log.waveforms import ExpendableWaveforms, WaveformStore
from railedge.edge.measurements.pass_facts import PassFacts, reassess
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.predictions.context import DerivationContext, Rules
from railedge.edge.predictions.history import History
from railedge.edge.predictions.life import Result
from railedge.edge.predictions.manifest import Manifest
from railedge.firmware_bridge.common.messages import RailedgeError

_HURRY_OVER_PASSES = 52
_STEPS_WHEN_HURRIED = 20, 240  # the first and the latest
_HURRIED, _POSTPONED = "/hurried", "/postponed"


@dataclass
class _Rebuilt:
    reassessed: dict[int, PassFacts] = field(default_factory=dict)
    results: dict[int, tuple[Result, DerivationContext]] = field(default_factory=dict)
    latest: tuple[History, DerivationContext] | None = None
    unfinished: str = ""


class Deriver:
    """A pass keeps the bundle that it was measured with, and the response of the car that measured it."""

    def __init__(
        self,
        facts: FactStore,
        rules: Rules,
        waveforms: WaveformStore | ExpendableWaveforms | None = None,
        loaded: DerivationContext | None = None,
        same_car_since_s: float = math.inf,
    ) -> None:
        if office_json(facts.db):
            raise RailedgeError("this is an office log. Measure into a car's own --log, and `railedge merge` that.")
        self.kept_earlier_response = 0
        self._facts, self._db, self._rules, self._waveforms = facts, facts.db, rules, waveforms
        self._same_car_since_s = same_car_since_s
        self._postponed: set[int] = set()
        self._applies_from_s: dict[tuple[str, str, str], float] = {}
        self._bases: dict[str | None, DerivationContext] = {None: DerivationContext(rules)}
        if loaded and loaded.bundle:
            self._bases[loaded.bundle.id] = loaded
        for record in (rules, *rules.responses):
            facts.keep_record(record)

    def add(self, segment_id: int, pass_id: int, facts: PassFacts, *, is_live: bool, is_new: bool = True) -> None:
        """Costs the same however long the history is, unless the pass is late or known, or the basis is new.

        A file's rebuilds then wait for its end, or a fixed site would have one for each pass. The daemon takes
        up a long history from one pass in each of its first and latest steps, and leaves the rest to `recompute`.
        """
        basis = self._basis(facts.bundle_id)
        if quality.UNDATED in facts.faults:  # it has no place in the history yet
            upsert(self._db, "derived", {"pass_id": pass_id, **derived_columns(Result(list(facts.faults)), basis)})
            return
        row = self._db.execute(
            "SELECT basis, CAST(state AS BLOB) AS state FROM histories WHERE segment_id = ?", (segment_id,)
        ).fetchone()
        try:
            history = History.model_validate_json(row["state"]) if row else History()
        except ValueError:  # it is only derived, so a damaged one is derived again
            row, history = None, History()
        is_next = is_new and facts.time_s > history.latest_s
        stored_id = row["basis"] if row else basis.id if self._facts.count(segment_id) == 1 else ""
        if stored_id.removesuffix(_HURRIED) == basis.id and is_next:
            result = history.advance(facts, self._facts.marks(segment_id), basis)
            rebuilt = _Rebuilt(results={pass_id: (result, basis)}, latest=(history, basis))
            rebuilt.unfinished = stored_id.removeprefix(basis.id)
        elif row and not is_live:
            pending = Result([quality.PENDING], life=history.life.number)
            rebuilt = _Rebuilt(results={pass_id: (pending, basis)}, latest=(history, basis), unfinished=_POSTPONED)
            self._postponed.add(segment_id)
        elif is_live and is_next and self._facts.count(segment_id) > _HURRY_OVER_PASSES:
            rebuilt = self._derive(
                segment_id, self._facts.one_by_step(segment_id, basis.step_s, *_STEPS_WHEN_HURRIED), pass_id
            )
            rebuilt.reassessed, rebuilt.unfinished = {}, _HURRIED
        else:
            rebuilt = self._derive(segment_id, self._facts.passes(segment_id))
        self._store(segment_id, rebuilt)

    def is_behind(self) -> bool:
        """Whether some segment was last derived under other rules, or only in part."""
        query = "SELECT 1 FROM histories WHERE basis NOT LIKE ? || '/%' OR basis LIKE '%/%/%'"
        return bool(self._db.execute(query, (self._rules.id,)).fetchone())

    def postpone(self, segment_ids: set[int]) -> None:
        """The log remembers that these are due, in case the process does not live to rebuild them."""
        self._postponed |= segment_ids
        rows = [
            (segment_id, self._bases[None].id + _POSTPONED, History().model_dump_json()) for segment_id in segment_ids
        ]
        self._db.executemany("REPLACE INTO histories VALUES (?, ?, ?)", rows)

    def rebuild_postponed(self, for_s: float = math.inf) -> bool:
        """Whether it finished in that time."""
        until_s = time.monotonic() + for_s
        while self._postponed and time.monotonic() < until_s:
            segment_id = self._postponed.pop()
            self._postponed.add(segment_id)  # until it is stored
            with transaction(self._db):
                self.rebuild(segment_id)
            self._postponed.remove(segment_id)
        return not self._postponed

    def rebuild(self, segment_id: int) -> None:
        self._store(segment_id, self._derive(segment_id, self._facts.passes(segment_id)))

    def rebuild_beside_daemon(self, segment_id: int) -> None:
        """Holds the write lock only to store the segment."""
        before = self._facts.count(segment_id), self._facts.marks(segment_id)
        rebuilt = self._derive(segment_id, self._facts.passes(segment_id))
        with transaction(self._db):
            if before == (self._facts.count(segment_id), self._facts.marks(segment_id)):
                self._store(segment_id, rebuilt)
            else:
                self.rebuild(segment_id)
            self._db.execute("DELETE FROM due_segments WHERE segment_id = ?", (segment_id,))

    def rebuild_all(self) -> int:
        segment_ids = [row["id"] for row in self._db.execute("SELECT id FROM segments")]
        for segment_id in segment_ids:
            self.rebuild_beside_daemon(segment_id)
        kept = self.kept_earlier_response
        with transaction(self._db):
            if math.isfinite(self._same_car_since_s):
                upsert(self._db, "refits", {"time_s": self._same_car_since_s})
            self.review(0.0)
        self.kept_earlier_response = kept
        return len(segment_ids)

    def review(self, since_s: float) -> bool:
        """Whether the car seems to have changed since then. Rebuilds the histories that this bears on."""
        segment_ids, has_changed = review_car(self._facts, since_s)
        for segment_id in segment_ids:
            self.rebuild(segment_id)
        return has_changed

    def _derive(self, segment_id: int, passes: dict[int, PassFacts], only: int | None = None) -> _Rebuilt:
        rebuilt, marks = _Rebuilt(), self._facts.marks(segment_id)
        rebuilt.reassessed = {key: new for key, facts in passes.items() if (new := self._reassessed(key, facts))}
        passes = passes | rebuilt.reassessed
        wanted = passes if only is None else {only: passes[only]}
        # The latest pass's bundle comes last, so that its history is the one that is kept.
        for bundle_id in reversed(dict.fromkeys(facts.bundle_id for facts in reversed(wanted.values()))):
            history, basis = rebuilt.latest = History(), self._basis(bundle_id)
            for pass_id, facts in passes.items():
                is_wanted = facts.bundle_id == bundle_id and pass_id in wanted
                result = history.advance(facts, marks, basis, predict=is_wanted)
                if is_wanted:
                    rebuilt.results[pass_id] = result, basis
        return rebuilt

    def _reassessed(self, pass_id: int, facts: PassFacts) -> PassFacts | None:
        response = facts.response_among(self._rules.responses)
        if response is None or response.id == facts.response_id:
            return None
        if facts.response_id and facts.time_s < self._applies_from(response, facts.response_id, facts.side):
            self.kept_earlier_response += 1
            return None
        return reassess(facts, response, self._waveforms.get(pass_id, facts.time_s) if self._waveforms else None)

    def _applies_from(self, response: Response, earlier_id: str, side: str) -> float:
        """A response that describes another car holds only from when the car is known to have changed."""
        key = (response.id, earlier_id, side)
        if key not in self._applies_from_s:
            is_same_car = response.sides[side].is_like(self._facts.record(earlier_id, Response).sides[side])
            changed_s = min(self._same_car_since_s, first_flagged_s(self._db, earlier_id))
            self._applies_from_s[key] = -math.inf if is_same_car else changed_s
        return self._applies_from_s[key]

    def _basis(self, bundle_id: str | None) -> DerivationContext:
        if bundle_id is not None and bundle_id not in self._bases:
            self._bases[bundle_id] = logged_basis(self._facts, self._rules, bundle_id)
        return self._bases[bundle_id]

    def _store(self, segment_id: int, rebuilt: _Rebuilt) -> None:
        for pass_id, facts in rebuilt.reassessed.items():
            self._facts.put_roughness(pass_id, facts)
            self._facts.note_rules(pass_id, None)
        for pass_id, (result, basis) in rebuilt.results.items():
            self._facts.note_rules(pass_id, basis.rules.id)
            upsert(self._db, "derived", {"pass_id": pass_id, **derived_columns(result, basis)})
        if rebuilt.latest is None:
            self._db.execute("DELETE FROM histories WHERE segment_id = ?", (segment_id,))
            return
        history, basis = rebuilt.latest
        upsert(
            self._db,
            "histories",
            {"segment_id": segment_id, "basis": basis.id + rebuilt.unfinished, "state": history.model_dump_json()},
        )


def logged_basis(facts: FactStore, rules: Rules, bundle_id: str) -> DerivationContext:
    from railedge.edge.runtimes.onnx_runner import OnnxRunner  # slow to import, and seldom needed

    runners = {name: OnnxRunner(graph) for name, graph in facts.graphs(bundle_id).items()}
    return DerivationContext(rules, facts.record(bundle_id, Manifest), lambda name, example: runners[name].run(example))
