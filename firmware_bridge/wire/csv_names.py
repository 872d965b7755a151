"""Checking a table against the config: its column names, and the units and the sample rate that it states."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.settings import STANDARD_GRAVITY, FeedSettings, column_key

_UNSCALED = dict.fromkeys(["counts", "count", "lsb", "raw", "v", "mv", "volts"], math.nan)
_ACCELERATION = {"g": STANDARD_GRAVITY, "mg": STANDARD_GRAVITY / 1000, "mm/s2": 1e-3, "cm/s2": 0.01, "gal": 0.01}
_ACCELERATION |= {"ft/s2": 0.3048, "in/s2": 0.0254} | dict.fromkeys(["m/s2", "ms-2", "m/s/s", "m/s\ufffd"], 1.0)
_LENGTH = {"km": 1000.0, "m": 1.0, "cm": 0.01, "mm": 1e-3, "um": 1e-6, "mi": 1609.344, "ft": 0.3048, "yd": 0.9144}
_SPEED = {"km/h": 1 / 3.6, "kmh": 1 / 3.6, "kph": 1 / 3.6, "m/s": 1.0, "mm/s": 1e-3, "mph": 0.44704, "kn": 0.51444}
_TIME = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_UNITS = {*_UNSCALED, *_ACCELERATION, *_LENGTH, *_SPEED, *_TIME, "deg", "degrees", "°", "db", "utc", "hz"}
_SUFFIX = re.compile(r"(.*[^\s_])[\s_]*[(\[]([^(\[]+)[)\]]|(.*\S)(?: in | / |, )(\S+)")
_RATE_NAME = r"(?:sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)(?:_hz)?|rate_hz|fs)"
_STATED_RATE = re.compile(
    rf"\W*{_RATE_NAME}[\s(\[]*(k?)(?:hz)?[\s)\]\":=,;]+(\d+(?:[.,]\d+)?)[\s\",;]*(?:(k?)(?:hz|s/s|sps)\b|$)", re.I
)
_STATED_UNIT = re.compile(r'[\s#%/;"]*units?[\s":=,;]+([^\s",;]+)[\s",;]*', re.I)
_RATE_TOLERANCE = 0.01
_CLOCK_TOLERANCE = 0.05  # a sensor's own oscillator may be a few percent off its nominal rate


def unit_in(text: str) -> str | None:
    """One spelling for each unit that is known."""
    unit = re.sub(r"[\s^*·.()\[\]]", "", unicodedata.normalize("NFKC", text).casefold())
    unit = re.sub(r"sec(?:onds?)?", "s", unit).replace("μ", "u").replace("−", "-")
    return unit if unit in _UNITS else None


@lru_cache(maxsize=1024)
def name_and_unit(heading: str) -> tuple[str, str | None]:
    """Splits "x (g)". A unit inside a name is ignored: the g of acc_g may mean left, and Meter may hold km."""
    match = _SUFFIX.fullmatch(heading.strip())
    unit = unit_in(match[2] or match[4]) if match else None
    return column_key((match[1] or match[3]) if match and unit else heading), unit


def bare_name(heading: str) -> str:
    return name_and_unit(heading)[0]


def is_units(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell.strip("-[]")]
    has_number = any(re.match(r"-?\d+[.,]?\d*$", cell) for cell in filled)
    return bool(filled) and not has_number and sum(unit_in(cell) is not None for cell in filled) >= len(filled) / 2


def _places(name: str, headings: Sequence[str]) -> list[int]:
    key, bare = column_key(name), bare_name(name)
    places = [place for place, heading in enumerate(headings) if bare_name(heading) == bare]
    return [place for place in places if column_key(headings[place]) == key] or places


def missing_from(headings: Sequence[str], settings: FeedSettings) -> list[str]:
    return [name for name in settings.wanted_columns if not _places(name, headings)]


def no_such_column(name: str, headings: Sequence[str]) -> RailedgeError:
    return RailedgeError(
        f"the header has no column {name!r}. It has {', '.join(headings)[:400]}. "
        "Correct the column names in the config."
    )


def wanted_places(headings: Sequence[str], settings: FeedSettings) -> tuple[int, ...]:
    """The place of each wanted column. The headings must include them all."""
    found: list[int] = []
    for name in settings.wanted_columns:
        first, *others = _places(name, headings)
        if others:
            raise RailedgeError(f"the header has two columns named {name!r}. Rename one.")
        if first in found:
            raise RailedgeError(f"the config names the column {headings[first]!r} twice.")
        found.append(first)
    return tuple(found)


def are_shortened(headings: Sequence[str], settings: FeedSettings) -> bool:
    """Whether sensor.columns names these same columns by some of their words, as x for "Acceleration x"."""
    listed = settings.sensor.columns
    return len(listed) == len(headings) and all(
        set(column_key(listed[place]).split("_")) <= set(bare_name(headings[place]).split("_"))
        for place in wanted_places(listed, settings)
    )


def check_units(stated: Sequence[str | None], settings: FeedSettings) -> None:
    """Takes the stated unit of each wanted column. An unknown unit is accepted."""
    sensor, position = settings.sensor, settings.position
    kinds = settings.for_each_column(
        (_ACCELERATION, "sensor.unit", str(sensor.unit)),
        (_LENGTH, "position.unit", position.unit or "counts"),
        (_SPEED, "position.speed_unit", position.speed_unit),
    )
    for name, text, scale, kind in zip(settings.wanted_columns, stated, settings.si_per_unit, kinds, strict=True):
        (scales, key, configured) = kind
        unit = unit_in(text or "")
        if unit is None or (scales is _LENGTH and position.has_tacho) or (unit in _UNSCALED and configured == "counts"):
            continue
        if not math.isclose(scales.get(unit, math.nan), scale, rel_tol=1e-3):
            remedy = "Correct the config, or convert the column."
            if scales is _ACCELERATION and unit in scales and unit not in ("g", "m/s2"):
                remedy = f'Set unit = "counts" and counts_per_g = {STANDARD_GRAVITY / scales[unit]:g}.'
            raise RailedgeError(f"column {name!r} is in {text}, but {key} is {configured}. {remedy}")


def is_rate_name(name: str) -> bool:
    return re.fullmatch(_RATE_NAME, name, re.IGNORECASE) is not None


def check_rate(stated_hz: float, settings: FeedSettings, tolerance: float = _RATE_TOLERANCE) -> None:
    if stated_hz > 0 and not math.isclose(stated_hz, settings.sensor.rate_hz, rel_tol=tolerance):
        raise RailedgeError(
            f"the file's sample rate is {stated_hz:.5g} Hz, but sensor.rate_hz is {settings.sensor.rate_hz:g}. "
            "Correct the config."
        )


def check_title(line: str, settings: FeedSettings) -> None:
    """For a line such as "Sample rate: 2 kHz" or "Unit: g"."""
    if (match := _STATED_UNIT.fullmatch(line)) and unit_in(match[1]) in _ACCELERATION:
        check_units(settings.for_each_column(match[1], None, None), settings)
    if match := _STATED_RATE.match(line):
        number = match[2].replace(",", ".")
        scale = 1000 if match[1] or match[3] else 1
        is_grouped = re.fullmatch(r"\d+\.\d{3}", number) and float(number.replace(".", "")) == settings.sensor.rate_hz
        if not is_grouped:
            check_rate(float(number) * scale, settings)


def clock_in(headings: Sequence[str], units: Sequence[str | None]) -> tuple[int, float] | None:
    """The place of a time column that states its unit, and that unit in seconds."""
    for place, (heading, unit) in enumerate(zip(headings, units, strict=False)):
        name, _, ending = bare_name(heading).partition("_")
        if name in ("t", "time", "timestamp") and (scale := _TIME.get(unit_in(unit or ending) or "")):
            return place, scale
    return None


def check_clock(times_s: Array, settings: FeedSettings) -> None:
    """Pauses distort the mean time step, and rounding distorts the median. Any step between the two is accepted."""
    steps_s = np.diff(times_s[np.abs(times_s) < 1e12])
    if len(steps_s) < 20:
        return
    shortest_s, longest_s = sorted([float(np.median(steps_s)), float(steps_s.mean())])
    if shortest_s > 0:
        check_rate(1 / min(max(1 / settings.sensor.rate_hz, shortest_s), longest_s), settings, _CLOCK_TOLERANCE)
