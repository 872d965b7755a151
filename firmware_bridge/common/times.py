"""Times as users type and read them."""

import re
from datetime import datetime, timezone
from enum import IntEnum

from railedge.firmware_bridge.common.messages import RailedgeError


class DatedBy(IntEnum):
    """Where a date came from, in order of trust."""

    NOTHING = 0
    SYSTEM = 1  # a clock that nothing steers, or a file's time
    NETWORK = 2
    GNSS = 3
    STATED = 4  # by the sender or the user


def parse_time(text: str) -> float:
    """ISO 8601 to seconds since 1970. A time with no zone is UTC."""
    try:
        # Python 3.10 reads neither Z nor a fraction that has other than three or six digits.
        padded = re.sub(r"\.(\d+)", lambda match: f".{match[1]:0<6.6}", text.strip().upper().replace("Z", "+00:00"))
        moment = datetime.fromisoformat(padded)
        time_s = moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    except ValueError:
        raise RailedgeError(f"{text!r} is not an ISO 8601 time. Write 2026-03-14 or 2026-03-14T09:30:00Z.") from None
    if not 0 <= time_s < 1e10:
        raise RailedgeError(f"the year in {text!r} is out of range. Use 1970 to 2285.")
    return time_s


def format_time(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
