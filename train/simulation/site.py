"""One damaged site, visited again and again over a whole life, as both papers' data was."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from railedge.edge.config import DAY_S, Config
from railedge.edge.rig import Rig
from railedge.train.datasets.life import Dataset, Life, Visit
from railedge.train.simulation import DamageKind, Growth
from railedge.train.simulation.car import CONDITIONS, Car
from railedge.train.simulation.ride import Ride
from railedge.train.simulation.track import WAVELENGTHS_MM, Patch, Track

PASSES = 98
_RATE_HZ = 4000.0
_RUN_UP = 500  # samples at each end, over which the ride fades in and out
_SITE_M = 30.0
_DOUBLINGS = 4.0  # in a life
_CAR = 7


def simulate_site(
    channels: Sequence[dict[str, object]],
    points: int,
    condition: int,
    damage: DamageKind,
    growth: Growth,
    seed: int,
    *,
    both_ways: bool,
) -> Dataset:
    """One pass a day. The seed chooses the site, and the car is always the same."""
    rng = np.random.default_rng([seed, 6])
    (speed_kmh, load_kn) = CONDITIONS[condition]
    sensors = [{"column": str(number), **channel} for number, channel in enumerate(channels)]
    position = {"source": "fixed", "window_samples": points, "interval_s": DAY_S}
    config = Config.model_validate({"sensor": {"rate_hz": _RATE_HZ, "channels": sensors}, "position": position})
    wavelength_mm = float(np.exp(rng.uniform(*np.log(WAVELENGTHS_MM[damage]))))
    patch = Patch("left", 0, _SITE_M, wavelength_mm, rng.uniform(3, 6), PASSES / _DOUBLINGS, kind=damage, growth=growth)
    ride = Ride(Track(_SITE_M, seed, [patch], joint_every_m=None), replace(Car.random(_CAR), load_kn=load_kn), config)
    visits = []
    for day in range(PASSES):
        direction = -1 if both_ways and day % 2 else 1
        step_m = direction * speed_kmh / 3.6 * rng.normal(1, 0.02) / _RATE_HZ
        chainage_m = _SITE_M / 2 + step_m * (np.arange(points + 2 * _RUN_UP) - points / 2 - _RUN_UP)
        accel_ms2 = ride.acceleration(chainage_m, day, seed * 1000 + day)[_RUN_UP:-_RUN_UP]
        visits.append(Visit.at_fixed_site(day * DAY_S, accel_ms2, config.layout, direction))
    life = Life(f"site {seed}", visits, 0.0, visits[-1].time_s, condition=str(condition), damage=damage)
    return Dataset([life], Rig(car=config.car.name, layout=config.layout), "simulated", DAY_S)
