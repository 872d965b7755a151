"""Everything that one run writes to its log. A call that fails leaves the log and the counters as they were."""

import math
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from railedge.edge import quality
from railedge.edge.daemon.clock import Timekeeper
from railedge.edge.log.acquisitions import Acquisition, Origin, discredit_passes, enter_acquisition
from railedge.edge.log.database import open_log, transaction
from railedge.edge.log.locations import take_location
from railedge.edge.log.runs import RunLog, RunStatus, Timing
from railedge.edge.log.waveforms import ExpendableWaveforms
from railedge.edge.passes.rail_pass import Pass
from railedge.edge.pipeline.installation import Installation
from railedge.edge.pipeline.recorder import Recorder, Stopwatch
from railedge.firmware_bridge.captures.notes import Place
from railedge.firmware_bridge.common.messages import RailedgeError, logger

if TYPE_CHECKING:
    from railedge.edge.runtimes.networks import Networks

Job = Callable[["LogWriter"], object]

_LIVE_BUSY_MS = 1000
_REBUILD_TURN_S = 0.05
_REVIEW_EVERY_PASSES = 20
CAR_CHANGED = (
    "The signal has stepped all along the line, which is a change of the car and not of the rail. Check the sensors' "
    "mounts and gain. After new wheels, run `railedge calibrate response`. After grinding, run `railedge mark`."
)


