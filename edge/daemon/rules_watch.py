"""Taking up new limits and calibrations while the daemon runs."""

from collections.abc import Callable

from railedge.edge.calibration.calibration_file import calibration_path
from railedge.edge.pipeline.installation import Installation, with_present_rules
from railedge.firmware_bridge.common.messages import RailedgeError


class RulesWatch:
    def __init__(self, installation: Installation, report: Callable[[str, str], None]) -> None:
        self.problems: list[str] = []
        self._installation = installation
        self._report = report
        self._last_look: list[tuple[int, int]] | None = None
        self._last_read: list[tuple[int, int]] | None = None

    def latest(self) -> Installation:
        """Files are read once they look the same twice in a row, since an editor may be half way through one."""
        config_path = self._installation.site.config_path
        try:
            states = [path.stat() for path in (config_path, calibration_path(config_path)) if path.exists()]
            look = [(state.st_ctime_ns, state.st_size) for state in states]
            is_settled = look == self._last_look
            self._last_look = look
            if is_settled and look != self._last_read:
                self._last_read = look
                self._take(with_present_rules(self._installation))
        except (RailedgeError, OSError) as error:
            problem = f"The daemon keeps its limits and calibration: {error}"
            if self.problems != [problem]:
                self.problems = [problem]
                self._report("rules_refused", problem)
        return self._installation

    def _take(self, installation: Installation) -> None:
        if self._installation.rules.calibration_id and not installation.rules.calibration_id:
            raise RailedgeError("calibration.json is gone. Put it back, or restart the daemon to measure without it.")
        self.problems = []
        if installation.rules.id != self._installation.rules.id:
            self._installation = installation
            self._report(
                "new_rules", "The limits or the calibration have changed. The log is being brought up to date."
            )
