"""NMEA 0183 to fixes. RMC is the sentence that is read, since it alone has both date and position."""

import re
from dataclasses import dataclass
from datetime import datetime, timezone

from pynmeagps import NMEAMessageError, NMEAParseError, NMEAReader, NMEATypeError

# A sentence is sought by its form, because receivers mix in binary messages and fragments.
_SENTENCE = re.compile(rb"\$[A-OQ-Z][A-Z]RMC,[ -#%-)+-~]{10,140}\*[0-9A-Fa-f]{2}")
_LONGEST_SENTENCE = 160
_NOT_MEASURED = ("E", "M", "N", "S")  # estimated, manual, none, simulated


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
        if rmc is None or rmc.status != "A" or getattr(rmc, "posMode", "") in _NOT_MEASURED:
            return None
        fix = Fix(datetime.combine(rmc.date, rmc.time, timezone.utc).timestamp(), float(rmc.lat), float(rmc.lon))
    except (NMEAMessageError, NMEAParseError, NMEATypeError, AttributeError, TypeError, ValueError):
        return None
    return fix if abs(fix.latitude) <= 90 and abs(fix.longitude) <= 180 else None
