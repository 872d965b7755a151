"""Telling a change of the car from one of the rail, by how each pass steps from its segment's past.

Corrugation grows in a band or two, and grinding takes a stretch that ends. A sensor's gain or mount, or a new
wheelset, moves the same bands on segment after segment, and does not mend while the car rolls on.
"""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from railedge.edge import quality
from railedge.firmware_bridge.blocks import Array

STEP_DB = 3.0
LONGEST_STRETCH = 4  # in windows. A step that lasts longer is the car's, however it ends
_SLIGHT_DB = 1.5  # as on the flanks of a resonance
_AGREEING = 0.8
_FEWEST_STEPPED, _FEWEST_MOVED = 2, 4  # thirds of an octave. Corrugation fills up to three
_TOP_BANDS = 2  # a mount's resonance comes into the measured band from above
_SHARE_AT_ONSET = 0.3  # a mount lets go part-way through a pass
_PAUSE_S = 600.0
# Each pass counts from +0.5, if it shows the whole step, to −0.5. A repair is likelier after a pause.
_MENDED_AT, _AFTER_PAUSE = -1.8, -0.6


@dataclass(frozen=True)
class Step:
    pass_id: int
    segment_id: int
    time_s: float
    # By third of an octave from the longest, and last the gravity offset on a like scale. None with no past.
    steps_db: Array | None
    allowance_db: float = 0.0


@dataclass
class _Departure:
    reason: str
    pattern_db: Array  # NaN where it has no step
    may_be_rail: bool
    passes: list[Step] = field(default_factory=list)
    evidence: float = 0.0  # of the passes since its last

    def share(self, step: Step) -> float | None:
        """How much of the pattern a pass shows. Bands count by their step."""
        if step.steps_db is None or not (known := np.isfinite(step.steps_db * self.pattern_db)).any():
            return None
        shares = np.clip(step.steps_db[known] / self.pattern_db[known], -1, 1)
        return max(0.0, float(np.average(shares, weights=np.abs(self.pattern_db[known]))))


class DepartureWatch:
    """Takes the passes of one side of one car in time order."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._undecided: deque[Step] = deque(maxlen=LONGEST_STRETCH * window)
        self._latest: deque[Step] = deque(maxlen=window)
        self._departure: _Departure | None = None

    def add(self, step: Step) -> tuple[list[Step], str | None]:
        """The passes that this one settles, and their fault. With None they were the rail's after all."""
        self._undecided.append(step)
        if self._departure:
            return self._follow(self._departure, step)
        if step.steps_db is None:
            return [], None
        self._latest.append(step)
        if (departure := self._find()) is None:
            return [], None
        # It began where the evidence from there on is greatest.
        shares = [departure.share(each) for each in reversed(self._undecided)]
        evidence = np.cumsum([0.0 if share is None else share - 0.5 for share in shares])
        count = int(evidence.argmax()) + 1
        if count < len(shares) and not _is_pause(self._undecided[-count - 1], self._undecided[-count]):
            count += (shares[count] or 0.0) >= _SHARE_AT_ONSET
        self._departure = departure
        self._latest.clear()
        return self._take(departure, count)

    def _find(self) -> _Departure | None:
        if len({step.segment_id for step in self._latest}) < _AGREEING * self._window:
            return None
        steps_db = np.array([step.steps_db for step in self._latest])
        beyond_db = np.abs(steps_db) - np.array([[step.allowance_db] for step in self._latest])
        counts = np.isfinite(steps_db).sum(axis=0)
        is_known = counts >= self._window / 2
        votes = (np.where(beyond_db >= bar_db, np.sign(steps_db), 0).sum(axis=0) for bar_db in (STEP_DB, _SLIGHT_DB))
        stepped, moved = (np.sign(each) * is_known * (np.abs(each) >= _AGREEING * counts) for each in votes)
        moved = np.where(stepped, stepped, moved)  # scatter votes against the lower bar, and not the higher
        bands, has_turned = stepped[:-1][is_known[:-1]], bool(stepped[-1])
        is_wide = np.count_nonzero(bands) >= _FEWEST_STEPPED and np.count_nonzero(moved[:-1]) >= _FEWEST_MOVED
        if not (has_turned or is_wide or abs(bands[-_TOP_BANDS:].sum()) == _TOP_BANDS):
            return None
        pattern_db = np.full(len(moved), np.nan)
        pattern_db[is_known] = np.nanmedian(steps_db[:, is_known], axis=0)
        shares = (np.count_nonzero(sign * pattern_db[:-1] >= STEP_DB) / max(len(bands), 1) for sign in (1, -1))
        all_rose, all_fell = (share >= _AGREEING for share in shares)
        # Real corrugation may lift every band, but its own far more.
        is_gain = all_rose and np.nanmax(pattern_db[:-1]) - np.nanmedian(pattern_db[:-1]) < STEP_DB
        is_even, may_be_rail = all_rose or all_fell, not has_turned and not is_gain
        pattern_db[(stepped if has_turned else moved) == 0] = np.nan
        return _Departure(quality.CAR_CHANGED if is_even else quality.LOOSE_MOUNT, pattern_db, may_be_rail)

    def _follow(self, departure: _Departure, step: Step) -> tuple[list[Step], str | None]:
        has_paused = _is_pause(departure.passes[-1], self._undecided[0])
        if len(self._undecided) == 1 and has_paused:
            departure.evidence = _AFTER_PAUSE
        # Where there is no past, a fault is taken to last as long as the car keeps going.
        if (share := departure.share(step)) is not None:
            departure.evidence += share - 0.5
        if departure.evidence >= 0:
            return self._take(departure, len(self._undecided))
        if departure.evidence > _MENDED_AT:
            return [], None
        # Rail that has changed does not change back.
        is_back = any(each.segment_id == step.segment_id for each in departure.passes)
        is_short = len(departure.passes) <= LONGEST_STRETCH * self._window
        self._departure = None
        return departure.passes if departure.may_be_rail and is_short and not has_paused and not is_back else [], None

    def _take(self, departure: _Departure, count: int) -> tuple[list[Step], str]:
        taken = list(self._undecided)[-count:]
        departure.passes += taken
        departure.evidence = 0.0
        self._undecided.clear()
        return taken, departure.reason


def _is_pause(earlier: Step, later: Step) -> bool:
    return later.time_s - earlier.time_s > _PAUSE_S
