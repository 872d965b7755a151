"""Everything that one run writes to its log. A call that fails can be repeated."""

import math
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from railedge.edge import quality
from railedge.edge.history.catch_up import Worker
from railedge.edge.history.recalibration import apply_calibration, apply_new_rules
from railedge.edge.log import acquisitions
from railedge.edge.log.acquisitions import Origin
from railedge.edge.log.car_faults import has_fault_since
from railedge.edge.log.formats import LOG
from railedge.edge.log.ownership import as_worker
from railedge.edge.log.passes import Acquisition, remove_pass
from railedge.edge.log.rules import keep_graph, keep_record, office_settings, rules_by_line
from railedge.edge.log.runs import RunLog, RunStatus, take_location
from railedge.edge.log.stale import first_stale_review, newest_stale_segment
from railedge.edge.log.waveforms import ExpendableWaveforms
from railedge.edge.pipeline.entries import Entry, Event, PassBatch, WrongRate
from railedge.edge.pipeline.installation import Installation
from railedge.edge.pipeline.pass_writer import PassWriter
from railedge.edge.predictions.context import Rules
from railedge.firmware_bridge.captures.notes import Place
from railedge.firmware_bridge.common.messages import RailedgeError, logger

if TYPE_CHECKING:
    from railedge.edge.runtimes.networks import Networks

_LIVE_LOCK_WAIT_S = 1.0
_LIVE_SLICE_S = 0.02
_REVIEW_EVERY_S = 5.0
CAR_CHANGED = (
    "The signal has jumped all along the line, which is a change of the car and not of the rail. Check the sensors' "
    "mounts and gain. After work on the car, run `railedge calibrate response`. After grinding, run `railedge mark`."
)


