"""The unit of training and testing: one whole life."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pydantic import field_serializer

from railedge.edge.config import Limits
from railedge.edge.measurements.chi_fit import is_within
from railedge.edge.measurements.measure import measure_at_fixed_site
from railedge.edge.measurements.roughness.estimate import Roughness
from railedge.edge.passes.fixed import centre_window
from railedge.edge.predictions.manifest import Domain
from railedge.edge.rig import PassLayout, Rig
from railedge.edge.stored import Record
from railedge.firmware_bridge.blocks import Array

_KEYS = 16


@dataclass(frozen=True)
class Visit:
    key: int
    time_s: float
    features: Array
    signature: Array
    waveform: Array | None = None  # None where the store has thinned it, or no network needs it
    side: str = "left"
    speed_mps: float | None = None
    direction: int = 0  # +1 forward, −1 in reverse, and 0 where it is unknown
    roughness: Roughness | None = None
    curve_days: float | None = None  # to the limit, by the growth curve
    wheel_gain: float | None = None

    @classmethod
    def at_fixed_site(cls, time_s: float, accel_ms2: Array, layout: PassLayout, direction: int = 0) -> "Visit":
        """Measures sample × channel as the board would."""
        waveform = centre_window(accel_ms2)
        measurement = measure_at_fixed_site(waveform, layout, None)
        features = measurement.shape.features
        return cls(pass_key(features), time_s, features, measurement.signature, waveform, direction=direction)


def pass_key(raw_features: Array) -> int:
    return int.from_bytes(hashlib.sha256(raw_features[:3].tobytes()).digest()[:6], "big")


class Identity(Record):
    """Recognises a life, even if it has another name, has more or fewer passes, or is in another car's log."""

    keys: frozenset[int]  # the first pass's key and the lowest keys. Any large part of the life has some of these
    place: str | None
    first_s: float
    last_s: float

    @field_serializer("keys")
    def _in_order(self, keys: frozenset[int]) -> list[int]:
        return sorted(keys)

    @property
    def clues(self) -> list[int | str]:
        """Two identities of one life share one of these."""
        return [*self.keys, *filter(None, [self.place])]

    def is_of(self, other: "Identity") -> bool:
        overlaps = self.first_s <= other.last_s and other.first_s <= self.last_s
        return bool(self.keys & other.keys) or (self.place is not None and self.place == other.place and overlaps)


@dataclass(frozen=True)
class Life:
    name: str
    visits: list[Visit]
    start_s: float | None  # None when the log began in mid-life
    end_s: float | None  # None when it is censored: ground early, or still going
    limits: Limits | None = None  # if it was one of these that ended it
    place: str | None = None  # on a real line
    condition: str = ""
    damage: str = ""

    @cached_property
    def identity(self) -> Identity:
        first, last = self.visits[0], self.visits[-1]
        keys = frozenset([first.key, *sorted(visit.key for visit in self.visits)[:_KEYS]])
        first_s = first.time_s if self.start_s is None else self.start_s
        return Identity(keys=keys, place=self.place, first_s=first_s, last_s=last.time_s)

    @property
    def span_s(self) -> float:
        """Its length, or the least that this can be if it is censored. 0 with no known start."""
        over_s = self.visits[-1].time_s if self.end_s is None else self.end_s
        return 0.0 if self.start_s is None else max(0.0, over_s - self.start_s)

    @property
    def is_whole(self) -> bool:
        return self.end_s is not None and self.span_s > 0

    @property
    def features(self) -> Array:
        return np.array([visit.features for visit in self.visits])

    @property
    def ages_s(self) -> Array:
        assert self.start_s is not None
        return np.array([visit.time_s - self.start_s for visit in self.visits])

    @property
    def shares(self) -> Array:
        """The share of life left at each visit. For a censored life they are lower bounds."""
        return 1 - self.ages_s / self.span_s


def unseen_lives(lives: list[Life], known: Iterable[Identity]) -> list[Life]:
    by_clue = defaultdict(list)
    for identity in known:
        for clue in identity.clues:
            by_clue[clue].append(identity)
    unseen = []
    for life in lives:
        candidates = (other for clue in life.identity.clues for other in by_clue.get(clue, ()))
        if not any(map(life.identity.is_of, candidates)):
            unseen.append(life)
    return unseen


def labelled(lives: list[Life], *, need_waveforms: bool = False) -> list[Life]:
    """The lives with a known start, each without the visits that came after its end."""
    kept = []
    for life in lives:
        visits = [
            visit
            for visit in life.visits
            if (life.end_s is None or visit.time_s <= life.end_s) and not (need_waveforms and visit.waveform is None)
        ]
        if visits and (life := replace(life, visits=visits)).span_s:
            kept.append(life)
    return kept


@dataclass(frozen=True)
class Dataset:
    lives: list[Life]
    rig: Rig
    domain: Domain
    step_s: float
    shortest_mm: float | None = None  # where its signal is roughness and not acceleration

    @property
    def kind(self) -> str:
        car = f"car {self.rig.car!r}, " if self.rig.car else ""
        signal = f"roughness down to {self.shortest_mm:g} mm" if self.shortest_mm else "acceleration"
        return f"{self.domain}, {car}{signal}, {self.rig.layout}"

    def of(self, lives: list[Life]) -> "Dataset":
        return replace(self, lives=[life for life in lives if life.visits])

    def within(self, speeds_mps: tuple[float, float] | None) -> "Dataset":
        return self._with_visits(lambda visit: is_within(speeds_mps, visit.speed_mps))

    def in_direction(self, direction: int) -> "Dataset":
        return self._with_visits(lambda visit: visit.direction == direction)

    def _with_visits(self, keep: Callable[[Visit], bool]) -> "Dataset":
        return self.of([replace(life, visits=list(filter(keep, life.visits))) for life in self.lives])
