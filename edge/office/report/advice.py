"""What the report advises: the remedy for each empty cell, and the next stage of set-up. Commands go in backticks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from railedge.edge import quality
from railedge.edge.office.planning.doubts import REMEDIES
from railedge.edge.office.planning.standings import Standing
from railedge.edge.office.report.measures import band_columns

_RETRAIN = "Train and export again on this car's own logs."

REASONS = {
    quality.GAP: ("Samples were missing, or the chainage leapt.", "Check the serial cable, then `railedge doctor`."),
    quality.TOO_SLOW: ("The car was too slow to feel the rail.", "Usual near stops. Cross at speed to measure there."),
    quality.UNSTEADY_SPEED: (
        "The speed more than doubled or halved within the segment.",
        "Usual near stops. Cross at a steady speed to measure there.",
    ),
    quality.CLIPPED: ("A sensor went past its range.", "Fit a sensor with a wider range, or drive more slowly."),
    quality.STUCK_CHANNEL: ("A sensor held one value for part of the pass.", "Look for a loose connector."),
    quality.DEAD_CHANNEL: ("A sensor gave no signal.", "Check its cable and its supply."),
    quality.DOUBTFUL_POSITION: (
        "The car's position was in doubt.",
        "Check the GNSS aerial, the route and the tachometer, or give the place with `railedge locate`.",
    ),
    quality.CAR_CHANGED: (
        "The readings jumped all along the line, as when the car changes.",
        "After work on the car, `railedge calibrate response`. "
        "If the line was ground, `railedge mark ground`. Otherwise check the sensors.",
    ),
    quality.LOOSE_MOUNT: ("A sensor seems to have come loose or turned.", "Check its mount, and tighten it."),
    quality.PENDING: ("The log was still being brought up to date.", "Make the report again later."),
    quality.OVERLOAD: (
        "The computer fell behind and skipped the pass.",
        "`railedge analyze` on the raw captures fills these in.",
    ),
    quality.WRONG_RATE: (
        "The sample rate or the speed did not agree with the config.",
        "Check `sensor.rate_hz` and the units under `[position]`.",
    ),
    quality.UNDATED: (
        "The car's clock was not set, so the pass has no date.",
        "Set the clock or fit GNSS. `railedge analyze --time` dates the raw captures.",
    ),
    **{word: REMEDIES[word] for word in quality.DOUBTS},
    quality.UNSURE_TRACK: (
        "Corrugation on another form of track, whose level may be several dB out.",
        "Declare the form under `[track]`, and run `railedge calibrate response` on it.",
    ),
    quality.NO_BASELINE: (
        "No health indicator, since healthy rail has not been recorded.",
        "`railedge calibrate baseline`.",
    ),
    quality.OTHER_SENSORS: (
        "The calibration or the network was made for another car or other sensors.",
        "Calibrate this car.",
    ),
    quality.UNCALIBRATED_SPEED: (
        "The speed was outside those that the car is calibrated for.",
        "Drive at a calibrated speed, or `railedge calibrate response` with runs at more speeds.",
    ),
    quality.NETWORK_FAILED: ("A network gave no usable answer.", "Run `railedge doctor`, and export the models again."),
    quality.LOW_RATE: (
        "The shortest waves passed too quickly for the sample rate.",
        "Sample faster or drive more slowly, if those wavelengths matter.",
    ),
    quality.NO_SPEED: ("No wavelengths or micrometres, since a fixed site has no speed.", "None is needed."),
    quality.NO_RESPONSE: (
        "No micrometres, since the car is not calibrated for this track and load.",
        "`railedge calibrate response`.",
    ),
    quality.UNSUPPORTED_BAND: (
        "A band of wavelengths lay outside the calibration, or was mostly something else than the rail.",
        "Usual on very smooth rail. Otherwise calibrate over more speeds.",
    ),
    quality.NO_WAVEFORM: (
        "No depth, since the waveform was no longer kept when the car was calibrated.",
        "The next pass gives it.",
    ),
    quality.NO_LIMIT: ("No date, since no limit is set.", "Set `[limits]` in the config, then `railedge recompute`."),
    quality.LIMIT_UNMEASURED: (
        "No date, since nothing that has a limit could be measured.",
        "Calibrate the car, or set a limit on a measure that it gives.",
    ),
    quality.NO_GROWTH: (
        "No date: there are too few passes, no growth shows, or the limit is over five years away.",
        "Usual on healthy rail. Keep measuring: a date takes three passes or more, spread over time.",
    ),
    quality.NO_LIFE_MODEL: (
        "No life left, since no life network was in use.",
        "Optional. `railedge train rul`, `railedge export`, then measure with `--models`.",
    ),
    quality.NO_TREND_MODEL: (
        "No forecast of the health indicator, since no trend network was in use.",
        "Optional. `railedge train trend`, `railedge export`, then measure with `--models`.",
    ),
    quality.OTHER_CHI_FIT: (
        "No forecast, since the network knows another scale of the health indicator.",
        "`railedge calibrate baseline --models`.",
    ),
    quality.OTHER_LIMITS: ("No life left, since the network learned lives that end at other limits.", _RETRAIN),
    quality.UNFAMILIAR: ("A network gave no answer, since the rail is unlike all that it learned from.", _RETRAIN),
}


@dataclass(frozen=True)
class Stage:
    action: str
    command: str
    gives: str
    is_done: bool
    is_next: bool = False


def set_up_stages(standings: Sequence[Standing], *, is_fixed: bool) -> list[Stage]:
    def has(*columns: str) -> bool:
        return any(each.row[column] is not None for each in standings for column in columns)

    first_gives = "a log of each window" if is_fixed else "acceleration by wavelength along the line"
    stages = [
        Stage("Measure", "railedge run", first_gives, bool(standings)),
        Stage(
            "Record a healthy state" if is_fixed else "Record healthy rail",
            "railedge calibrate baseline",
            "the health indicator (CHI)" + ("" if is_fixed else ", and where the rail is corrugated"),
            has("chi"),
        ),
        Stage(
            "Calibrate the car at several speeds",
            "railedge calibrate response",
            "roughness and depth in micrometres, and the spectrum against ISO 3095",
            has(*band_columns("rms").values()),
        ),
        Stage(
            "Set a limit in the config and apply it",
            "railedge recompute",
            "what is over the limit and, after a few passes over time, when the rest will reach it",
            any(each.nearest_limit for each in standings),
        ),
        Stage(
            "Train networks on the history",
            "railedge train",
            "life left, and a forecast of the health indicator",
            has("life_left", "chi_forecast"),
        ),
    ]
    stages = [stage for stage in stages if not (is_fixed and stage.command.endswith("response"))]
    upcoming = next((stage for stage in stages if not stage.is_done), None)
    return [replace(stage, is_next=stage is upcoming) for stage in stages]
