"""The pipeline fed from a serial port, until it is told to stop."""

import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from systemd_watchdog.systemd_watchdog import WatchDog

from railedge.edge.daemon.buffered_log import BufferedLog
from railedge.edge.daemon.captures import CaptureStore, captures_path
from railedge.edge.daemon.feed import Arrival, LiveFeed, open_feed
from railedge.edge.daemon.rules_watch import RulesWatch
from railedge.edge.log.runs import Position, RunStatus, last_dated_run_s
from railedge.edge.pipeline.files import open_networks
from railedge.edge.pipeline.guidance import told_place
from railedge.edge.pipeline.installation import Installation
from railedge.edge.pipeline.log_writer import CAR_CHANGED, LogWriter
from railedge.edge.pipeline.pipeline import Pipeline
from railedge.edge.pipeline.recorded_runs import require_tacho
from railedge.firmware_bridge.captures.notes import Note
from railedge.firmware_bridge.common.messages import RailedgeError, logger

if TYPE_CHECKING:
    from railedge.edge.runtimes.networks import Backend, Networks

_BEAT_S = 0.5
_CATCH_UP_AT_STOP_S = 5.0
_FASTEST_KMH = 600.0


def run_daemon(
    installation: Installation,
    port: str,
    log_path: Path,
    start_m: float | None = None,
    backend: "Backend" = "auto",
    *,
    wait_for_port: bool = False,
    trust_clock: bool = False,
) -> RunStatus:
    config = installation.site.config
    if config.position.source == "gnss" and not config.position.gnss_port:
        raise RailedgeError('position.source = "gnss" needs position.gnss_port to run live.')
    if start_m is not None:
        require_tacho(config)
    last_run_s = None if trust_clock else last_dated_run_s(log_path)
    with (
        open_networks(installation, backend) as networks,
        open_feed(port, config, wait=wait_for_port, last_run_s=last_run_s) as feed,
        closing(Daemon(installation, networks, feed, port, log_path)) as daemon,
    ):
        feed.told = told_place(start_m)
        daemon.serve()
    return daemon.status


class Daemon:
    def __init__(
        self, installation: Installation, networks: "Networks | None", feed: LiveFeed, port: str, log_path: Path
    ) -> None:
        self._config = installation.site.config
        self.status = RunStatus(source=port, deadline_ms=self._config.deadline_ms)
        self._feed = feed
        self._systemd = WatchDog()
        self._log = BufferedLog(
            log_path,
            lambda: LogWriter(self._pipeline.installation, networks, log_path, self.status, feed.clock.now_s),
            lambda kind, message: self._pipeline.report(kind, message),
        )
        self._pipeline = Pipeline(installation, networks, self.status, self._log.submit, feed.clock.now_s)
        feed.report = self._pipeline.report
        self._captures = CaptureStore(captures_path(log_path), self._config, self._head, self._pipeline.report)
        self._rules_watch = RulesWatch(installation, self._pipeline.report)
        self._beat_s = 0.0
        self._has_stale_rows = False
        self._dated_by = feed.clock.dated_by
        self._car_problems: list[str] = []
        self._seen: tuple[int, float] | None = None  # samples received and chainage, at the last beat

    def serve(self) -> None:
        self._captures.yield_room()
        self._feed.clock.check_system_clock()
        self._refresh_status()
        self._log.start()
        logger.info(f"Reading {self.status.source}.")
        self._systemd.ready()
        try:
            for arrival in self._feed.arrivals():
                if arrival:
                    self._take(arrival)
                else:
                    self._use_pause()
            self._pipeline.end_stream()
            self._refresh_status()
        finally:
            self._log.store_all()
        if lost := self._log.passes_waiting:
            raise RailedgeError(
                f"the log could not be written to the end, and {lost:,} passes are lost. "
                "`railedge analyze` of the raw captures gives back those that were captured."
            )
        self._log.use(lambda writer: writer.finish(_CATCH_UP_AT_STOP_S))

    def close(self) -> None:
        self._captures.close()
        self._log.close()

    def _take(self, arrival: Arrival) -> None:
        if not self._pipeline.is_reading(arrival.block.stream):
            self._pipeline.begin_stream(arrival.block, keeps_leg=True)
        self._captures.write(arrival.block, self._feed.clock.now_s())
        self._pipeline.push(arrival.block, arrival.arrived_ns, arrival.decode_ms, is_overdue=arrival.is_overdue)
        self._log.flush()

    def _use_pause(self) -> None:
        """Stale rows get a slice of work at each beat. While more is left, they get all the time the port leaves."""
        if time.monotonic() - self._beat_s >= _BEAT_S:
            self._beat()
            self._has_stale_rows = bool(self._log.use(LogWriter.catch_up_a_little))
        while self._has_stale_rows and self._feed.is_idle and time.monotonic() - self._beat_s < _BEAT_S:
            self._has_stale_rows = bool(self._log.use(LogWriter.catch_up_a_little))

    def _head(self) -> Note:
        return Note(dating=self._feed.dating, whereabouts=self._pipeline.whereabouts())

    def _beat(self) -> None:
        self._beat_s = time.monotonic()
        self._systemd.notify()
        self._refresh_status()
        self._log.check_file()
        if self._log.is_failing:
            self._captures.yield_room()
        self._pipeline.installation = self._rules_watch.latest()
        self._log.use(self._tend)

    def _tend(self, writer: LogWriter) -> None:
        writer.use_rules(self._pipeline.installation.rules)
        self._feed.told = writer.beat() or self._feed.told
        self._car_problems = [CAR_CHANGED] if writer.car_has_changed else []

    def _refresh_status(self) -> None:
        feed = self._feed
        status = self.status
        if feed.clock.dated_by != self._dated_by:
            self._dated_by = feed.clock.dated_by
            for stream, dating in feed.redated():
                self._pipeline.redate(stream, dating)
        status.frames_rejected = feed.decoder.rejected
        status.link = feed.link.state
        status.clock = feed.clock.dated_by.name.lower()
        status.problems = (
            feed.problems() + self._pipeline.alerts.problems() + self._car_problems + self._rules_watch.problems
        )
        place = self._pipeline.whereabouts()
        before = self._seen
        self._seen = None if place.at_m is None else (status.samples_received, place.at_m)
        speed_kmh = None
        if self._seen and before and (samples := self._seen[0] - before[0]):
            speed_kmh = round(3.6 * abs(self._seen[1] - before[1]) / samples * self._config.sensor.rate_hz, 1)
        status.position = Position(
            line=place.line or self._config.track.line,
            at_m=place.at_m and round(place.at_m, 1),
            speed_kmh=speed_kmh if (speed_kmh or 0) < _FASTEST_KMH else None,
        )
