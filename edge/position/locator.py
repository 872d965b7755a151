"""What every source of position has in common, and the simplest source: a column of chainage."""

from dataclasses import dataclass

from railedge.edge.config import Config
from railedge.edge.position.odometer import MAX_SPEED_MPS, StepInterpolator
from railedge.edge.position.samples import Samples
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.gnss import Fix


@dataclass(frozen=True)
class Location:
    """Where a person says that the car is."""

    at_m: float
    line: str | None = None
    facing: int | None = None

    def __post_init__(self) -> None:
        if not abs(self.at_m) < 1e8:
            raise RailedgeError(f"{self.at_m} is not a chainage in metres.")


@dataclass(frozen=True, eq=False)
class Leg:
    """A part of a journey over which the position has no break."""

    line: str
    facing: int  # +1 when the car's front points toward higher chainage


Located = list[tuple[Leg, Samples]]


class Locator:
    """Gives samples their chainage. Those whose position is unknown are not passed on."""

    def __init__(self, config: Config) -> None:
        self.notices: list[str] = []
        self.leg = Leg(config.track.line, config.position.facing_sign)
        self.latest_m: float | None = None  # the chainage of the latest sample, while it is trusted

    def resume(self, leg: Leg) -> None:
        """Keeps the line and the facing when the sender restarts."""
        self.leg = leg

    def push(self, samples: Samples) -> Located:
        return [(self.leg, samples)]

    def finish(self) -> Located:
        return []

    def add_fix(self, index: float, fix: Fix, *, is_by_clock: bool = False) -> None:
        """Fixes come in order, each with the number of the sample at which it was taken.

        `is_by_clock` says that the number also counts samples that the feed lost without a trace.
        """

    def locate(self, location: Location) -> None:
        """A source that knows its own chainage takes only the line and the facing."""
        self.resume(Leg(location.line or self.leg.line, location.facing or self.leg.facing))


class ColumnLocator(Locator):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._interpolator = StepInterpolator(config.sensor.rate_hz, MAX_SPEED_MPS)

    def push(self, samples: Samples) -> Located:
        return self._located([self._interpolator.push(samples)])

    def finish(self) -> Located:
        return self._located(self._interpolator.finish())

    def _located(self, parts: list[Samples]) -> Located:
        for part in parts:
            part.position_m[:] = part.odometer_m
            self.latest_m = float(part.position_m[-1]) if len(part) else self.latest_m
        return [(self.leg, part) for part in parts]
