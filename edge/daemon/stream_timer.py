"""A live stream's count of samples, held against the clock. Times here are uptimes."""

import secrets
import zlib
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from railedge.edge.config import Config
from railedge.edge.daemon.clock import SLACK_S, Timekeeper, doubt_about
from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.captures.notes import Dating
from railedge.firmware_bridge.common.times import DatedBy

_SLEW_S, _SLEW_EVERY_S = 0.5, 5.0
_LARGEST_DRIFT = 0.1  # a feed that gains more is a recording played fast, and keeps its own time
_WINDOW_S, _WINDOWS, _LONGEST_PAUSE_S = 3.0, 3, 1.5
_RATE_TOLERANCE = 0.05


class RateWatch:
    """Needs several windows in a row to agree, since a backlog or a stall skews one."""

    def __init__(self, rate_hz: float, first_index: int) -> None:
        self.wrong_hz: float | None = None
        self.right_until = first_index
        self._rate_hz = rate_hz
        self._counts: deque[tuple[float, int]] = deque(maxlen=_WINDOWS + 1)
        self._latest_s = 0.0

    def forget(self) -> None:
        self._counts.clear()

    def add(self, index: int, arrived_s: float) -> None:
        if arrived_s - self._latest_s > _LONGEST_PAUSE_S:
            self.forget()
        self._latest_s = arrived_s
        counts = self._counts
        if counts and arrived_s - counts[-1][0] < _WINDOW_S:
            return
        counts.append((arrived_s, index))
        rates_hz = [
            (counts[n][1] - counts[n - 1][1]) / (counts[n][0] - counts[n - 1][0]) for n in range(1, len(counts))
        ]
        if len(rates_hz) < _WINDOWS or max(rates_hz) > min(rates_hz) * (1 + _RATE_TOLERANCE):
            return
        mean_hz = sum(rates_hz) / _WINDOWS
        # It takes a nearer rate to be cleared than to be accused, so that a marginal one does not flicker.
        if abs(mean_hz / self._rate_hz - 1) <= _RATE_TOLERANCE * (0.8 if self.wrong_hz else 1):
            self.wrong_hz = None
            self.right_until = index
        else:
            self.wrong_hz = self.wrong_hz or mean_hz


class StreamTimer:
    """Time comes from the count. The clock places sample 0, and makes up for pauses and for drift."""

    def __init__(
        self,
        config: Config,
        clock: Timekeeper,
        report: Callable[[str, str], None],
        block: SampleBlock,
        arrived_s: float,
        *,
        is_paced: bool,
    ) -> None:
        self._config = config
        self._clock = clock
        self._report = report
        self._is_paced = is_paced
        self._began_s = self._slewed_s = self._latest_s = arrived_s
        self._skipped = 0
        self._zero_s = arrived_s - config.elapsed_s(block.first_index)
        self.rate = RateWatch(config.sensor.rate_hz, block.first_index)
        stated_s = block.stream.start_s
        if stated_s is not None and (block.stream.simulated or not doubt_about(stated_s, None)):
            # The same when it is replayed, but not when a sender whose clock has stopped starts again.
            first = block.part(0, 1)
            position = first.position is not None and first.position.tolist()
            checksum = zlib.crc32(repr((first.first_index, first.accel_ms2.tolist(), position)).encode())
            key = f"live-{stated_s!r}-{checksum:08x}"
            self.dating = Dating(start_s=stated_s, dated_by=DatedBy.STATED)
        else:
            key = secrets.token_hex(16)
            self.dating = Dating(start_s=self._zero_s, dated_by=DatedBy.NOTHING, run=clock.name)
        self.stream = replace(block.stream, acquisition=key)

    def redate(self) -> bool:
        """Whether the clock has found a better source."""
        if self._clock.dated_by <= self.dating.dated_by:
            return False
        self._amend(start_s=self._zero_s + self._clock.offset_s, dated_by=self._clock.dated_by)
        return True

    def add(self, block: SampleBlock, arrived_s: float) -> SampleBlock:
        """Gives the block as it is captured and logged."""
        self.redate()
        if self._config.position.source != "fixed":
            self._check_rate(block.end_index, arrived_s)
        elif not block.stream.counted:
            self._find_window(block.first_index, arrived_s)
        block = replace(block, stream=self.stream, first_index=block.first_index + self._skipped, notes=())
        self._keep_up(block, arrived_s)
        return block

    def _find_window(self, index: int, arrived_s: float) -> None:
        """A sender that has paused begins a window, which puts right a feed that was joined part-way."""
        config = self._config
        window = self._config.layout.points
        if arrived_s - self._latest_s > max(1.0, config.step_s / 2) + window / config.sensor.rate_hz:
            self._skipped += -(index + self._skipped) % window
        self._latest_s = arrived_s

    def _keep_up(self, block: SampleBlock, arrived_s: float) -> None:
        dating = self.dating
        if dating.dated_by is DatedBy.STATED:
            return
        counted_s = dating.start_s + dating.lag_s + self._config.elapsed_s(block.end_index - 1)
        behind_s = arrived_s + self._clock.offset_s - counted_s
        is_drift = SLACK_S < -behind_s < _LARGEST_DRIFT * (arrived_s - self._began_s)
        if behind_s > SLACK_S:
            self._amend(lag_s=dating.lag_s + behind_s)
        elif is_drift and arrived_s - self._slewed_s > _SLEW_EVERY_S:  # gently, so that passes keep their order
            self._slewed_s = arrived_s
            self._amend(lag_s=dating.lag_s - _SLEW_S)

    def _check_rate(self, index: int, arrived_s: float) -> None:
        before_hz = self.rate.wrong_hz
        rate_hz = self._config.sensor.rate_hz
        self.rate.add(index, arrived_s)
        if (found_hz := self.rate.wrong_hz) == before_hz:
            return
        if found_hz:
            remedy = "Correct it, unless the baud rate is too low to carry them all."
            self._report(
                "wrong_rate", f"Samples arrive at {found_hz:.0f} Hz, but sensor.rate_hz is {rate_hz:g}. {remedy}"
            )
        else:
            self._report("right_rate", f"Samples arrive at {rate_hz:g} Hz again.")
        if self._is_paced:  # the writer of a pseudo-terminal may go at any pace
            self._amend(wrong_rate_from=self.rate.right_until if found_hz else None)

    def _amend(self, **changes: object) -> None:
        self.dating = self.dating.model_copy(update=changes)
