"""Starting the pipeline on either source. Everything is checked before the log is touched."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from railedge.edge.log.runs import RunStatus
from railedge.edge.service.daemon import Daemon, stopping_on_signals
from railedge.edge.service.files import FileAnalysis, open_recordings
from railedge.edge.service.installation import Installation
from railedge.edge.service.pipeline import Pipeline
from railedge.firmware_bridge.link.port import PortReader
from railedge.firmware_bridge.options import tell

if TYPE_CHECKING:
    from railedge.edge.runtimes.networks import Backend, Networks


def run_daemon(installation: Installation, port: str, log_path: Path, backend: "Backend" = "auto") -> RunStatus:
    config, networks = installation.config, _networks(installation, backend)
    reader = PortReader(port, config.sensor.baud)
    with (
        stopping_on_signals(reader),
        reader,
        Pipeline(installation, networks, log_path, port, is_live=True) as pipeline,
    ):
        tell(f"Reading {port}.")
        Daemon(config, pipeline).serve(reader)
    return pipeline.status


def analyze_files(
    installation: Installation,
    paths: Sequence[Path],
    log_path: Path,
    start_s: float | None,
    backend: "Backend" = "auto",
) -> RunStatus:
    recordings = open_recordings(paths, installation.config)
    source = paths[0].name + f" and {len(paths) - 1} more" * (len(paths) > 1)
    with Pipeline(installation, _networks(installation, backend), log_path, source, is_live=False) as pipeline:
        analysis = FileAnalysis(installation.config, pipeline, start_s)
        for recording in recordings:
            analysis.analyze(recording)
    return pipeline.status


def _networks(installation: Installation, backend: "Backend") -> "Networks | None":
    if installation.bundle is None:
        return None
    from railedge.edge.runtimes.networks import Networks  # ONNX Runtime is slow to import

    return Networks(installation.bundle, backend)
