"""The shape of a pass. Fits and networks serve only the shape that they were made on."""

from railedge.edge.stored import Record


class PassLayout(Record):
    rate_hz: float
    points: int
    spacing_mm: float | None  # None at a fixed site, whose passes stay in time
    axes: tuple[str, ...]
    mounts: tuple[str, ...]

    @property
    def vertical(self) -> list[int]:
        return [channel for channel, axis in enumerate(self.axes) if axis == "vertical"]

    def __str__(self) -> str:
        extent = f"{self.spacing_mm:g} mm apart" if self.spacing_mm else "at a fixed site"
        channels = ", ".join(f"{axis} {mount}" for axis, mount in zip(self.axes, self.mounts, strict=True))
        return f"{self.points} points {extent}, sampled at {self.rate_hz:g} Hz, from [{channels}] on each rail"
