"""Starting the pipeline on either source. Everything is checked before the log is touched."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from railedge.edge.log.runs import RunStatus
from railedge.edge.position.locator import Location
from railedge.edge.service.daemon import serve
from railedge.edge.service.files import FileAnalysis
from railedge.edge.service.installation import Installation
from railedge.edge.service.live_feed import open_feed
from railedge.edge.service.pipeline import Pipeline
from railedge.edge.service.recorded_runs import RecordedRun, require_tacho
from railedge.firmware_bridge.errors import RailedgeError
from railedge.firmware_bridge.options import tell

if TYPE_CHECKING:
    from railedge.edge.runtimes.networks import Backend, Networks


def run_daemon(
    installation: Installation, port: str, log_path: Path, start_m: float | None, backend: "Backend" = "auto"
) -> RunStatus:
    config = installation.site.config
    if config.position.source == "gnss" and not config.position.gnss_port:
        raise RailedgeError('position.source = "gnss" needs position.gnss_port to run live.')
    if start_m is not None:
        require_tacho(config)
    with (
        _networks(installation, backend) as networks,
        open_feed(port, config) as feed,
        Pipeline(installation, networks, log_path, port, is_live=True) as pipeline,
    ):
        tell(f"Reading {port}.")
        serve(feed, pipeline, config, None if start_m is None else Location(start_m))
    return pipeline.status


def analyze_runs(
    installation: Installation,
    runs: Sequence[RecordedRun],
    log_path: Path,
    start_s: float | None = None,
    backend: "Backend" = "auto",
) -> RunStatus:
    source = runs[0].recording.path.name + f" and {len(runs) - 1} more" * (len(runs) > 1)
    with (
        _networks(installation, backend) as networks,
        Pipeline(installation, networks, log_path, source, is_live=False) as pipeline,
    ):
        analysis = FileAnalysis(installation.site.config, pipeline, start_s)
        for run in runs:
            analysis.analyze(run)
    return pipeline.status


def _networks(installation: Installation, backend: "Backend") -> AbstractContextManager["Networks | None"]:
    bundle = installation.bundle
    if backend != "auto" and not (bundle and bundle.manifest.networks):
        raise RailedgeError(f"--backend {backend} has nothing to run. Give --models a bundle that has a network.")
    if bundle is None:
        return nullcontext()
    from railedge.edge.runtimes.networks import Networks  # ONNX Runtime is slow to import

    return closing(Networks(bundle, backend, installation.site.config.deadline_ms))