class LogWriter:
    def __init__(
        self,
        installation: Installation,
        networks: "Networks | None",
        log_path: Path,
        status: RunStatus,
        live_clock: Callable[[], float] | None = None,
    ) -> None:
        self.car_has_changed = False
        self._config = installation.site.config
        self._networks = networks
        self._now_s = live_clock or time.time
        self._unreviewed_since_s = math.inf
        self._review_due_s = 0.0
        self._first_samples: dict[int, int] = {}  # of the passes found in a recording, by id
        with ExitStack() as stack:
            db = self._db = stack.enter_context(closing(LOG.open_as_it_is(log_path)))
            if office_settings(db):
                raise RailedgeError("`run` and `analyze` cannot write to an office log. Give the car's own --log.")
            LOG.upgrade(db)
            stack.enter_context(as_worker(log_path))
            if live_clock:
                db.wait_for_lock(_LIVE_LOCK_WAIT_S)
            budget_bytes = self._config.storage.waveforms_mb * 1e6
            self._waveforms = stack.enter_context(closing(ExpendableWaveforms(log_path, budget_bytes)))
            self._worker = Worker(db, self._waveforms, {networks.bundle.manifest.id: networks.run} if networks else {})
            self._worker.queue_new_algorithms()
            self._rules = installation.rules
            self._rules_before = rules_by_line(db)
            self._lines_with_rules: set[str] = set()
            self.use_rules(installation.rules)
            with db.transaction():
                self._keep_records()
                self._run = RunLog(db, status, self._now_s, is_live=bool(live_clock))
                for notice in installation.notices():
                    self._report("notice", notice)
                self._save()
            self.passes = PassWriter(db, self._config, self._worker.planner, self._run)
            self.close = stack.pop_all().close

    def use_rules(self, rules: Rules) -> None:
        """Limits apply to the config's lines now, and to any other at its next pass. A calibration applies to all."""
        if (rules.limits, rules.step_s) != (self._rules.limits, self._rules.step_s):
            self._rules_before = rules_by_line(self._db)
            self._lines_with_rules = set()
        elif rules.id != self._rules.id:
            apply_calibration(self._db, rules)
        self._rules = rules
        self._apply_rules_on({self._config.track.line, self._config.track.down_line or self._config.track.line})

    def write(self, entry: Entry) -> None:
        match entry:
            case PassBatch():
                self._write_passes(entry)
            case Event():
                self._run.add_event(entry.time_s, entry.kind, entry.message)
            case WrongRate():
                acquisition = self.enter(entry.origin)
                acquisitions.discredit_passes(self._db, acquisition.id, entry.from_sample, quality.WRONG_RATE)
            case Origin():
                self.enter(entry)

    def enter(self, origin: Origin) -> Acquisition:
        """Moves the stream's stored passes too, if this dates it better."""
        while (acquisition := acquisitions.find_acquisition(self._db, self._config.car.name, origin)) is None:
            with self._db.transaction(flush=self._run.is_live):
                moves = acquisitions.enter_acquisition(self._db, self._config.car.name, origin)
            self._waveforms.move(moves)
            self._unreviewed_since_s = min([self._unreviewed_since_s, *(time_s for _, _, time_s in moves)])
        return acquisition

    def require_own(self, origin: Origin) -> None:
        car = self._config.car.name
        if origin.is_excerpt and (other := acquisitions.other_car_with(self._db, car, origin)):
            raise RailedgeError(f"the log has this capture from car {other!r}, and the config is of {car!r}.")

    def superseded(self, acquisition: Acquisition, *, only_among: bool) -> set[int]:
        """Passes of an earlier analysis that were not found again: all, or only among those that were."""
        found = self._first_samples
        self._first_samples = {}
        if not found:
            return set()
        span = (min(found.values()), max(found.values())) if only_among else (0, math.inf)
        sides = acquisitions.passes_between(self._db, acquisition.id, *span)
        return {pass_id for pass_id, side in sides.items() if side in self._config.sides} - found.keys()

    def remove(self, pass_ids: Collection[int]) -> None:
        self._db.write_in_turns(pass_ids, partial(remove_pass, self._db))
        self._waveforms.remove(set(pass_ids))

    def beat(self) -> Place | None:
        """Saves a live run's status. Gives what `railedge locate` may have said."""
        self._save()
        return take_location(self._db)

    def catch_up_a_little(self) -> bool:
        """Returns whether there was work. The segment that changed last comes first, since the crew is watching it."""
        if self._worker.do_slice(newest_stale_segment, _LIVE_SLICE_S):
            return True
        if time.monotonic() < self._review_due_s:
            return False
        if self._worker.do_slice(first_stale_review, _LIVE_SLICE_S) and first_stale_review(self._db):
            return True
        self._review_due_s = time.monotonic() + _REVIEW_EVERY_S
        self._report_review()
        return False

    def finish(self, for_s: float = math.inf) -> None:
        self._worker.finish(for_s)
        self._report_review()
        with self._db.transaction():
            self._save(ended=True)

    def _keep_records(self) -> None:
        keep_record(self._db, self._config.rig)
        if self._networks:
            bundle = self._networks.bundle
            keep_record(self._db, bundle.manifest)
            for name in bundle.manifest.networks:
                if name == "trend" or not bundle.manifest.reads_waveforms:
                    keep_graph(self._db, bundle.manifest.id, name, bundle.graph(name))

    def _apply_rules_on(self, lines: set[str]) -> None:
        """But not where another command has applied its own since these were read."""
        if lines := lines - self._lines_with_rules:
            now = rules_by_line(self._db)
            untouched = (line for line in lines if now.get(line) == self._rules_before.get(line))
            apply_new_rules(self._db, dict.fromkeys(untouched, self._rules))
            self._lines_with_rules |= lines

    def _write_passes(self, batch: PassBatch) -> None:
        self._apply_rules_on({each.rail_pass.segment.line for each in batch.passes})
        self._note_backend()
        waveforms = []
        for each in self.passes.write(batch, self.enter(batch.origin)):
            if not self._run.is_live:
                self._first_samples[each.logged.id] = each.rail_pass.first_index
            if each.is_skipped or each.rail_pass.waveform is None:
                continue
            waveforms.append((each.logged.id, each.segment_id, each.logged.time_s, each.rail_pass.waveform))
            if each.is_dated:
                self._unreviewed_since_s = min(self._unreviewed_since_s, each.logged.time_s)
        self._waveforms.put(waveforms)

    def _report_review(self) -> None:
        if math.isfinite(self._unreviewed_since_s):
            has_changed = has_fault_since(self._db, self._config.rig.id, self._unreviewed_since_s)
            if has_changed and not self.car_has_changed:
                self._report("car_changed", CAR_CHANGED)
            self.car_has_changed = has_changed
            self._unreviewed_since_s = math.inf

    def _report(self, kind: str, message: str) -> None:
        self._run.add_event(self._now_s(), kind, message)
        logger.warning(message)

    def _note_backend(self) -> None:
        status = self._run.status
        if networks := self._networks:
            status.backend = networks.backend
            status.precisions = dict(networks.precisions)
            if networks.fallback_reason != status.fallback_reason:
                self._report("fallback", f"The networks run on the CPU: {networks.fallback_reason}")
                status.fallback_reason = networks.fallback_reason

    def _save(self, *, ended: bool = False) -> None:
        self._note_backend()
        self._run.save(ended=ended)
