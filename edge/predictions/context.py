"""What a history is derived under. A change in any of it rebuilds the history."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from railedge.edge.config import Limits
from railedge.edge.measurements.chi_fit import ChiFit
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.predictions.levels import limit_levels
from railedge.edge.predictions.manifest import Manifest
from railedge.edge.stored import Record
from railedge.firmware_bridge.blocks import Array

# Raise it with any change that gives other rows from the same facts. Every log then derives its rows again.
ALGORITHMS_VERSION = 1

RunNetwork = Callable[[str, Array], Array]


class Rules(Record):
    """The part that comes from the config and the calibration."""

    calibration_id: str | None
    baseline: ChiFit | None
    responses: tuple[Response, ...]
    limits: Limits
    step_s: float


@dataclass(frozen=True)
class DerivationContext:
    rules: Rules
    bundle: Manifest | None = None
    networks: RunNetwork | None = None
    car: str = ""  # tells the cars of a joint history apart

    @cached_property
    def id(self) -> str:
        return f"{self.car}/{self.rules.id}/{self.bundle.id if self.bundle else ''}/{ALGORITHMS_VERSION}"

    @cached_property
    def limits_db(self) -> dict[str, float]:
        return limit_levels(self.rules.limits)

    @property
    def fit(self) -> ChiFit | None:
        return self.rules.baseline or (self.bundle.chi if self.bundle else None)

    @property
    def step_s(self) -> float:
        """The trend network knows only the step that it was trained on."""
        return self.bundle.trend.model.step_s if self.bundle and self.bundle.trend else self.rules.step_s

    @cached_property
    def has_other_limits(self) -> bool:
        """A life ends at a limit, so a share that was learned under other limits is of another life."""
        trained = self.bundle.life.model.limits if self.bundle and self.bundle.life else None
        return bool(trained and self.limits_db and limit_levels(trained) != self.limits_db)

    def run(self, network: str, example: Array) -> Array:
        assert self.networks
        return self.networks(network, example)
