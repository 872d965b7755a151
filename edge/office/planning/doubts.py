"""Why a pass that was measured still cannot show that its rail is under its limits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from railedge.edge import quality
from railedge.edge.config import Limits

NEAR_LIMIT = "near_limit"
_UNSURE_BAND = "unsure_band"
# One pass in ten lies above its interval, which is too many to leave off the list. So it is taken this much further.
_REACHES = 3
_DEPTH_PER_RMS = 5.0  # the most that corrugation's worst depth usually is

# By cause: what happened, and what to do. Commands go in backticks.
REMEDIES = {
    quality.CONTACT_LOSS: (
        "The wheel left the rail, as it does on deep corrugation.",
        "Inspect the rail, or cross it at another speed.",
    ),
    quality.UNKNOWN_TRACK: (
        "The track is of another form than the car was calibrated on.",
        "Cross it at three speeds, such as 40, 55 and 70 km/h.",
    ),
    quality.OTHER_RAIL: (
        "Its reading could not be told from the other rail's.",
        "Cross it at another speed, and check the other sensor. After an upgrade, `railedge calibrate response`.",
    ),
    quality.ROUGH_WHEEL: (
        "The wheel drowned the rail, or could not be told from it.",
        "Have the wheel turned. If the position is poor, fit a tachometer.",
    ),
    quality.GEAR_TONE: (
        "A pure tone, probably from the gears, drowned the rail.",
        "Cross it at a steady speed, or measure on an axle with no motor.",
    ),
    NEAR_LIMIT: ("It is too near its limit to tell which side it is on.", "Measure it again, or with a trolley."),
    _UNSURE_BAND: ("Something else drowned the rail in this band.", "Cross it at another speed."),
}


@dataclass(frozen=True)
class Doubt:
    row: Mapping[str, Any]  # of the results
    cause: str
    band: str | None = None  # as in the names of columns
    bounds_um: tuple[float, float] | None = None  # of its RMS
    share_of_limit: float = 0.0  # that it may have reached

    def __str__(self) -> str:
        cause, remedy = REMEDIES[self.cause]
        if not (self.band and self.bounds_um):
            return f"{cause} {remedy}"
        low, high = (f"{um:.{int(um < 10)}f}" for um in self.bounds_um)
        return f"{cause} RMS roughness at {self.band.replace('_', '–')} mm is probably {low}–{high} µm. {remedy}"


def doubt_of(row: Mapping[str, Any], limits: Limits) -> Doubt | None:
    """Takes a row of the results."""
    words = [word for word in quality.DOUBTS if word in row["quality"]]
    cause = words[0] if words else _UNSURE_BAND
    doubts = filter(None, (_of_limit(row, name, limit, cause) for name, limit in limits.by_column.items()))
    worst = max(doubts, key=lambda each: each.share_of_limit, default=None)
    if cause in (quality.CONTACT_LOSS, quality.UNKNOWN_TRACK):  # their intervals are unsure themselves
        return replace(worst, cause=cause) if worst else Doubt(row, cause)
    if words and limits.chi and row["chi"] is None:
        return Doubt(row, cause)
    return worst if worst and worst.share_of_limit >= 1 else None


def _of_limit(row: Mapping[str, Any], name: str, limit: float, cause: str) -> Doubt | None:
    if name == "chi":
        return None
    kind, band = name.removesuffix("_um").split("_", 1)
    rms_um, low_um, high_um = (row[f"rms_{band}_um{end}"] for end in ("", "_low", "_high"))
    if not high_um:
        return None
    if rms_um is None:
        return Doubt(row, cause, band, (low_um, high_um), high_um * (1 if kind == "rms" else _DEPTH_PER_RMS) / limit)
    return Doubt(row, NEAR_LIMIT, band, (low_um, high_um), (row[name] or 0) * (high_um / rms_um) ** _REACHES / limit)
