"""The cases in which a wheel, the other rail or the track can be taken for roughness, on the full physics.

A car is calibrated on one track as the manual says. It then makes three weekly runs on another 600 m.
Cars numbered below 300 have been looked at while tuning.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from railedge.edge.config import DAY_S, load_config
from railedge.train.simulation.campaign import write_config, write_recording
from railedge.train.simulation.car import Car
from railedge.train.simulation.dynamics.ride import DynamicRide, Gear
from railedge.train.simulation.dynamics.supports import Section, Supports
from railedge.train.simulation.ride import steady_trip
from railedge.train.simulation.track import Patch, Track
from railedge.train.simulation.tread import Tread

BEGAN_S = 1_767_600_000
LENGTH_M = 600
SPEEDS_KMH = (55, 40, 72)
LIMITS_UM = {"30-100": 30, "100-300": 60}


@dataclass(frozen=True)
class Case:
    form: str = "ballast"
    sections: tuple = ()
    variation: float = 0.1
    pads: tuple = (1, 1, 1)  # in each run
    treads: tuple = (Tread(), Tread())
    gear: Gear = field(default_factory=Gear)
    damage: str = "both rails"


ORDINARY = Case(variation=0.3, pads=(1.0, 1.3, 0.85), treads=(Tread(6), Tread(4)))
CASES = {
    "plain": Case(),
    "ordinary day, ballast": ORDINARY,
    "ordinary day, slab": replace(ORDINARY, form="slab"),
    "polygon": Case(treads=(Tread(polygon_um=100), Tread())),
    "flat": Case(treads=(Tread(flat_mm=50), Tread())),
    "worn treads": Case(treads=(Tread(12), Tread(6))),
    "one rail": Case(damage="one rail"),
    "pads 0.7": Case(pads=(0.7,) * 3),
    "pads 2": Case(pads=(2,) * 3),
    "pads 2, slab": Case(form="slab", pads=(2,) * 3),
    "cold week": Case(pads=(1, 1, 2)),
    "resilient": Case(sections=(Section("resilient", 200, 500),)),
    "floating slab": Case(sections=(Section("floating_slab", 200, 500),)),
    "loss of contact": Case(damage="severe"),
    "gear": Case(gear=Gear(5000, 83.4)),
}


def patches(damage, seed):
    """Four of 75 m, which begin and end on segments. Half are over their limit. They do not grow in three weeks."""
    rng = np.random.default_rng([seed, 20])
    short_mm, long_mm = rng.uniform(36, 90, 2), rng.uniform(115, 270, 2)
    levels = [(short_mm[0], 42), (long_mm[0], 45), (long_mm[1], 80), (short_mm[1], 20)]
    if damage == "severe":
        levels = [(mm, 150) for mm in (*long_mm, 200, 250)]
    rails = ["left"] * 4 if damage == "one rail" else ["left", "right", "left", "right"]
    starts_m = (75, 225, 350, 475) if damage == "one rail" else (75, 225, 350, 400)
    return [
        Patch(rail, start_m, start_m + 75, mm, um, doubling_days=1e6)
        for rail, start_m, (mm, um) in zip(rails, starts_m, levels, strict=True)
    ]


def _railway(seed):
    """For every second car, the line's background has a shape that its calibration's stretch does not have."""
    return None if seed % 2 else seed


def _record(folder, name, ride, speed_kmh, day, seed, *, backward=False):
    ends_m = (ride.track.length_m, 0) if backward else (0, ride.track.length_m)
    blocks = ride.blocks(steady_trip(*ends_m, speed_kmh, 2000), day, seed, BEGAN_S + day * DAY_S)
    return write_recording(folder / name, blocks, ride.config)


def config_in(folder, seed):
    folder.mkdir(parents=True, exist_ok=True)
    return load_config(write_config(folder, Car.random(seed).wheel_diameter_m))


def write_calibration_runs(folder, seed, form="ballast", car=None):
    track = Track(500, seed, joint_every_m=25, uneven_db=1.5, railway=_railway(seed))
    supports = Supports(seed, form, variation=0.1)
    ride = DynamicRide(track, car or Car.random(seed), config_in(folder, seed), 0.5, supports)
    return [_record(folder, f"calibration-{kmh}.rail", ride, kmh, -1, seed + kmh) for kmh in (30, 60, 80)]


def line_of(case, seed):
    return Track(
        LENGTH_M, seed + 1000, patches(case.damage, seed), (), 25, squats=2, uneven_db=1.5, railway=_railway(seed)
    )


def write_runs(folder, case, seed):
    track, car, config = line_of(case, seed), replace(Car.random(seed), treads=case.treads), config_in(folder, seed)
    paths = []
    for week, (speed_kmh, pads) in enumerate(zip(SPEEDS_KMH, case.pads, strict=True)):
        supports = Supports(seed, case.form, case.sections, case.variation, pads)
        ride = DynamicRide(track, car, config, 0, supports, case.gear)
        paths.append(_record(folder, f"run-{week}.rail", ride, speed_kmh, 7 * week, seed + week, backward=week == 1))
    return paths


def calibrate(work, runs):
    work.write("railedge.toml", (runs[0].parent / "railedge.toml").read_text())
    work.run("calibrate", "response", *runs)
    work.run("calibrate", "baseline", runs[1])


@dataclass
class Score:
    """The arrays are by row, and then by band."""

    quality: np.ndarray
    run: np.ndarray
    in_section: np.ndarray  # of another form of track
    error_db: np.ndarray
    is_within: np.ndarray  # its interval
    bad: int  # segments of one rail that are 1 dB over a limit
    missed: int  # of those, off the list
    healthy: int  # under a third of both limits
    listed: int  # of those, listed for work
    unchecked: int
    dated: int  # rows of those with a date

    @property
    def is_ok(self):
        return self.quality == "ok"

    def wrong_share(self, rows=True):
        """Of the `ok` rows."""
        return np.mean((np.abs(self.error_db) > 3).any(axis=1)[self.is_ok & rows])

    def median_db(self, rows):
        return np.nanmedian(np.abs(self.error_db[rows]), axis=0)

    def __add__(self, other):
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Score(*(np.concatenate(pair) if np.ndim(pair[0]) else sum(pair) for pair in pairs))


def score(work, case, seed, log="railedge.db"):
    track = line_of(case, seed)
    truth = {rail: track.true_rms_um(rail, 0, 25) for rail in ("left", "right")}
    rows = work.results(log)
    places = [(row["rail"], int(row["start_m"]) // 25) for row in rows]
    true_um = np.array([[truth[rail][band][number] for band in LIMITS_UM] for rail, number in places])
    share_of_limit = dict(zip(places, (true_um / list(LIMITS_UM.values())).max(axis=1), strict=True))

    def cells(end):
        names = [f"rms_{band.replace('-', '_')}_um{end}" for band in LIMITS_UM]
        return np.array([[float(row.get(name) or "nan") for name in names] for row in rows])

    urgencies = {}
    for stretch in work.table("--grinding-list", "--log", log):
        for number in range(int(stretch["start_m"]) // 25, int(stretch["end_m"]) // 25):
            urgencies[stretch["rail"], number] = stretch["urgency"]
    bad = [place for place, share in share_of_limit.items() if share > 10 ** (1 / 20)]
    healthy = [place for place, share in share_of_limit.items() if share < 1 / 3]
    return Score(
        quality=np.array([row["quality"] for row in rows]),
        run=np.arange(len(rows)) * len(SPEEDS_KMH) // len(rows),
        in_section=np.array([any(s.from_m <= 25 * n < s.to_m for s in case.sections) for _, n in places]),
        error_db=20 * np.log10(cells("") / true_um),
        is_within=(cells("_low") <= true_um) & (true_um <= cells("_high")),
        bad=len(bad),
        missed=sum(place not in urgencies for place in bad),
        healthy=len(healthy),
        listed=sum(urgencies.get(place, "unchecked") != "unchecked" for place in healthy),
        unchecked=sum(urgencies.get(place) == "unchecked" for place in healthy),
        dated=sum(bool(row["days_to_limit"]) for row, place in zip(rows, places, strict=True) if place in healthy),
    )
