"""What is wrong with a simulated wheel's tread."""

from dataclasses import dataclass

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.train.simulation import WheelFault


@dataclass(frozen=True)
class Tread:
    wear_db: float = 0.0  # on top of the car's own wheel roughness
    polygon_order: int = 12
    polygon_um: float = 0.0  # amplitude
    flat_mm: float = 0.0  # its length. Its edges have worn round
    flat_um: float = 200.0

    def defects_um(self, points: int, circumference_m: float) -> Array:
        turn = np.arange(points) / points
        profile = self.polygon_um * np.sin(2 * np.pi * self.polygon_order * turn)
        if self.flat_mm:
            along = np.clip((turn - 0.5) * circumference_m * 1000 / self.flat_mm, -0.5, 0.5)
            profile -= self.flat_um * np.square(np.cos(np.pi * along))
        return np.asarray(profile)


FAULTS: dict[WheelFault, Tread] = {
    "none": Tread(),
    "polygon": Tread(polygon_um=100),
    "flat": Tread(flat_mm=50),
    "worn": Tread(wear_db=12),
}
