"""The chain on each backend and precision that this board has, and the speed that each allows."""

import math
from collections.abc import Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from railedge.edge.bench.chain import WARM_UP_VISITS, ChainTimes, time_chain
from railedge.edge.bench.made_up_line import MadeUpLine
from railedge.edge.bench.stand_ins import bench_config, commission
from railedge.edge.config import Band, Config
from railedge.edge.log.runs import spread_of
from railedge.edge.measurements.spectrum import BANDS_MM, top_speed_kmh
from railedge.edge.predictions.manifest import PRECISIONS
from railedge.edge.runtimes.bundle import Bundle
from railedge.edge.runtimes.runner import RuntimeFailure
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.tables import table

if TYPE_CHECKING:
    from railedge.edge.runtimes.networks import Networks

_USUAL_KMH = 80.0
_MOST_OF_A_CORE = 0.5  # the rest is for the port's reader, the slowest passes and other programs
_SHORT_PITCH: Band = "30-100"


def run_trials(
    config: Config, bundle: Bundle | None, passes: int, speed_kmh: float | None, folder: Path
) -> dict[str, Any]:
    """Its scratch files go in `folder`, so that the log's own disk is timed."""
    if not folder.is_dir():
        raise RailedgeError(f"the log's folder {folder} does not exist. Check --log.")
    if bundle:
        bundle.require_sensors(config)
    band = min({*config.limits.rms_um, *config.limits.depth_um} or {_SHORT_PITCH}, key=lambda band: BANDS_MM[band])
    by_rate_kmh = top_speed_kmh(config.sensor.rate_hz, BANDS_MM[band][0])
    shortest_mm = (bundle and bundle.manifest.chi.shortest_mm) or BANDS_MM["300-1000"][0]
    usual_kmh = top_speed_kmh(config.sensor.rate_hz, shortest_mm)
    speed_kmh = speed_kmh or min(_USUAL_KMH, 0.95 * usual_kmh)
    line = MadeUpLine(bench_config(config), speed_kmh / 3.6, 0)
    line = MadeUpLine(line.config, line.speed_mps, WARM_UP_VISITS + math.ceil(passes / line.passes_a_visit))
    installation = commission(line, bundle)
    trials = []
    skipped: list[str] = []
    for networks in _variants(installation.bundle, skipped):
        precisions = dict(networks.precisions) if networks else {}
        with (
            closing(networks) if networks else nullcontext(),
            TemporaryDirectory(dir=folder, prefix=".bench-") as scratch,
        ):
            name = {"backend": networks.backend if networks else "none", "precisions": precisions}
            logger.info(f"Timing {_title(name)}.")
            times = time_chain(line, installation, networks, Path(scratch) / "bench.db")
            alone = {f"{each} network": networks.latencies_ms(each, passes) for each in precisions} if networks else {}
        trials.append(name | _verdict(times, alone, config, None if line.is_fixed else by_rate_kmh))
    found: dict[str, Any] = {"deadline_ms": config.deadline_ms}
    if not line.is_fixed:
        found |= {"speed_kmh": round(speed_kmh, 1), "band_mm": band, "band_top_speed_kmh": math.floor(by_rate_kmh)}
    return found | {"trials": trials, "skipped": skipped}


def _variants(bundle: Bundle | None, skipped: list[str]) -> Iterator["Networks | None"]:
    if bundle is None or not bundle.manifest.networks:
        skipped.append("the networks: give --models a bundle that has them.")
        yield None
        return
    from railedge.edge.runtimes.networks import Networks

    offered = {precision for name in bundle.manifest.networks for precision in bundle.precisions(name)}
    for backend in ("onnxruntime", "tensorrt"):
        for precision in [each for each in PRECISIONS if each in offered]:
            try:
                yield Networks(bundle, backend, precision=precision)
            except RuntimeFailure as failure:
                if not any(str(failure) in each for each in skipped):
                    skipped.append(f"{backend}: {failure}")


def _verdict(times: ChainTimes, alone_ms: dict[str, Any], config: Config, by_rate_kmh: float | None) -> dict[str, Any]:
    stages = {name: spread_of(each) for name, each in (times.stages_ms | alone_ms).items()}
    latency = stages.pop("latency")
    p99_ms = float(np.percentile(times.stages_ms["latency"], 99))
    passes_a_s = max(0.0, _MOST_OF_A_CORE - times.reading_share) / times.busy_ms_a_pass * 1000
    by_board_kmh = 3.6 * passes_a_s / len(config.sides) * config.track.segment_m
    return {
        "passes": len(times.stages_ms["latency"]),
        "shares_with": times.shares_with,
        "latency_ms": latency,
        "stages_ms": stages,
        "headroom": round(config.deadline_ms / p99_ms, 2),
        "deadline_misses": int((times.stages_ms["latency"] > config.deadline_ms).sum()),
        "reading_share": round(times.reading_share, 4),
        "passes_a_s": round(passes_a_s, 1),
        "board_top_speed_kmh": None if by_rate_kmh is None else math.floor(by_board_kmh),
        "top_speed_kmh": None if by_rate_kmh is None else math.floor(min(by_board_kmh, by_rate_kmh)),
    }


def describe(found: dict[str, Any]) -> str:
    parts = []
    for trial in found["trials"]:
        spreads = trial["stages_ms"] | {"WHOLE CHAIN": trial["latency_ms"]}
        rows = [[name, *(f"{ms:.2f}" for ms in spread.values())] for name, spread in spreads.items()]
        title = f"{_title(trial)}: {trial['passes']} passes of a made-up feed"
        parts.append(table(title, ["ms", "p50", "p99", "max"], rows))
        verdict = f"{trial['headroom']:.1f} times the p99, and {trial['deadline_misses']} passes missed it"
        parts.append(f"\nThe deadline of {found['deadline_ms']:g} ms is {verdict}.")
        parts.append(f"Reading the feed takes {trial['reading_share']:.1%} of a core.")
        if trial["top_speed_kmh"] is None:
            parts.append(f"On half a core, this board keeps up with {trial['passes_a_s']:,.0f} passes a second.")
        else:
            parts.append(
                f"Top speed: {trial['top_speed_kmh']:,} km/h. The sample rate resolves {found['band_mm']} mm up to "
                f"{found['band_top_speed_kmh']:,} km/h, and half a core keeps up to {trial['board_top_speed_kmh']:,}."
            )
    return "\n".join(parts + [f"\nNot timed: {each}" for each in found["skipped"]])


def _title(trial: dict[str, Any]) -> str:
    precisions = ", ".join(f"{name} in {precision.upper()}" for name, precision in trial["precisions"].items())
    return f"{trial['backend']}, {precisions}" if precisions else "the chain with no networks"
