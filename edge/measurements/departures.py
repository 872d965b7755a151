"""Telling a change of the car from one of the rail, by how each pass jumps from its segment's past.

Corrugation grows in a band or two, and grinding takes a stretch that ends. A sensor's gain or mount, or a new
wheelset, moves the same bands on segment after segment, and does not mend while the car rolls on.
"""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from railedge.edge import quality
from railedge.edge.stored import Vector

JUMP_DB = 3.0
_FEWEST_SEGMENTS = 8  # in the window that must agree. It is the whole of a short line
_MOST_SEGMENTS = 20
_LONGEST_STRETCH = 4  # in windows. A jump that lasts longer is the car's, however it ends
_SLIGHT_DB = 1.5  # as on the flanks of a resonance
_AGREEING = 0.8
_FEWEST_JUMPED, _FEWEST_MOVED = 2, 4  # thirds of an octave. Corrugation fills up to three
_TOP_BANDS = 2  # a mount's resonance comes into the measured band from above
_SHARE_AT_ONSET = 0.3  # a mount lets go part-way through a pass
_PAUSE_S = 600.0
# Each pass counts from +0.5, if it shows the whole jump, to −0.5. A repair is likelier after a pause.
_MENDED_AT, _AFTER_PAUSE = -1.8, -0.6


class CarFault(NamedTuple):
    """From its first pass to its last."""

    from_s: float
    to_s: float
    reason: str


@dataclass(frozen=True)
class Jump:
    """How a pass differs from its segment's past."""

    segment_id: int
    time_s: float
    # By third of an octave from the longest, and last the gravity offset on a like scale. None with no past.
    jumps_db: Vector | None
    allowance_db: float = 0.0


@dataclass
class _Departure:
    reason: str
    pattern_db: Vector  # NaN where it has no jump
    may_be_rail: bool
    earlier_faults: int  # how many came before it
    passes: int = 0
    segment_ids: set[int] = field(default_factory=set)  # for as long as it may be the rail's
    evidence: float = 0.0  # of the passes since its last

    def share(self, jump: Jump) -> float | None:
        """How much of the pattern a pass shows. Bands count by their jump."""
        if jump.jumps_db is None or not (known := np.isfinite(jump.jumps_db * self.pattern_db)).any():
            return None
        shares = np.clip(jump.jumps_db[known] / self.pattern_db[known], -1, 1)
        return max(0.0, float(np.average(shares, weights=np.abs(self.pattern_db[known]))))


