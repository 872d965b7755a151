"""Patches of simulated damage, and how they grow."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.settings import RAILS, Rail

DamageKind = Literal["corrugation", "spalling", "head_checks"]
Growth = Literal["s_curve", "fast_flat_fast"]

WAVELENGTHS_MM = {"corrugation": (40, 260), "spalling": (30, 80), "head_checks": (14, 25)}
_EDGE_M = 1.0


@dataclass(frozen=True)
class Patch:
    rail: Rail
    start_m: float
    end_m: float
    wavelength_mm: float
    initial_um: float  # RMS on day 0
    doubling_days: float
    largest_um: float = 200.0
    residual_um: float = 2.0  # RMS that grinding leaves
    kind: DamageKind = "corrugation"
    growth: Growth = "s_curve"

    def rms_um(self, day: float, ground_on_day: float | None = None) -> float:
        start_um, age = (self.initial_um, day) if ground_on_day is None else (self.residual_um, day - ground_on_day)
        doublings = age / self.doubling_days
        if self.growth == "fast_flat_fast":  # the corrugation paper's shape, with a pause in mid-life
            doublings += 0.85 * math.sin(doublings * math.pi / 2) * 2 / math.pi
        return self.largest_um / (1 + (self.largest_um / start_um - 1) * math.pow(2, -doublings))

    def shape(self, spacing_m: float, rng: np.random.Generator) -> Array:
        """The patch's profile at an RMS of 1."""
        points = round((self.end_m - self.start_m) / spacing_m)
        along_m, wavelength_m = np.arange(points) * spacing_m, self.wavelength_mm / 1000
        if self.kind == "spalling":
            profile = np.zeros(points)
            for centre_m in rng.uniform(0, along_m[-1], max(2, round(along_m[-1] / 3))):
                profile -= rng.uniform(0.5, 1) * np.exp(-np.square((along_m - centre_m) / (wavelength_m / 2)))
        else:
            width = 0.04 if self.kind == "corrugation" else 0.3
            octaves = np.log2(np.maximum(np.fft.rfftfreq(points, spacing_m) * wavelength_m, 1e-9))
            phases = np.exp(2j * np.pi * rng.random(len(octaves)))
            profile = np.fft.irfft(np.exp(-0.5 * np.square(octaves / width)) * phases, points)
        profile *= np.clip(np.minimum(along_m, along_m[::-1]) / _EDGE_M, 0, 1)
        return np.asarray((profile / np.sqrt(np.mean(profile**2))).astype(np.float32))


def scatter_patches(
    length_m: float, seed: int, kind: DamageKind = "corrugation", growth: Growth = "s_curve", healthy_m: float = 0.0
) -> list[Patch]:
    """Damage on about half of each rail, beyond a healthy start."""
    rng, patches = np.random.default_rng([seed, 2]), []
    shortest_mm, longest_mm = WAVELENGTHS_MM[kind]
    for rail in RAILS:
        start_m = healthy_m + rng.uniform(0, 50)
        while (end_m := min(start_m + rng.uniform(40, 120), length_m)) > start_m + 10:
            wavelength_mm = math.exp(rng.uniform(math.log(shortest_mm), math.log(longest_mm)))
            initial_um, doubling_days = rng.uniform(2, 12), rng.uniform(45, 150)
            patches.append(
                Patch(rail, start_m, end_m, wavelength_mm, initial_um, doubling_days, kind=kind, growth=growth)
            )
            start_m = end_m + rng.uniform(40, 120)
    return patches
