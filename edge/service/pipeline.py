"""Blocks of samples to logged results. `run` and `analyze` differ only in where the blocks come from."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from railedge.edge.log.database import open_log, transaction
from railedge.edge.log.derived import Deriver
from railedge.edge.log.facts import Acquisition, FactStore
from railedge.edge.log.runs import RunLog, RunStatus, Timing
from railedge.edge.log.waveforms import WaveformStore
from railedge.edge.measurements.measure import measure
from railedge.edge.passes.cutter import PassCutter
from railedge.edge.passes.rail_pass import Pass
from railedge.edge.predictions.facts import PassFacts
from railedge.edge.predictions.history import Basis
from railedge.edge.service.installation import Installation
from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.options import tell

if TYPE_CHECKING:
    from railedge.edge.runtimes.networks import Networks

_SAVE_EVERY_S = 0.25
_CLOCK_SLACK_S = 60.0


@dataclass(frozen=True)
class Origin:
    """What a source knows of a stream that is about to begin."""

    key: str
    start_s: float
    is_guess: bool = False
    follows_clock: bool = False  # live and undated: a sender that paused must not leave time behind


class _Stopwatch:
    def __init__(self) -> None:
        self.now_ns = time.monotonic_ns()

    def lap_ms(self) -> float:
        before_ns, self.now_ns = self.now_ns, time.monotonic_ns()
        return (self.now_ns - before_ns) / 1e6


class Pipeline:
    def __init__(
        self, installation: Installation, networks: "Networks | None", log_path: Path, source: str, *, is_live: bool
    ) -> None:
        self._config, self._rig, self._networks = installation.config, installation.rig, networks
        self._manifest = networks.bundle.manifest if networks else None
        self._db = open_log(log_path, create=True)
        self._facts = FactStore(self._db)
        budget_bytes = self._config.storage.waveforms_mb * 1e6
        self._waveforms = WaveformStore(log_path, budget_bytes) if budget_bytes else None
        self._cutter: PassCutter | None = None
        self._lost_before = 0
        self._saved_s = 0.0
        self.status = RunStatus(source=source, deadline_ms=self._config.latency.deadline_ms)
        with transaction(self._db):
            self._facts.keep_record(self._rig)
            basis = None
            if networks and self._manifest:
                self._facts.keep_record(
                    self._manifest, networks.bundle.graph("trend") if self._manifest.trend else None
                )
                basis = Basis(installation.rules, self._manifest, partial(networks.run, "trend"))
            self._deriver = Deriver(self._facts, installation.rules, basis)
            self._run = RunLog(self._db, self.status, is_live=is_live)
            for notice in installation.notices():
                self.report("notice", notice)
            self._save()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            if error is None:
                self.end_stream()
            self._save(ended=True)
        finally:
            for resource in (self._networks, self._waveforms, self._db):
                if resource is not None:
                    resource.close()

    def push(
        self,
        blocks: Iterable[SampleBlock],
        origin_of: Callable[[SampleBlock], Origin],
        arrived_ns: int,
        decode_ms: float,
    ) -> None:
        for block in blocks:
            if self._cutter is None or block.stream is not self._cutter.stream:
                self.end_stream()
                self._cutter = self._begin_stream(block, origin_of(block))
            watch = _Stopwatch()
            passes = self._cutter.push(block, arrived_ns)
            self.status.samples_received += len(block)
            self.status.samples_lost = self._lost_before + self._cutter.samples_lost
            self._process(passes, Timing(decode_ms=decode_ms, cut_ms=watch.lap_ms()))

    def end_stream(self) -> None:
        if self._cutter is not None:
            cutter, self._cutter = self._cutter, None
            # A pass that only the feed's end could close is timed from that end.
            ended_ns = time.monotonic_ns()
            passes = [replace(last, arrived_ns=ended_ns) for last in cutter.finish()]
            self.status.samples_lost = self._lost_before = self._lost_before + cutter.samples_lost
            self._process(passes, Timing())

    def report(self, kind: str, message: str) -> None:
        self._run.add_event(kind, message)
        tell(message)

    def heartbeat(self) -> None:
        if time.monotonic() - self._saved_s >= _SAVE_EVERY_S:
            self._save()

    def _begin_stream(self, block: SampleBlock, origin: Origin) -> PassCutter:
        acquisition_id, start_s = self._facts.acquisition(
            self._rig.car, origin.key, origin.start_s, is_guess=origin.is_guess
        )
        self._acquisition = Acquisition(acquisition_id, start_s, block.stream.simulated or self._config.track.simulated)
        self._follows_clock = origin.follows_clock
        return PassCutter(self._config, block.stream)

    def _process(self, passes: list[Pass], shared: Timing) -> None:
        if not passes:
            return
        waveforms = []
        with transaction(self._db):
            for rail_pass in passes:
                pass_id, segment_id, time_s = self._log_pass(rail_pass, replace(shared))
                if rail_pass.waveform is not None:
                    waveforms.append((pass_id, segment_id, time_s, rail_pass.waveform))
            self._save()
        if self._waveforms:
            self._waveforms.put(waveforms)

    def _log_pass(self, rail_pass: Pass, timing: Timing) -> tuple[int, int, float]:
        watch, waveform, speed_mps = _Stopwatch(), rail_pass.waveform, rail_pass.ground_speed_mps
        measurement = None if waveform is None else measure(waveform, self._rig.layout, speed_mps)
        timing.measure_ms = watch.lap_ms()
        bundle_id, network_life = self._manifest.id if self._manifest else None, self._network_life(rail_pass)
        timing.life_ms = watch.lap_ms()

        known = self._facts.find_pass(self._acquisition, rail_pass)
        if known and bundle_id is None and known["rig_id"] == self._rig.id:  # analysed before, with models
            bundle_id, network_life = known["bundle_id"], known["network_life"]
        time_s = self._time_s(rail_pass)
        facts = PassFacts(
            time_s, self._rig, rail_pass.side, speed_mps, rail_pass.faults, measurement, bundle_id, network_life
        )
        segment_id = self._facts.segment_id(rail_pass.segment)
        pass_id = self._facts.put_pass(known["id"] if known else None, self._acquisition, segment_id, rail_pass, facts)
        if known:
            for touched in {known["segment_id"], segment_id}:
                self._deriver.rebuild(touched)
        else:
            self._deriver.add(segment_id, pass_id, facts)
        timing.history_ms = watch.lap_ms()

        timing.latency_ms = (watch.now_ns - rail_pass.arrived_ns) / 1e6
        working_ms = timing.decode_ms + timing.cut_ms + timing.measure_ms + timing.life_ms + timing.history_ms
        timing.wait_ms = timing.latency_ms - working_ms
        if self._run.add_timing(pass_id, timing):
            where = f"{rail_pass.segment.start_m:g} m, {rail_pass.segment.rail} rail"
            late = f"took {timing.latency_ms:.1f} ms, over the deadline of {self.status.deadline_ms:g} ms"
            self._run.add_event("deadline_miss", f"The pass at {where}, {late}.")
        return pass_id, segment_id, time_s

    def _network_life(self, rail_pass: Pass) -> float | None:
        networks, manifest = self._networks, self._manifest
        if not (networks and manifest and manifest.life) or rail_pass.waveform is None:
            return None
        if not manifest.chi.covers(rail_pass.ground_speed_mps):
            return None
        life_left = float(networks.run("life", rail_pass.waveform)[0])
        return life_left if math.isfinite(life_left) else None

    def _time_s(self, rail_pass: Pass) -> float:
        time_s = self._acquisition.start_s + self._config.elapsed_s(rail_pass.first_index)
        if self._follows_clock and (behind_s := time.time() - time_s) > _CLOCK_SLACK_S and not rail_pass.faults:
            self._acquisition = replace(self._acquisition, start_s=self._acquisition.start_s + behind_s)
            return time_s + behind_s
        return time_s

    def _save(self, *, ended: bool = False) -> None:
        if self._networks:
            self.status.backend = self._networks.backend
            if self._networks.fallback_reason != self.status.fallback_reason:
                self.status.fallback_reason = self._networks.fallback_reason
                self.report("fallback", f"The networks run on the CPU: {self.status.fallback_reason}")
        self._run.save(ended=ended)
        self._saved_s = time.monotonic()
