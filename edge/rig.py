"""The shape of a pass. Fits and networks serve only the shape that they were made on."""

from functools import cached_property

from railedge.edge.stored import Record

ANY_CAR = ""


class PassLayout(Record):
    rate_hz: float
    points: int
    spacing_mm: float | None  # None at a fixed site, whose passes stay in time
    axes: tuple[str, ...]
    mounts: tuple[str, ...]

    @cached_property
    def vertical(self) -> list[int]:
        return [channel for channel, axis in enumerate(self.axes) if axis == "vertical"]

    @property
    def length_m(self) -> float:
        return self.points * (self.spacing_mm or 0.0) / 1000

    def __str__(self) -> str:
        extent = f"{self.spacing_mm:g} mm apart" if self.spacing_mm else "at a fixed site"
        channels = ", ".join(map(" ".join, zip(self.axes, self.mounts, strict=False)) if self.mounts else self.axes)
        rate = f", sampled at {self.rate_hz:g} Hz," if self.rate_hz else ""
        return f"{self.points} points {extent}{rate} from [{channels}] on each rail"


class Rig(Record):
    """What measured a set of passes."""

    car: str
    layout: PassLayout

    @cached_property
    def portable(self) -> "Rig":
        """What is left of it in a roughness, which any calibrated car measures alike."""
        layout = PassLayout.model_validate(self.layout.model_dump() | {"rate_hz": 0, "mounts": ()})
        return Rig(car=ANY_CAR, layout=layout)
