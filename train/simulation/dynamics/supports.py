"""What the rails lie on: a pad on a mass on a bed, under each rail at each sleeper."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from railedge.firmware_bridge.blocks import Array
from railedge.train.simulation import FormName

SLEEPER_SPACING_M = 0.6
_VARIES_OVER_SLEEPERS = 25
_OWN_SHARE = 0.3  # of the variation, by which each sleeper differs from its neighbours
_COLDEST_DAY = 10
_FLOATING_SLAB_HZ = 12.0


class Support(NamedTuple):
    pad_n_per_m: float
    pad_ns_per_m: float
    pad_creep: float  # the share of its stiffness that a pad gains when it is moved quickly
    sleeper_kg: float
    bed_n_per_m: float
    bed_ns_per_m: float
    slab_n_per_m: float  # joins each sleeper to the next


def support_of(form: FormName, seed: int) -> Support:
    """The seed chooses one railway's make of each form."""
    uniform = np.random.default_rng([seed, 8]).uniform
    ballast = Support(uniform(120e6, 350e6), 0, 0, uniform(110, 170), uniform(60e6, 140e6), uniform(6e4, 14e4), 0)
    slab = Support(uniform(50e6, 200e6), 0, 0, 2000, 3e9, 1e6, 0)
    slab_kg = uniform(700, 1400)
    floating_rad_s = 2 * np.pi * _FLOATING_SLAB_HZ * uniform(0.7, 1.4)
    floating = Support(
        slab.pad_n_per_m, 0, 0, slab_kg, slab_kg * floating_rad_s**2, 0.2 * slab_kg * floating_rad_s, uniform(2e7, 1e8)
    )
    resilient = slab._replace(pad_n_per_m=uniform(9e6, 18e6))
    support = {"ballast": ballast, "slab": slab, "resilient": resilient, "floating_slab": floating}[form]
    return support._replace(pad_ns_per_m=uniform(1.2, 2.4) * support.pad_n_per_m**0.5, pad_creep=uniform(0.0, 0.35))


class Section(NamedTuple):
    form: FormName
    from_m: float
    to_m: float


@dataclass(frozen=True)
class Supports:
    seed: int
    form: FormName = "ballast"
    sections: Sequence[Section] = ()  # of other forms
    variation: float = 0.0  # the stiffness varies along the line by up to about this share
    pads: float = 1.0  # how many times as stiff as usual
    winter_pads: float = 1.0  # and how many times as stiff again in mid-winter. In mid-summer they are as much softer
    first_day: int = 1  # of the year, on day 0

    def on_day(self, day: float) -> "Supports":
        coldness = np.cos(2 * np.pi * (self.first_day + day - _COLDEST_DAY) / 365.25)
        return replace(self, pads=self.pads * self.winter_pads**coldness, winter_pads=1.0)

    def table(self, sleepers: Array) -> Array:
        """Sleeper × the fields of `Support`. Sleeper n lies at n times the spacing."""
        table = np.tile(support_of(self.form, self.seed), (len(sleepers), 1))
        chainage_m = sleepers * SLEEPER_SPACING_M
        for section in self.sections:
            table[(chainage_m >= section.from_m) & (chainage_m < section.to_m)] = support_of(section.form, self.seed)
        pad, bed = self._unevenness(sleepers)
        columns = Support._fields.index
        table[:, columns("pad_n_per_m")] *= pad * self.pads
        table[:, columns("pad_ns_per_m")] *= np.sqrt(pad * self.pads)
        table[:, columns("bed_n_per_m")] *= bed
        return table

    def _unevenness(self, sleepers: Array) -> Array:
        """Of the pads and of the bed. A place keeps its values, whichever sleepers are asked for."""
        noise = np.random.default_rng([self.seed, 9]).normal(size=(2, 2, 1 << 16))
        slow = ndimage.gaussian_filter1d(noise[0], _VARIES_OVER_SLEEPERS, mode="wrap")
        shares = np.tanh(slow / slow.std() + _OWN_SHARE * noise[1])
        return np.asarray(1 + self.variation * shares.take(sleepers, axis=1, mode="wrap"))