@dataclass
class DepartureWatch:
    """Takes the passes of one side of one car in time order. A later pass may add to its faults, or take one back."""

    faults: list[CarFault] = field(default_factory=list)
    segment_ids: set[int] = field(default_factory=set)  # the first that it saw, which set the window
    undecided: list[Jump] = field(default_factory=list)
    latest: list[Jump] = field(default_factory=list)  # of those that have a past
    departure: _Departure | None = None

    @property
    def _window(self) -> int:
        return max(_FEWEST_SEGMENTS, len(self.segment_ids))

    def is_faulty_at(self, time_s: float) -> bool:
        place = bisect_left(self.faults, time_s, key=lambda fault: fault.to_s)
        return place < len(self.faults) and self.faults[place].from_s <= time_s

    def add(self, jump: Jump) -> None:
        if len(self.segment_ids) < _MOST_SEGMENTS:
            self.segment_ids.add(jump.segment_id)
        self.undecided = [*self.undecided, jump][-_LONGEST_STRETCH * self._window :]
        if self.departure:
            self._follow(self.departure, jump)
        elif jump.jumps_db is not None:
            self.latest = [*self.latest, jump][-self._window :]
            if departure := self._find():
                self._begin(departure)

    def _begin(self, departure: _Departure) -> None:
        """It began where the evidence from there on is greatest."""
        shares = [departure.share(each) for each in reversed(self.undecided)]
        evidence = np.cumsum([0.0 if share is None else share - 0.5 for share in shares])
        count = int(evidence.argmax()) + 1
        if count < len(shares):
            is_paused = self.undecided[-count].time_s - self.undecided[-count - 1].time_s > _PAUSE_S
            if not is_paused and (shares[count] or 0.0) >= _SHARE_AT_ONSET:
                count += 1
        self.departure = departure
        self.latest = []
        self._take(departure, count)

    def _find(self) -> _Departure | None:
        if len({jump.segment_id for jump in self.latest}) < _AGREEING * self._window:
            return None
        jumps_db = np.array([jump.jumps_db for jump in self.latest])
        if (np.abs(jumps_db) >= JUMP_DB).sum(axis=0).max() < _AGREEING * self._window / 2:
            return None  # the usual case, found cheaply
        beyond_db = np.abs(jumps_db) - np.array([[jump.allowance_db] for jump in self.latest])
        counts = np.isfinite(jumps_db).sum(axis=0)
        is_known = counts >= self._window / 2

        def agreed_signs(bar_db: float) -> Vector:
            votes = np.where(beyond_db >= bar_db, np.sign(jumps_db), 0).sum(axis=0)
            return np.where(is_known & (np.abs(votes) >= _AGREEING * counts), np.sign(votes), 0)

        jumped = agreed_signs(JUMP_DB)
        moved = np.where(jumped, jumped, agreed_signs(_SLIGHT_DB))  # scatter votes only against the lower bar
        bands = jumped[:-1][is_known[:-1]]
        has_turned = bool(jumped[-1])
        is_wide = np.count_nonzero(bands) >= _FEWEST_JUMPED and np.count_nonzero(moved[:-1]) >= _FEWEST_MOVED
        if not (has_turned or is_wide or abs(bands[-_TOP_BANDS:].sum()) == _TOP_BANDS):
            return None
        pattern_db = np.full(len(moved), np.nan)
        pattern_db[is_known] = np.nanmedian(jumps_db[:, is_known], axis=0)
        all_rose = np.count_nonzero(pattern_db[:-1] >= JUMP_DB) / max(len(bands), 1) >= _AGREEING
        all_fell = np.count_nonzero(pattern_db[:-1] <= -JUMP_DB) / max(len(bands), 1) >= _AGREEING
        # Real corrugation may lift every band, but its own far more.
        is_gain = all_rose and np.nanmax(pattern_db[:-1]) - np.nanmedian(pattern_db[:-1]) < JUMP_DB
        pattern_db[(jumped if has_turned else moved) == 0] = np.nan
        reason = quality.CAR_CHANGED if all_rose or all_fell else quality.LOOSE_MOUNT
        return _Departure(reason, pattern_db, not has_turned and not is_gain, len(self.faults))

    def _follow(self, departure: _Departure, jump: Jump) -> None:
        has_paused = self.undecided[0].time_s - self.faults[-1].to_s > _PAUSE_S
        if len(self.undecided) == 1 and has_paused:
            departure.evidence = _AFTER_PAUSE
        # Where there is no past, a fault is taken to last as long as the car keeps going.
        if (share := departure.share(jump)) is not None:
            departure.evidence += share - 0.5
        if departure.evidence >= 0:
            self._take(departure, len(self.undecided))
        elif departure.evidence <= _MENDED_AT:
            self.departure = None
            # Rail that has changed does not change back.
            if departure.may_be_rail and not has_paused and jump.segment_id not in departure.segment_ids:
                del self.faults[departure.earlier_faults :]

    def _take(self, departure: _Departure, count: int) -> None:
        taken = self.undecided[-count:]
        longest = _LONGEST_STRETCH * self._window
        goes_on = departure.passes > 0 and count < longest  # or else some passes between were left undecided
        from_s = self.faults.pop().from_s if goes_on else taken[0].time_s
        self.faults.append(CarFault(from_s, taken[-1].time_s, departure.reason))
        departure.passes += count
        departure.may_be_rail = departure.may_be_rail and departure.passes <= longest
        if departure.may_be_rail:
            departure.segment_ids.update(jump.segment_id for jump in taken)
        departure.evidence = 0.0
        self.undecided = []
