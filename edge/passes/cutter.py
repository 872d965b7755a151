"""One stream of blocks to passes, whatever gives the position."""

from dataclasses import replace

import numpy as np

from railedge.edge import quality
from railedge.edge.config import Config
from railedge.edge.passes.fixed import FixedCutter
from railedge.edge.passes.moving import MovingCutter
from railedge.edge.passes.rail_pass import Pass
from railedge.edge.passes.samples import Samples
from railedge.firmware_bridge.blocks import SampleBlock, Stream


class PassCutter:
    """The same samples give the same passes, however they were split into blocks."""

    def __init__(self, config: Config, stream: Stream) -> None:
        self.stream = stream
        self._cutter = FixedCutter(config) if config.position.source == "fixed" else MovingCutter(config)
        self._next_index: int | None = None
        self._numbered_lost = 0

    @property
    def samples_lost(self) -> int:
        return self._numbered_lost + (0 if self.stream.counted else self._cutter.inferred_lost)

    def push(self, block: SampleBlock, arrived_ns: int) -> list[Pass]:
        if self._next_index is not None:
            self._numbered_lost += block.first_index - self._next_index
        self._next_index = block.end_index
        return [_check_channels(cut) for cut in self._cutter.push(Samples.of(block, arrived_ns))]

    def finish(self) -> list[Pass]:
        return [_check_channels(cut) for cut in self._cutter.finish()]


def _check_channels(rail_pass: Pass) -> Pass:
    if rail_pass.waveform is not None and (np.ptp(rail_pass.waveform, axis=1) == 0).any():
        return replace(rail_pass, faults=(quality.DEAD_CHANNEL,), waveform=None)
    return rail_pass
