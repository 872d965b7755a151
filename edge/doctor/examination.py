"""The checks in their order. If one fails or crashes, only those that need its result are skipped."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from railedge.edge.config import Config, StorageSettings, load_config
from railedge.edge.daemon.clock import is_synchronised
from railedge.edge.doctor import Finding, models, port_conflicts
from railedge.edge.doctor.bands import check_bands
from railedge.edge.doctor.board import check_clock, check_disk
from railedge.edge.doctor.feed import Reception, check_baud, check_feed, listen
from railedge.edge.doctor.log import check_log
from railedge.edge.doctor.port import check_access, check_holders, list_candidates
from railedge.edge.log.ownership import has_daemon
from railedge.edge.position.survey import Survey
from railedge.edge.runtimes.bundle import Bundle, load_bundle
from railedge.firmware_bridge.common.messages import RailedgeError


class _Skipped(Exception):
    pass


@dataclass
class Examination:
    config_path: Path
    log: Path
    port: Path | None = None
    bundle_path: Path | None = None
    speed_kmh: float | None = None
    seconds: float = 3.0
    root: Path = Path("/")

    def __post_init__(self) -> None:
        self._config: Config | None = None
        self._reception: Reception | None = None
        self._bundle: Bundle | None = None
        self._why_not_listen: str | None = "It needs a port that opens and is free."
        self._has_gpu = False

    def findings(self) -> Iterator[tuple[str, Finding]]:
        checks: dict[str, Callable[[], Iterable[Finding]]] = {
            "config": self._check_config,
            "port": self._check_port,
            "gnss": self._check_gnss,
            "drivers": lambda: port_conflicts.check_drivers(self.root),
            "ModemManager": lambda: [port_conflicts.check_modem_manager(self.port, self.root)],
            "brltty": lambda: [port_conflicts.check_brltty(self.root)],
            "nvgetty": lambda: [port_conflicts.check_nvgetty(self.port, self.root)],
            "feed": self._check_feed,
            "baud": lambda: [check_baud(self._needed_config(), self.port, self._reception)],
            "bands": lambda: check_bands(self._needed_config(), self.speed_kmh),
            "disk": lambda: check_disk(
                self.log, self._config.storage if self._config else StorageSettings(), self.root
            ),
            "clock": lambda: [check_clock(time.time(), is_synchronised(), self._config)],
            "log": lambda: [check_log(self.log)],
            "calibration": lambda: models.check_calibration(self.config_path, self._needed_config()),
            "bundle": self._check_bundle,
            "TensorRT": self._check_tensorrt,
            "engines": self._check_engines,
        }
        for name, check in checks.items():
            yield from ((name, finding) for finding in _guarded(check))

    def _needed_config(self) -> Config:
        if self._config is None:
            raise _Skipped("It needs the config.")
        return self._config

    def _check_config(self) -> Iterator[Finding]:
        config = self._config = load_config(self.config_path)
        Survey.load(config, self.config_path.parent, None)  # which reads the route
        sensor = config.sensor
        feed = f"{', '.join(channel.column for channel in sensor.channels)} as {sensor.format} at {sensor.rate_hz:g} Hz"
        yield Finding("ok", f"{self.config_path} is valid: {feed}, position by {config.position.source}.")

    def _check_port(self) -> Iterator[Finding]:
        if self.port is None:
            yield list_candidates(self.root)
            return
        access = check_access(self.port, self.root)
        yield access
        if access.verdict == "failed":
            return
        if held := check_holders(self.port, self.root):
            yield held
            if held.verdict == "ok":
                self._why_not_listen = "The daemon has the port. `railedge status` shows what it receives."
            return
        self._why_not_listen = None
        if has_daemon(self.log):
            yield Finding("warning", f"A daemon writes {self.log}, but is not seen to read this port.", "Check --port.")

    def _check_gnss(self) -> Iterator[Finding]:
        if self._config is None or self._config.position.source != "gnss":
            return
        if not self._config.position.gnss_port:
            found = "No GNSS port is set. `run` needs one, though recordings do not."
            yield Finding("failed" if self.port else "warning", found, "Set position.gnss_port.")
            return
        port = Path(self._config.position.gnss_port)
        access = check_access(port, self.root)
        yield access
        if access.verdict != "failed" and (held := check_holders(port, self.root)):
            yield held

    def _check_feed(self) -> Iterator[Finding]:
        config = self._needed_config()
        if self._why_not_listen or self.port is None:
            raise _Skipped(self._why_not_listen)
        self._reception = listen(self.port, config, self.seconds)
        yield from check_feed(self._reception, self.port, config)

    def _check_bundle(self) -> Iterator[Finding]:
        if self.bundle_path is None:
            raise _Skipped("No --models was given, so there is no life_left or chi_forecast.")
        self._bundle = load_bundle(self.bundle_path)
        yield from models.check_bundle(self._bundle, self.config_path if self._config else None)

    def _check_tensorrt(self) -> Iterator[Finding]:
        finding = models.check_tensorrt()
        self._has_gpu = finding.verdict == "ok"
        yield finding

    def _check_engines(self) -> Iterator[Finding]:
        if not (self._has_gpu and self._bundle and self._bundle.manifest.networks):
            raise _Skipped("They need TensorRT, and a bundle with a network.")
        yield models.check_engines(self._bundle, self._config.deadline_ms if self._config else float("inf"))


def _guarded(check: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except _Skipped as reason:
        yield Finding("skipped", str(reason))
    except RailedgeError as error:  # the daemon would stop with the same words, which end in the remedy
        cause, _, remedy = str(error).rpartition(". ")
        yield Finding("failed", f"{cause}.", remedy) if cause else Finding("failed", str(error), "Correct that.")
    except OSError as error:
        yield Finding("failed", str(error), "Check that path, and this user's permissions.")
    except Exception as error:
        yield Finding("failed", f"The check itself broke: {error!r}", "Report this as a fault of railedge.")