class LogWriter:
    def __init__(
        self,
        installation: Installation,
        networks: "Networks | None",
        log_path: Path,
        status: RunStatus,
        clock: Timekeeper | None = None,
    ) -> None:
        """A run that has a clock of its own is live."""
        self._config, self._networks, self._status = installation.site.config, networks, status
        self._now_s = clock.now_s if clock else time.time
        self._unreviewed_s: list[float] = []
        self.car_has_changed, self.commit_ms = False, 0.0
        self._found: dict[int, int] | None = None if clock else {}  # in a recording: each pass's first sample, by id
        with ExitStack() as stack:
            db = self._db = open_log(log_path, create=True)
            stack.callback(db.close)
            if clock:
                db.execute(f"PRAGMA busy_timeout = {_LIVE_BUSY_MS}")
            else:  # a recording outlasts a power cut, so its passes need only one flush, at the end
                db.execute("PRAGMA synchronous = NORMAL")
            self._waveforms = ExpendableWaveforms(log_path, self._config.storage.waveforms_mb * 1e6)
            stack.callback(self._waveforms.close)
            with transaction(db):
                self._recorder = Recorder(installation, networks, db, self._waveforms, is_live=bool(clock))
                self._run = RunLog(db, status, self._now_s, is_live=bool(clock))
                notices = installation.notices()
                if self._recorder.deriver.is_behind():
                    notices.append("The log is behind its calibration, limits or models. Run `railedge recompute`.")
                for notice in notices:
                    self._run.add_event(self._now_s(), "notice", notice)
                self._save()
            self.close = stack.pop_all().close
        for notice in notices:
            logger.info(notice)

    def add_event(self, time_s: float, kind: str, message: str) -> None:
        self._run.add_event(time_s, kind, message)

    def enter(self, origin: Origin) -> Acquisition:
        """Moves the stream's stored passes too, if this dates it better."""
        with transaction(self._db):
            acquisition, moved = enter_acquisition(self._db, self._config.car.name, origin)
            self._recorder.deriver.postpone({row["segment_id"] for row in moved})
        self._waveforms.move([(row["id"], row["was_s"], row["time_s"]) for row in moved])
        self._unreviewed_s += [min(row["time_s"] for row in moved)] if moved else []
        return acquisition

    def require_own(self, origin: Origin) -> None:
        query, car = "SELECT car FROM acquisitions WHERE key = ? AND car != ?", self._config.car.name
        if origin.is_excerpt and (row := self._db.execute(query, (origin.key, car)).fetchone()):
            raise RailedgeError(f"the log has this capture from car {row['car']!r}, and the config is of {car!r}.")

    def superseded(self, acquisition: Acquisition, *, only_among: bool) -> set[int]:
        """Passes of an earlier analysis that were not found again: all, or only among those that were."""
        found, self._found = self._found, {}
        if not found:
            return set()
        span = (min(found.values()), max(found.values())) if only_among else (0, math.inf)
        rows = self._db.execute(
            "SELECT id, side FROM passes WHERE acquisition_id = ? AND first_sample BETWEEN ? AND ?",
            (acquisition.id, *span),
        )
        return {row["id"] for row in rows if row["side"] in self._config.sides} - found.keys()

    def store(self, passes: list[Pass], origin: Origin, lag_s: float, shared: Timing) -> None:
        acquisition, stored = self.enter(origin), []
        with self._run.counting(), transaction(self._db):
            for rail_pass in passes:
                timing = replace(shared)
                time_s = acquisition.start_s + lag_s + self._config.elapsed_s(rail_pass.first_index)
                if not acquisition.is_dated:
                    rail_pass = replace(rail_pass, faults=(*rail_pass.faults, quality.UNDATED))
                entry = self._recorder.record(rail_pass, time_s, acquisition, timing, is_excerpt=origin.is_excerpt)
                if self._found is not None:
                    self._found[entry.pass_id] = rail_pass.first_index
                if not entry.is_kept:
                    self._run.add_timing(entry.pass_id, rail_pass.segment, timing)
                    stored.append((entry.pass_id, entry.segment_id, time_s, rail_pass.waveform))
            self._save()
            watch = Stopwatch()
        if acquisition.is_dated:
            self._unreviewed_s += [time_s for _, _, time_s, _ in stored]
        self._waveforms.put([(*each[:3], each[3]) for each in stored if each[3] is not None])
        self.commit_ms = watch.lap_ms()

    def discredit(self, origin: Origin, from_sample: int, fault: str) -> None:
        acquisition = self.enter(origin)
        with transaction(self._db):
            self._recorder.deriver.postpone(discredit_passes(self._db, acquisition.id, from_sample, fault))

    def remove(self, pass_ids: Collection[int]) -> None:
        with transaction(self._db):
            self._recorder.deriver.postpone({self._recorder.facts.remove_pass(pass_id) for pass_id in pass_ids})
        self._waveforms.remove(set(pass_ids))

    def tend(self) -> Place | None:
        """A live run's chores, in a short turn. Gives what `railedge locate` may have said."""
        self._save()
        if (
            self._recorder.deriver.rebuild_postponed(_REBUILD_TURN_S)
            and len(self._unreviewed_s) >= _REVIEW_EVERY_PASSES
        ):
            self._review_car()
        return take_location(self._db)

    def rebuild_postponed(self) -> None:
        self._recorder.deriver.rebuild_postponed()

    def finish(self) -> None:
        self.rebuild_postponed()
        self._review_car()
        self._db.execute("PRAGMA synchronous = FULL")
        self._save(ended=True)

    def _review_car(self) -> None:
        if not self._unreviewed_s:
            return
        with transaction(self._db):
            has_changed = self._recorder.deriver.review(min(self._unreviewed_s))
            if has_changed and not self.car_has_changed:
                self._report("car_changed", CAR_CHANGED)
        self._unreviewed_s, self.car_has_changed = [], has_changed

    def _report(self, kind: str, message: str) -> None:
        self.add_event(self._now_s(), kind, message)
        logger.info(message)

    def _save(self, *, ended: bool = False) -> None:
        status, networks = self._status, self._networks
        if networks:
            status.backend, status.precisions = networks.backend, dict(networks.precisions)
            if networks.fallback_reason != status.fallback_reason:
                self._report("fallback", f"The networks run on the CPU: {networks.fallback_reason}")
                status.fallback_reason = networks.fallback_reason
        self._run.save(ended=ended)
