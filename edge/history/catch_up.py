"""Working through the log's queue. Any command may do it, several at once, and a kill loses only the latest slice."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from railedge.edge.history.job import Job
from railedge.edge.history.plans import Planner
from railedge.edge.history.recalibration import Reassessment
from railedge.edge.history.replay import Replay
from railedge.edge.history.review import Review
from railedge.edge.log.database import AccessError, Database, is_writable
from railedge.edge.log.formats import LOG, existing_log
from railedge.edge.log.ownership import as_worker, has_worker
from railedge.edge.log.passes import read_segment
from railedge.edge.log.rules import has_other_algorithms, make_everything_stale, rules_by_line
from railedge.edge.log.selection import EVERYTHING, Selection
from railedge.edge.log.stale import Stale, Task, count_stale, first_stale, is_undisturbed
from railedge.edge.log.waveforms import ExpendableWaveforms
from railedge.edge.predictions.context import RunNetwork
from railedge.firmware_bridge.common.messages import logger, progress

_SLICE_S = 0.1
_TASK_NAMES = {
    Task.ROUGHNESS: "Applying the response",
    Task.REVIEW: "Checking for faults of the car",
    Task.HISTORY: "Updating the histories",
}


class Worker:
    def __init__(self, db: Database, waveforms: ExpendableWaveforms, networks: Mapping[str, RunNetwork]) -> None:
        self.planner = Planner(db, networks)
        self.passes_with_earlier_response = 0
        self._db = db
        self._waveforms = waveforms
        self._job: Job[Any] | None = None

    def queue_new_algorithms(self) -> None:
        if has_other_algorithms(self._db):
            make_everything_stale(self._db)

    def do_slice(self, choose: Callable[[Database], Stale | None], for_s: float) -> Stale | None:
        """Returns the entry that it worked on, or None if `choose` found none."""
        job, self._job = self._job, None  # after a failure, its state would be ahead of the log
        with self._db.snapshot():
            if (stale := choose(self._db)) is None:
                self._job = job
                return None
            if not (job and job.stale[:2] == stale[:2] and is_undisturbed(self._db, job.stale, job.end_s)):
                job = self._begin(stale)
            job.work(for_s)
        with self._db.transaction(flush=False):  # after a power cut, the entry is still there
            if not is_undisturbed(self._db, job.stale, job.end_s):
                return stale
            job.store()
        if not job.is_finished:
            self._job = job
        elif isinstance(job, Reassessment):
            self.passes_with_earlier_response += job.passes_left_alone
        return stale

    def finish(self, for_s: float = math.inf) -> None:
        """What it has no time for stays in the queue."""
        self.queue_new_algorithms()
        stop_s = time.monotonic() + for_s
        with as_worker(self._db.path):
            while time.monotonic() < stop_s and (stale := first_stale(self._db)):
                self._finish_task(stale.task, stop_s)

    def _finish_task(self, task: Task, stop_s: float) -> None:
        def of_this_task(db: Database) -> Stale | None:
            stale = first_stale(db)
            return stale if stale and stale.task is task else None

        subjects = count_stale(self._db, task)
        finished = 0
        with progress(_TASK_NAMES[task]) as show:
            while time.monotonic() < stop_s and self.do_slice(of_this_task, _SLICE_S):
                if self._job is None:
                    finished += 1
                show(min(1.0, (finished + (self._job.share_done if self._job else 0)) / max(subjects, 1)))

    def _begin(self, stale: Stale) -> Job[Any]:
        if stale.task is Task.REVIEW:
            return Review(self._db, stale)
        segment = read_segment(self._db, stale.subject)
        if stale.task is Task.ROUGHNESS:
            return Reassessment(self._db, stale, rules_by_line(self._db)[segment.line], self._waveforms)
        return Replay(self._db, stale, self.planner, segment)


def catch_up(db: Database) -> None:
    with closing(ExpendableWaveforms(db.path)) as waveforms:
        worker = Worker(db, waveforms, {})
        worker.finish()
    if count := worker.passes_with_earlier_response:
        logger.warning(
            f"{count:,} passes keep their earlier response, which describes another car. If the car changed before "
            "them, or that response was wrong, say from when with `railedge recompute --since`."
        )


@contextmanager
def read_log(path: Path, selection: Selection = EVERYTHING) -> Iterator[Database]:
    """One view of the log. Work that an earlier command left is finished first, unless someone else is at it."""
    with closing(LOG.open_to_read(existing_log(path))) as db:
        may_write = db.is_copy or (is_writable(path) and not has_worker(path))
        if may_write and (first_stale(db) or has_other_algorithms(db)):
            try:
                catch_up(db)
            except AccessError as error:
                logger.warning(f"{path} cannot be written: {error}.")
        with db.snapshot():
            selection.require_line_in(db)
            if count := count_stale(db, Task.ROUGHNESS, Task.HISTORY):
                logger.warning(f"{count:,} segments of {path} are not up to date yet, and show their earlier values.")
            elif has_other_algorithms(db):
                logger.warning(f"The rows of {path} were made by another release, and are shown as they are.")
            yield db
