"""The steps of set-up, and which of them the reported passes show to be done."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from railedge.edge.office.planning.standings import Standing
from railedge.edge.office.report.measures import band_columns


@dataclass(frozen=True)
class Step:
    action: str
    command: str
    gives: str
    is_done: bool
    is_next: bool = False


def set_up_steps(standings: Sequence[Standing], *, is_fixed: bool) -> list[Step]:
    def has(*columns: str) -> bool:
        return any(each.row[column] is not None for each in standings for column in columns)

    first_gives = "a log of each window" if is_fixed else "acceleration by wavelength along the line"
    steps = [
        Step("Measure", "railedge run", first_gives, bool(standings)),
        Step(
            "Record a healthy state" if is_fixed else "Record healthy rail",
            "railedge calibrate baseline",
            "the health indicator (CHI)" + ("" if is_fixed else ", and where the rail is corrugated"),
            has("chi"),
        ),
        Step(
            "Calibrate the car at several speeds",
            "railedge calibrate response",
            "roughness and depth in micrometres, and the spectrum against ISO 3095",
            has(*band_columns("rms").values()),
        ),
        Step(
            "Set a limit in the config and apply it",
            "railedge recompute",
            "what is over the limit and, after a few passes over time, when the rest will reach it",
            any(each.nearest_limit for each in standings),
        ),
        Step(
            "Train networks on the history",
            "railedge train",
            "life left, and a forecast of the health indicator",
            has("life_left", "chi_forecast"),
        ),
    ]
    steps = [step for step in steps if not (is_fixed and step.command.endswith("response"))]
    upcoming = next((step for step in steps if not step.is_done), None)
    return [replace(step, is_next=step is upcoming) for step in steps]
