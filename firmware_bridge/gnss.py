"""Satellite fixes, from NMEA 0183 sentences or from a CSV table.

Only the RMC sentence is read, since no other has both the date and the position.
"""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import chain
from pathlib import Path

from pynmeagps import NMEAMessageError, NMEAParseError, NMEAReader, NMEATypeError

from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.common.times import parse_time
from railedge.firmware_bridge.recordings.named_columns import read_named_columns

# Sentences are found by a pattern, because receivers mix in binary messages and fragments.
_SENTENCE = re.compile(rb"\$[A-OQ-Z][A-Z]RMC,[ -#%-)+-~]{10,140}\*[0-9A-Fa-f]{2}")
_LONGEST_SENTENCE = 160
_NOT_MEASURED_MODES = ("E", "M", "N", "S")  # estimated, manual, none, simulated

_TIME_NAMES = ("utc", "time_utc", "timestamp", "datetime", "time")
_LATITUDE_NAMES = ("latitude", "lat")
_LONGITUDE_NAMES = ("longitude", "lon", "lng", "long")
_RMC = re.compile(rb"\$[A-Z]{2}RMC,")
_CHUNK_BYTES = 1 << 20
# NovAtel's words for a position that was dead-reckoned or that it does not trust.
_NOT_MEASURED_TYPES = ("NONE", "PROPAGATED")
_COMPUTED = ("", "SOL_COMPUTED")


@dataclass(frozen=True)
class Fix:
    time_s: float
    latitude: float
    longitude: float


class NmeaDecoder:
    """Gives only fixes that the receiver measured and whose checksum holds."""

    def __init__(self) -> None:
        self._tail = b""

    def feed(self, data: bytes) -> list[Fix]:
        text = self._tail + data
        found = list(_SENTENCE.finditer(text))
        self._tail = text[found[-1].end() if found else 0 :][-_LONGEST_SENTENCE:]
        return [fix for match in found if (fix := _parse(match[0]))]


def _parse(sentence: bytes) -> Fix | None:
    try:
        rmc = NMEAReader.parse(sentence + b"\r\n")
        if rmc is None or rmc.status != "A" or getattr(rmc, "posMode", "") in _NOT_MEASURED_MODES:
            return None
        fix = Fix(datetime.combine(rmc.date, rmc.time, timezone.utc).timestamp(), float(rmc.lat), float(rmc.lon))
    except (NMEAMessageError, NMEAParseError, NMEATypeError, AttributeError, TypeError, ValueError):
        return None
    return fix if abs(fix.latitude) <= 90 and abs(fix.longitude) <= 180 else None


def read_fixes(path: Path) -> list[Fix]:
    """In time order."""
    with path.open("rb") as file:
        head = file.read(_CHUNK_BYTES)
        if _RMC.search(head):
            decoder = NmeaDecoder()
            chunks = chain([head], iter(lambda: file.read(_CHUNK_BYTES), b""))
            fixes = [fix for chunk in chunks for fix in decoder.feed(chunk)]
        else:
            fixes = _read_table(path)
    if not fixes:
        raise RailedgeError(f"{path} holds no valid fix.")
    return sorted({fix.time_s: fix for fix in fixes}.values(), key=lambda fix: fix.time_s)


def _read_table(path: Path) -> list[Fix]:
    table = read_named_columns(path, any_of=_LATITUDE_NAMES)
    time_name, latitude_name, longitude_name = map(table.first_of, (_TIME_NAMES, _LATITUDE_NAMES, _LONGITUDE_NAMES))
    kinds, statuses = table.texts("position_type"), table.texts("solution_status")
    times, dates = table.texts(time_name), table.texts("date")
    latitudes, longitudes = table.numbers(latitude_name).tolist(), table.numbers(longitude_name).tolist()
    rows = zip(table.rows, dates, times, latitudes, longitudes, kinds, statuses, strict=True)
    fixes = []
    for line, date, time, latitude, longitude, kind, status in rows:
        if "date" in table.names and ":" in time[:3]:  # a time of day alone
            time = f"{date} {time}"
        if (
            not any(map(str.isdigit, time))  # empty, or a row of totals
            or math.isnan(latitude + longitude)
            or latitude == longitude == 0  # what receivers give for no fix
            or kind.upper() in _NOT_MEASURED_TYPES
            or status.upper() not in _COMPUTED
        ):
            continue
        try:
            if abs(latitude) > 90 or abs(longitude) > 180:
                raise RailedgeError(f"{latitude:g}, {longitude:g} is not in decimal degrees.")
            fixes.append(Fix(parse_time(_in_iso_order(time)), latitude, longitude))
        except RailedgeError as error:
            raise RailedgeError(f"{path}, line {line}: {error}") from None
    if len({fix.time_s for fix in fixes}) < 0.9 * len(set(fixes)):
        raise RailedgeError(
            f"{path} gives different places for the same time. Save the times with their seconds and fractions."
        )
    return fixes


def _in_iso_order(time: str) -> str:
    """Rewrites 2026/03/14 and 14.03.2026. 03/04/2026 is left to be refused, since it can mean two dates."""
    time = re.sub(r"^(\d{4})/(\d\d)/(\d\d)", r"\1-\2-\3", time)
    return re.sub(r"^(\d\d)\.(\d\d)\.(\d{4})", r"\3-\2-\1", time)
