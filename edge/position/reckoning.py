"""Dead reckoning: a Kalman filter over the chainage, and the chainage gained for each odometer metre."""

import math
from dataclasses import dataclass

_SLIP_M2_PER_M = 0.002  # 1.4 m in a kilometre
_WEAR_PER_M = 0.0002**2 / 1000


@dataclass
class Reckoning:
    odometer_m: float
    chainage_m: float
    gain: float  # near +1 or −1, as the car faces
    chainage_variance: float
    gain_variance: float
    covariance: float = 0.0

    @property
    def facing(self) -> int:
        return 1 if self.gain > 0 else -1

    @property
    def error_m(self) -> float:
        return math.sqrt(max(self.chainage_variance, 0.0))

    def advance(self, odometer_m: float) -> None:
        moved_m, self.odometer_m = odometer_m - self.odometer_m, odometer_m
        self.chainage_m += self.gain * moved_m
        self.chainage_variance += 2 * moved_m * self.covariance + moved_m**2 * self.gain_variance
        self.chainage_variance += _SLIP_M2_PER_M * abs(moved_m)
        self.covariance += moved_m * self.gain_variance
        self.gain_variance += _WEAR_PER_M * abs(moved_m)

    def agrees(self, chainage_m: float, error_m: float) -> bool:
        return abs(chainage_m - self.chainage_m) <= 4 * math.hypot(self.error_m, error_m)

    def correct(self, chainage_m: float, error_m: float) -> None:
        surprise_m, total = chainage_m - self.chainage_m, self.chainage_variance + error_m**2
        self.chainage_m += self.chainage_variance / total * surprise_m
        self.gain += self.covariance / total * surprise_m
        self.gain_variance -= self.covariance**2 / total
        self.covariance *= error_m**2 / total
        self.chainage_variance *= error_m**2 / total
