"""Starting an analysis. Everything is checked before the log is touched."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from railedge.edge.log.damage import refuse_damaged
from railedge.edge.log.database import DatabaseError
from railedge.edge.log.runs import RunStatus
from railedge.edge.pipeline.capture_dates import restated
from railedge.edge.pipeline.files import FileAnalysis
from railedge.edge.pipeline.installation import Installation
from railedge.edge.pipeline.log_writer import LogWriter
from railedge.edge.pipeline.recorded_runs import RecordedRun
from railedge.firmware_bridge.common.messages import RailedgeError, progress

if TYPE_CHECKING:
    from railedge.edge.runtimes.networks import Backend, Networks

_CATCH_UP_AFTER_A_FAULT_S = 5.0


def analyze_runs(
    installation: Installation,
    runs: Sequence[RecordedRun],
    log_path: Path,
    start_s: float | None = None,
    backend: "Backend" = "auto",
) -> RunStatus:
    source = runs[0].recording.path.name + (f" and {len(runs) - 1} more" if len(runs) > 1 else "")
    status = RunStatus(source=source, deadline_ms=installation.site.config.deadline_ms)
    recordings = [run.recording for run in runs]
    dates = {} if start_s is None else restated(recordings, installation.site.config, start_s)
    refuse_damaged(log_path)
    with (
        open_networks(installation, backend) as networks,
        closing(LogWriter(installation, networks, log_path, status)) as log,
    ):
        analysis = FileAnalysis(installation, networks, log, status, start_s, dates)
        try:
            with progress("Analysing") as show:
                for done, run in enumerate(runs):
                    analysis.analyze(run, partial(show, done / len(runs)))
        except BaseException:
            with suppress(DatabaseError):  # what was read before the fault keeps its results
                log.finish(_CATCH_UP_AFTER_A_FAULT_S)
            raise
        log.finish()
    return status


def open_networks(installation: Installation, backend: "Backend") -> AbstractContextManager["Networks | None"]:
    bundle = installation.bundle
    if backend != "auto" and not (bundle and bundle.manifest.networks):
        raise RailedgeError(f"--backend {backend} has nothing to run. Give --models a bundle that has a network.")
    if bundle is None:
        return nullcontext()
    from railedge.edge.runtimes.networks import Networks  # ONNX Runtime is slow to import

    return closing(Networks(bundle, backend, installation.site.config.deadline_ms))
