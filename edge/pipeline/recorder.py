"""One pass to its place in the log: measured, judged by the networks, and added to its history."""

import math
import sqlite3
import time
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from railedge.edge import quality
from railedge.edge.log.acquisitions import Acquisition
from railedge.edge.log.derived import Deriver
from railedge.edge.log.facts import FactStore
from railedge.edge.log.runs import Timing
from railedge.edge.log.waveforms import ExpendableWaveforms
from railedge.edge.measurements.pass_facts import PassFacts, assess
from railedge.edge.passes.rail_pass import Pass
from railedge.edge.pipeline.installation import Installation
from railedge.edge.predictions.context import DerivationContext
from railedge.firmware_bridge.blocks import Array

if TYPE_CHECKING:
    from railedge.edge.runtimes.networks import Networks

_SAME_CROSSING_S = 2.0
_SPOILT = {quality.GAP, quality.DOUBTFUL_POSITION, quality.OVERLOAD}


class Stopwatch:
    def __init__(self) -> None:
        self.now_ns = time.monotonic_ns()

    def lap_ms(self) -> float:
        before_ns, self.now_ns = self.now_ns, time.monotonic_ns()
        return (self.now_ns - before_ns) / 1e6


class Recorded(NamedTuple):
    pass_id: int
    segment_id: int
    is_kept: bool = False  # as it was, since a damaged capture would have spoilt it


class Recorder:
    def __init__(
        self,
        installation: Installation,
        networks: "Networks | None",
        db: sqlite3.Connection,
        waveforms: ExpendableWaveforms,
        *,
        is_live: bool,
    ) -> None:
        self._config, self._responses, self._networks = installation.site.config, installation.rules.responses, networks
        self.facts, self._is_live = FactStore(db), is_live
        self.facts.keep_record(self._config.rig)
        basis = None
        if networks:
            manifest = networks.bundle.manifest
            self.facts.keep_record(manifest)
            for name in manifest.networks:
                if name == "trend" or not manifest.reads_waveforms:
                    self.facts.keep_graph(manifest.id, name, networks.bundle.graph(name))
            basis = DerivationContext(installation.rules, manifest, networks.run)
        self.deriver = Deriver(self.facts, installation.rules, waveforms, basis)

    def record(
        self, rail_pass: Pass, time_s: float, acquisition: Acquisition, timing: Timing, *, is_excerpt: bool
    ) -> Recorded:
        """Fills in the rest of `timing`."""
        watch = Stopwatch()
        facts = assess(rail_pass, time_s, self._config, self._responses)
        timing.measure_ms = watch.lap_ms()
        if self._networks:
            life_left = self._network_life(self._networks, facts, rail_pass.waveform)
            facts = replace(facts, bundle_id=self._networks.bundle.manifest.id, network_life=life_left)
        timing.life_ms = watch.lap_ms()

        segment_id = self.facts.segment_id(rail_pass.segment)
        within = round(_SAME_CROSSING_S * self._config.sensor.rate_hz) if is_excerpt and rail_pass.direction else 0
        known = self.facts.find_pass(acquisition, rail_pass, segment_id, within)
        if known and is_excerpt and not known["faults"] and _SPOILT.intersection(rail_pass.faults):
            return Recorded(known["id"], known["segment_id"], is_kept=True)
        if known and not self._networks and known["rig_id"] == facts.rig.id:  # analysed before, with models
            facts = replace(facts, bundle_id=known["bundle_id"], network_life=known["network_life"])
        pass_id = self.facts.put_pass(known["id"] if known else None, acquisition, segment_id, rail_pass, facts)
        if known and known["segment_id"] != segment_id:
            self.deriver.rebuild(known["segment_id"])
        self.deriver.add(segment_id, pass_id, facts, is_live=self._is_live, is_new=not known)
        timing.history_ms = watch.lap_ms()

        timing.latency_ms = (watch.now_ns - rail_pass.arrived_ns) / 1e6
        working_ms = timing.decode_ms + timing.cut_ms + timing.measure_ms + timing.life_ms + timing.history_ms
        timing.wait_ms = timing.latency_ms - working_ms
        return Recorded(pass_id, segment_id)

    def _network_life(self, networks: "Networks", facts: PassFacts, waveform: Array | None) -> float | None:
        manifest = networks.bundle.manifest
        if not manifest.reads_waveforms or waveform is None or isinstance(facts.shape_for(manifest.chi), str):
            return None
        if manifest.chi.shortest_mm and (response := facts.response_among(self._responses)):
            waveform = facts.correction(response).channels(waveform)
        life_left = float(networks.run("life", waveform)[0])
        return life_left if math.isfinite(life_left) else None
