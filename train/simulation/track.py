"""A simulated line: its patches of damage and their growth, each rail's profile on any day, and the true RMS."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, interpolate

from railedge.edge.measurements.spectrum import BANDS_MM
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.settings import RAILS, Rail
from railedge.train.simulation import DamageKind, Growth

WAVELENGTHS_MM = {"corrugation": (40, 260), "spalling": (30, 80), "head_checks": (14, 25)}
_EDGE_M = 1.0

SPACING_M = 0.001
MARGIN_M = 40.0  # of rail beyond each end, for the run-up and for sensors along the car
SHORTEST_WAVE_M = 0.008
_WANDER_POINTS = 100_000

# ISO 3095:2013, in dB re 1 µm for each third of an octave, as the CNOSSOS-EU tables give it.
_ISO_3095_MM = (3.15, 31.5, 40, 400, 2000)
_ISO_3095_DB = (-11.0, -5.0, -3.2, 17.1, 17.1)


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
    rng = np.random.default_rng([seed, 2])
    patches = []
    shortest_mm, longest_mm = WAVELENGTHS_MM[kind]
    for rail in RAILS:
        start_m = healthy_m + rng.uniform(0, 50)
        while (end_m := min(start_m + rng.uniform(40, 120), length_m)) > start_m + 10:
            wavelength_mm = math.exp(rng.uniform(math.log(shortest_mm), math.log(longest_mm)))
            initial_um, doubling_days = rng.uniform(2, 12), rng.uniform(45, 150)
            patch = Patch(rail, start_m, end_m, wavelength_mm, initial_um, doubling_days, kind=kind, growth=growth)
            patches.append(patch)
            start_m = end_m + rng.uniform(40, 120)
    return patches


def random_roughness(points: int, spacing_m: float, level_db: float, rng: np.random.Generator) -> Array:
    """A periodic profile in µm, with the shape of the ISO 3095 curve."""
    wavenumbers = np.maximum(fft.rfftfreq(points, spacing_m), 1e-9)
    third_octave_db = np.interp(np.log(1000 / wavenumbers), np.log(_ISO_3095_MM), _ISO_3095_DB) + level_db
    line_power = 10 ** (third_octave_db / 10) / (0.2308 * wavenumbers * points * spacing_m)
    line_power[(wavenumbers < 0.3) | (wavenumbers > 1 / SHORTEST_WAVE_M)] = 0
    lines = np.sqrt(line_power / 2) * points * np.exp(2j * np.pi * rng.random(len(wavenumbers)))
    return fft.irfft(lines.astype(np.complex64), points)


@dataclass(frozen=True)
class Grinding:
    day: float
    from_m: float
    to_m: float


class Track:
    """Chainage runs from 0 to `length_m`. Profiles are in µm."""

    def __init__(
        self,
        length_m: float,
        seed: int,
        patches: Sequence[Patch] = (),
        grindings: Sequence[Grinding] = (),
        joint_every_m: float | None = 100.0,
        *,
        squats: int = 0,
        uneven_db: float = 0.0,
        railway: int | None = None,
    ) -> None:
        """`squats` is their number on each rail. `uneven_db` is how far the background strays from the ISO shape.

        Lines of one `railway` share most of that shape.
        """
        rng = np.random.default_rng([seed, 3])
        self.length_m, self.patches, self.grindings = length_m, patches, grindings
        points = fft.next_fast_len(round((length_m + 2 * MARGIN_M) / SPACING_M), real=True)
        level_db = rng.uniform(-1, 5)
        self._background = {rail: random_roughness(points, SPACING_M, level_db, rng) for rail in RAILS}
        self._shapes = [patch.shape(SPACING_M, rng) for patch in patches]
        self._joints = {rail: _joints(points, joint_every_m, rng) for rail in RAILS}
        for rail in RAILS if squats else ():
            _add_squats(self._joints[rail], squats, rng)
        if uneven_db:
            self._background = _made_uneven(self._background, uneven_db, rng, railway)

    def roughness_um(self, rail: Rail, day: float) -> Array:
        """What a measurement should find, which leaves out the joints."""
        profile = self._background[rail].copy()
        for patch, shape in zip(self.patches, self._shapes, strict=True):
            if patch.rail == rail:
                rms_um = np.full(len(shape), patch.rms_um(day), np.float32)
                for grinding in sorted(self.grindings, key=lambda grinding: grinding.day):
                    if grinding.day <= day:
                        first = max(0, round((grinding.from_m - patch.start_m) / SPACING_M))
                        last = max(0, round((grinding.to_m - patch.start_m) / SPACING_M))
                        rms_um[first:last] = patch.rms_um(day, grinding.day)
                profile[point_at(patch.start_m) :][: len(shape)] += shape * rms_um
        return profile

    def surface_um(self, rail: Rail, day: float) -> Array:
        """What the wheel runs over."""
        return self.roughness_um(rail, day) + self._joints[rail]

    def true_rms_um(self, rail: Rail, day: float, segment_m: float) -> dict[str, Array]:
        """By band, for each whole segment."""
        profile = self.roughness_um(rail, day)
        lines, wavenumbers = fft.rfft(profile), fft.rfftfreq(len(profile), SPACING_M)
        count, points = int(self.length_m // segment_m), round(segment_m / SPACING_M)
        truth = {}
        for band, (short_mm, long_mm) in BANDS_MM.items():
            in_band = (wavenumbers >= 1000 / long_mm) & (wavenumbers < 1000 / short_mm)
            banded = fft.irfft(lines * in_band, len(profile))
            truth[band] = np.sqrt(np.square(banded[point_at(0) :][: count * points]).reshape(count, -1).mean(axis=1))
        return truth


def point_at(chainage_m: float) -> int:
    return round((chainage_m + MARGIN_M) / SPACING_M)


def _made_uneven(
    profiles: dict[Rail, Array], spread_db: float, rng: np.random.Generator, railway: int | None
) -> dict[Rail, Array]:
    """The line has humps and a slope of its own. Each rail wanders between two further shapes, and in level."""
    points = len(profiles["left"])
    octaves = np.log2(np.maximum(fft.rfftfreq(points, SPACING_M), 0.3) / 10)
    knots = np.arange(-6.0, 8.0)

    def humps_db(deviation_db: float, rng: np.random.Generator = rng) -> Array:
        at_knots_db = rng.normal(0, deviation_db, len(knots)) + rng.normal(0, deviation_db / 2) * knots
        return np.asarray(interpolate.CubicSpline(knots + rng.random(), at_knots_db)(octaves))

    def wander(low: float, high: float) -> Array:
        places = np.arange(0, points + _WANDER_POINTS, _WANDER_POINTS)
        return np.interp(np.arange(points), places, rng.uniform(low, high, len(places)))

    of_line_db = humps_db(spread_db, rng if railway is None else np.random.default_rng([railway, 10]))
    uneven = {}
    for rail, profile in profiles.items():
        lines = fft.rfft(profile)
        first, second = (fft.irfft(lines * 10 ** ((of_line_db + humps_db(spread_db / 2)) / 20), points) for _ in "12")
        level = 10 ** (wander(-spread_db, spread_db) / 20)
        uneven[rail] = ((first + wander(0, 1) * (second - first)) * level).astype(np.float32)
    return uneven


def _add_squats(profile: Array, count: int, rng: np.random.Generator) -> None:
    for centre in rng.integers(100, len(profile) - 100, count):
        dip = np.hanning(round(rng.uniform(0.03, 0.06) / SPACING_M))
        profile[centre : centre + len(dip)] -= rng.uniform(50, 250) * dip


def _joints(points: int, every_m: float | None, rng: np.random.Generator) -> Array:
    """Dipped joints and welds: a cusp some tenths of a millimetre deep."""
    profile = np.zeros(points, np.float32)
    if every_m:
        for centre in range(int(rng.uniform(1, every_m) / SPACING_M), points - 1000, round(every_m / SPACING_M)):
            reach = round(rng.uniform(0.1, 0.4) / SPACING_M)
            cusp = np.square(1 - np.abs(np.arange(-reach, reach)) / reach)
            profile[centre - reach : centre + reach] -= rng.uniform(100, 400) * cusp
    return profile
