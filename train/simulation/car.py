"""A simulated car: how its axle box responds to roughness.

The wheel, the contact spring and the rail on its elastic support are three receptances in series. The
wheel follows long waves, resonates on the track at 50–100 Hz (P2), and is isolated above that, except at
the wheelset's own modes.
"""

from dataclasses import dataclass

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.train.simulation.tread import Tread

# The life paper's four conditions, as speed in km/h and wheel load in kN. It gives no figures for them.
CONDITIONS = {1: (40.0, 30.0), 2: (40.0, 120.0), 3: (75.0, 30.0), 4: (75.0, 120.0)}
_RAIL_BENDING_NM2 = 6.4e6
_RAIL_KG_PER_M = 60.0


@dataclass(frozen=True)
class Mode:
    frequency_hz: float
    damping: float
    strength: float


@dataclass(frozen=True)
class Car:
    seed: int
    unsprung_kg: float
    contact_n_per_m: float
    support_n_per_m2: float
    loss_factor: float
    modes: tuple[Mode, ...]
    wheel_diameter_m: float
    wheel_roughness_db: float  # against the ISO 3095 curve
    load_kn: float = 50.0
    noise_ms2: float = 0.02
    treads: tuple[Tread, Tread] = (Tread(), Tread())  # left and right

    @classmethod
    def random(cls, seed: int) -> "Car":
        uniform = np.random.default_rng([seed, 1]).uniform
        return cls(
            seed=seed,
            unsprung_kg=uniform(600, 1000),
            contact_n_per_m=uniform(1.1e9, 1.4e9),
            support_n_per_m2=uniform(50e6, 200e6),
            loss_factor=uniform(0.2, 0.35),
            modes=tuple(
                Mode(uniform(low, high), uniform(0.03, 0.08), uniform(0.1, 0.4))
                for low, high in ((180, 350), (400, 750), (800, 1200))
            ),
            wheel_diameter_m=uniform(0.76, 1.0),
            wheel_roughness_db=uniform(-6, 0),
        )

    def response(self, frequency_hz: Array, axis: str = "vertical", mount: str = "axle_box") -> Array:
        """The sensor's displacement for each unit of roughness in the contact."""
        omega = 2 * np.pi * np.maximum(frequency_hz, 1e-3)
        support = self.support_n_per_m2 * (1 + 1j * self.loss_factor) - _RAIL_KG_PER_M * omega**2
        rail = 1 / (8 * _RAIL_BENDING_NM2 * (support / (4 * _RAIL_BENDING_NM2)) ** 0.75)
        wheel = -1 / (self.unsprung_kg * omega**2)
        contact = 1 / (self.contact_n_per_m * (self.load_kn / 50) ** (1 / 3))  # Hertz's law
        response = wheel / (wheel + rail + contact)
        detuning, coupling = {"vertical": (1.0, 1.0), "lateral": (0.6, 0.3), "longitudinal": (1.4, 0.4)}[axis]
        for mode in self.modes:
            ratio = frequency_hz / (mode.frequency_hz * detuning)
            response = response * (1 + mode.strength * ratio**2 / (1 - ratio**2 + 2j * mode.damping * ratio))
        for suspension_hz in {"axle_box": (), "bogie": (8.0,), "body": (8.0, 1.2)}[mount]:
            ratio = frequency_hz / suspension_hz
            response = response * (1 + 0.5j * ratio) / (1 - ratio**2 + 0.5j * ratio)
        return np.asarray(coupling * response)

    def contact_filter(self, wavenumber_per_m: Array) -> Array:
        """The contact patch averages waves that are not much longer than itself (after Thompson)."""
        half_length_m = 0.0057 * (self.load_kn / 50 * self.wheel_diameter_m / 0.92) ** (1 / 3)
        return np.asarray((1 + np.pi / 4 * (2 * np.pi * wavenumber_per_m * half_length_m) ** 3) ** -0.5)
