"""UTC on a board whose clock may wake in 1970, run stale, or jump.

Time is the uptime plus an offset. The offset comes from the best source so far, and only a better one may
move it far. So a jump of the system clock changes nothing, and a correction applies to the whole run alike.
"""

import ctypes
import secrets
import time
from collections.abc import Callable

from railedge.firmware_bridge.common.times import DatedBy, format_time
from railedge.firmware_bridge.gnss import Fix

# 2020. Earlier is a clock that was never set, or a receiver whose week number has rolled over.
EARLIEST_S = 1_577_836_800
SLACK_S = 10.0
_BEFORE_LOG_S, _AFTER_LOG_S = 3600.0, 2 * 365 * 86_400.0
_LATEST_S = 4_102_444_800  # 2100
_ADJTIMEX, _TIME_ERROR = ctypes.CDLL(None).adjtimex, 5
_SOURCES = {DatedBy.SYSTEM: "the system clock", DatedBy.NETWORK: "the synchronised clock", DatedBy.GNSS: "GNSS"}


def uptime_s() -> float:
    """The same in every process, and it counts time asleep."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def is_synchronised() -> bool:
    """Whether NTP or the like is steering the system clock."""
    return _ADJTIMEX(ctypes.create_string_buffer(512)) not in (-1, _TIME_ERROR)


def doubt_about(time_s: float, last_run_s: float | None) -> str | None:
    """Why a clock that reads this time cannot be right."""
    if not EARLIEST_S <= time_s < _LATEST_S:
        return f"The clock reads {format_time(max(time_s, 0))}"
    if last_run_s and not -_BEFORE_LOG_S <= time_s - last_run_s <= _AFTER_LOG_S:
        return f"The clock reads {format_time(time_s)}, but the log was last written at {format_time(last_run_s)}"
    return None


class Timekeeper:
    def __init__(self, last_run_s: float | None, report: Callable[[str, str], None]) -> None:
        self.dated_by = DatedBy.NOTHING
        self.offset_s = 0.0
        self.name = secrets.token_hex(4)
        self._last_run_s = last_run_s
        self._report = report
        self._system: tuple[float, bool] | None = None  # its offset, and whether it was synchronised
        self._latest_fix_s = 0.0
        self._gnss_disagrees = False

    def now_s(self) -> float:
        return uptime_s() + self.offset_s

    def check_system_clock(self) -> None:
        now_s = time.time()
        synchronised = is_synchronised()
        before = self._system
        offset_s = now_s - uptime_s()
        self._system = (offset_s, synchronised)
        jump_s = offset_s - before[0] if before else 0.0
        has_become_synchronised = synchronised and not (before and before[1])
        # A stale clock must not become believable just by running on.
        if before and abs(jump_s) <= SLACK_S and not has_become_synchronised:
            return
        doubt = doubt_about(now_s, None if synchronised else self._last_run_s)
        source = DatedBy.NOTHING if doubt else DatedBy.NETWORK if synchronised else DatedBy.SYSTEM
        if source > self.dated_by:
            self._adopt(source, offset_s, is_news=before is not None)
        elif self.dated_by is DatedBy.NOTHING:
            remedy = "Set the clock, or if it is right, start with --trust-clock."
            self._report("undated", f"{doubt}. Passes stay undated until GNSS or the clock gives the time. {remedy}")
        elif abs(jump_s) > SLACK_S and abs(offset_s - self.offset_s) > SLACK_S:
            kept = f"Passes keep the time from {_SOURCES[self.dated_by]} as it ran before"
            self._report("clock_jump", f"The system clock jumped by {jump_s:+.0f} s. {kept}, until a restart.")

    def add_fix(self, fix: Fix, taken_uptime_s: float) -> None:
        """A fix counts only if it follows on from the one before."""
        follows = 0 < fix.time_s - self._latest_fix_s <= SLACK_S
        self._latest_fix_s = fix.time_s
        if not follows or doubt_about(fix.time_s, None):
            return
        offset_s = fix.time_s - taken_uptime_s
        if self.dated_by < DatedBy.GNSS:
            self._adopt(DatedBy.GNSS, offset_s, is_news=True)
        elif abs(offset_s - self.offset_s) <= SLACK_S:
            self.offset_s = offset_s
            self._gnss_disagrees = False
        elif not self._gnss_disagrees:
            self._gnss_disagrees = True
            self._report("clock_jump", f"GNSS time jumped by {offset_s - self.offset_s:+.0f} s, which is ignored.")

    def _adopt(self, source: DatedBy, offset_s: float, *, is_news: bool) -> None:
        self.dated_by = source
        self.offset_s = offset_s
        if is_news:
            self._report("dated", f"This run is now dated by {_SOURCES[source]}: it is {format_time(self.now_s())}.")
