"""Whether results would get the right date."""

from railedge.edge.config import Config
from railedge.edge.daemon.clock import doubt_about
from railedge.edge.doctor.findings import Finding
from railedge.firmware_bridge.common.times import format_time


def check_clock(now_s: float, is_synchronised: bool, config: Config | None) -> Finding:
    has_gnss = config is not None and config.position.source == "gnss"
    remedy = "Run `sudo timedatectl set-ntp true` where there is a network, and fit the clock's backup battery."
    if doubt := doubt_about(now_s, None):
        if has_gnss:
            return Finding("warning", f"{doubt}. Passes stay undated until GNSS has a fix.", remedy)
        return Finding("failed", f"{doubt}, so passes would get no date.", remedy)
    reading = f"It reads {format_time(round(now_s))}"
    if is_synchronised:
        return Finding("ok", f"{reading}, and is synchronised.")
    if has_gnss:
        return Finding("ok", f"{reading}. It is not synchronised, but GNSS will date the passes.")
    return Finding("warning", f"{reading}, and nothing keeps it right. Check that against a watch.", remedy)
