"""The state of the link, with one message for each change of it."""

from collections.abc import Callable

from railedge.edge.config import Config

_PATIENCE_S = 3.0
_GRACE_S = 27.0  # a sender that is restarting is no cause to call anyone
_CLEAN_S = 60.0
_FIRST_SAMPLE_S = 1.0  # a sender that wakes needs a moment to finish its first frame or line
_MESSAGES = {
    "lost": "The port has gone. Waiting for it to return.",
    "silent": "The port is open, but nothing arrives. Check the sensor's supply and cable.",
    "unreadable": "Bytes arrive, but no samples. Check sensor.format ({sensor.format}), sensor.baud ({sensor.baud}) "
    "and sensor.columns against what the sensor sends.",
    "noisy": "Some input is unreadable: noise on the line, or the banner of a sender that restarted.",
    "ok": "Samples are arriving cleanly.",
}
FLOWING = ("ok", "noisy")


class LinkWatch:
    def __init__(self, config: Config, report: Callable[[str, str], None], now_s: float) -> None:
        self.state = "opening"
        self.has_ever_flowed = False
        self._sensor = config.sensor
        self._report = report
        self._patience_s = _PATIENCE_S + 2 * (config.position.interval_s or 0.0)
        self._samples_s = self._bytes_s = now_s
        self._noise_s = -_CLEAN_S
        self._unreadable_bytes = 0
        self._unreadable_since_s = now_s
        self._message = ""

    def problem(self, now_s: float) -> str | None:
        is_brief = self.state == "silent" and now_s - self._samples_s < self._patience_s + _GRACE_S
        return None if self.state in (*FLOWING, "opening") or is_brief else self._message

    def on_lost(self) -> None:
        self._enter("lost")

    def on_restored(self, now_s: float) -> None:
        self.state = "opening"
        self._samples_s = now_s
        self._unreadable_bytes = 0
        self._report("link_restored", "The port is back.")

    def on_misfit(self, message: str) -> None:
        self._enter("unreadable", f"The feed no longer fits the config: {message}")

    def on_input(self, now_s: float, size: int, *, has_samples: bool, has_noise: bool) -> None:
        self._bytes_s = now_s
        if not has_samples:
            if not self._unreadable_bytes:
                self._unreadable_since_s = now_s
            self._unreadable_bytes += size
        if has_noise and self.state in FLOWING:  # a feed that is joined part-way begins with a fragment
            self._noise_s = now_s
        if has_samples:
            self._samples_s = now_s
            self._unreadable_bytes = 0
            self.has_ever_flowed = True
            state = "noisy" if now_s - self._noise_s < _CLEAN_S else "ok"
            self.state = state if self.state == "opening" else self.state
            self._enter(state)

    def check(self, now_s: float) -> None:
        if self.state == "silent" and now_s - self._unreadable_since_s < _FIRST_SAMPLE_S:
            return
        if self.state != "lost" and now_s - self._samples_s > self._patience_s:
            is_talking = self._unreadable_bytes and now_s - self._bytes_s < self._patience_s
            # Stray bytes on a dead line must not flip the state to and fro.
            self._enter("unreadable" if is_talking or self.state == "unreadable" else "silent")

    def on_end(self) -> None:
        if self._unreadable_bytes and not self.has_ever_flowed:
            self._enter("unreadable")

    def _enter(self, state: str, message: str | None = None) -> None:
        if state != self.state:
            self.state = state
            self._message = message or _MESSAGES[state].format(sensor=self._sensor)
            self._report(f"link_{state}", self._message)
