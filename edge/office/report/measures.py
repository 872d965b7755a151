"""The measures that the report can chart, named as the results' columns, and their words."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from railedge.edge.config import Limits
from railedge.edge.measurements.spectrum import BANDS_MM
from railedge.edge.office.planning.standings import Standing
from railedge.firmware_bridge.settings_file import read_settings


@dataclass(frozen=True)
class Measure:
    name: str
    unit: str
    meaning: str
    scale: float = 1.0  # from the column's unit to this one
    is_ratio: bool = True  # it is rounded to a share of itself, and not to a fixed step
    is_low_bad: bool = False
    is_of_the_car: bool = False  # two cars' values cannot be compared


def band_columns(kind: str) -> dict[str, str]:
    """By band."""
    return {band: f"{kind}_{band.replace('-', '_')}_{'ms2' if kind == 'accel' else 'um'}" for band in BANDS_MM}


def _by_band(kind: str, name: str, unit: str, meaning: str) -> dict[str, Measure]:
    return {
        column: Measure(f"{name} at {band.replace('-', '–')} mm", unit, meaning, is_of_the_car=kind == "accel")
        for band, column in band_columns(kind).items()
    }


MEASURES = {
    **_by_band("rms", "Roughness", "µm", "Roughness is the RMS height of the rail's waves of these lengths."),
    **_by_band("depth", "Depth", "µm", "Depth is from peak to trough, at the worst place in each segment."),
    "chi": Measure(
        "Health indicator (CHI)",
        "",
        "The CHI is the distance from healthy rail, in standard deviations. Healthy rail stays under 4.",
        is_ratio=False,
        is_of_the_car=True,
    ),
    "life_left": Measure(
        "Life left", "%", "Life left is a network's estimate.", scale=100, is_ratio=False, is_low_bad=True
    ),
    **_by_band(
        "accel", "Acceleration", "m/s²", "Acceleration rises with speed and at joints, so compare only like passes."
    ),
}
_USUAL_BANDS = ("30-100", "100-300")


class _Limited(BaseModel):
    limits: Limits = Limits()


def configured_limits(config_path: Path) -> Limits | None:
    """None where there is no config, or it sets none, as an office's need not."""
    limits = read_settings(config_path, _Limited).limits if config_path.exists() else Limits()
    return limits if limits.by_column else None


def main_measures(standings: Sequence[Standing]) -> list[str]:
    """Those that a large log's report keeps. The first is the one to show first."""
    limited = [column for limits in _distinct_limits(standings) for column in limits.by_column]
    rough, shaken = ([band_columns(kind)[band] for band in _USUAL_BANDS] for kind in ("rms", "accel"))
    shaken.sort(key=lambda column: -max((each.row[column] or 0.0 for each in standings), default=0.0))
    is_calibrated = all(any(each.row[column] is not None for column in rough) for each in standings)
    wanted = dict.fromkeys([*limited, "chi", *rough, "life_left", *([] if is_calibrated else shaken)])
    return [column for column in wanted if any(each.row[column] is not None for each in standings)]


def _distinct_limits(standings: Sequence[Standing]) -> list[Limits]:
    return list({each.row["rules_id"]: each.limits for each in standings}.values())
