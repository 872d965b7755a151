"""A file of fixes: a receiver's NMEA log, or a CSV table."""

import math
import re
from itertools import chain
from pathlib import Path

from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.common.times import parse_time
from railedge.firmware_bridge.gnss.nmea import Fix, NmeaDecoder
from railedge.firmware_bridge.recordings.named_columns import read_named_columns

_NAMES = (
    ("utc", "time_utc", "timestamp", "datetime", "time"),
    ("latitude", "lat"),
    ("longitude", "lon", "lng", "long"),
)
_RMC = re.compile(rb"\$[A-Z]{2}RMC,")
_CHUNK_BYTES = 1 << 20
# NovAtel's words for a position that was dead-reckoned or that it does not trust.
_NOT_MEASURED = ("NONE", "PROPAGATED")
_COMPUTED = ("", "SOL_COMPUTED")


def read_fixes(path: Path) -> list[Fix]:
    """In time order."""
    with path.open("rb") as file:
        head, decoder = file.read(_CHUNK_BYTES), NmeaDecoder()
        chunks = chain([head], iter(lambda: file.read(_CHUNK_BYTES), b""))
        fixes = [fix for chunk in chunks for fix in decoder.feed(chunk)] if _RMC.search(head) else _read_table(path)
    if not fixes:
        raise RailedgeError(f"{path} holds no valid fix.")
    return sorted({fix.time_s: fix for fix in fixes}.values(), key=lambda fix: fix.time_s)


def _read_table(path: Path) -> list[Fix]:
    table = read_named_columns(path, any_of=_NAMES[1])
    time_name, *place_names = (table.first_of(names) for names in _NAMES)
    kinds, statuses = (
        table.texts(name) if name in table.names else [""] * len(table.rows)
        for name in ("position_type", "solution_status")
    )
    fixes = []
    times = table.texts(time_name)
    if "date" in table.names:
        times = [
            f"{date} {time}" if ":" in time[:3] else time for date, time in zip(table.texts("date"), times, strict=True)
        ]
    columns = (times, *(table.numbers(name).tolist() for name in place_names), kinds, statuses)
    for line, time, latitude, longitude, kind, status in zip(table.rows, *columns, strict=True):
        if (
            not any(map(str.isdigit, time))  # empty, or a row of totals
            or math.isnan(latitude + longitude)
            or latitude == longitude == 0  # what receivers give for no fix
            or kind.upper() in _NOT_MEASURED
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
    """2026/03/14 and 14.03.2026 have one reading each, which 03/04/2026 has not."""
    time = re.sub(r"^(\d{4})/(\d\d)/(\d\d)", r"\1-\2-\3", time)
    return re.sub(r"^(\d\d)\.(\d\d)\.(\d{4})", r"\3-\2-\1", time)
