"""One stream of blocks to passes, whatever gives the position."""

from railedge.edge.passes.fixed import FixedCutter
from railedge.edge.passes.moving import MovingCutter
from railedge.edge.passes.rail_pass import Pass
from railedge.edge.position.locator import Leg, Located
from railedge.edge.position.samples import Samples
from railedge.edge.position.survey import Survey
from railedge.firmware_bridge.blocks import SampleBlock, Stream


class PassCutter:
    """The same samples give the same passes, however they were split into blocks."""

    def __init__(self, survey: Survey, stream: Stream) -> None:
        self.stream = stream
        self.locator = survey.locator()
        self._next_index: int | None = None
        self._config = survey.config
        self._leg: Leg | None = None
        self._cutter: FixedCutter | MovingCutter | None = None
        self._numbered_lost = self._inferred_lost = 0

    @property
    def samples_lost(self) -> int:
        inferred = self._inferred_lost + (self._cutter.inferred_lost if self._cutter else 0)
        return self._numbered_lost + (0 if self.stream.counted else inferred)

    def push(self, block: SampleBlock, arrived_ns: int) -> list[Pass]:
        if self._next_index is not None:
            self._numbered_lost += block.first_index - self._next_index
        self._next_index = block.end_index
        return self._cut(self.locator.push(Samples.of(block, arrived_ns)))

    def finish(self) -> list[Pass]:
        return self._cut(self.locator.finish()) + self._end_leg()

    def _cut(self, located: Located) -> list[Pass]:
        passes = []
        for leg, samples in located:
            if self._cutter is None or leg is not self._leg:
                passes += self._end_leg()
                is_fixed = self._config.position.source == "fixed"
                self._leg = leg
                self._cutter = FixedCutter(self._config) if is_fixed else MovingCutter(self._config, leg)
            passes += self._cutter.push(samples)
        return passes

    def _end_leg(self) -> list[Pass]:
        cutter, self._cutter = self._cutter, None
        if cutter is None:
            return []
        passes = cutter.finish()
        self._inferred_lost += cutter.inferred_lost
        return passes
