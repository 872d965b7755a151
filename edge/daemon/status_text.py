"""A status in words."""

from typing import Any

from railedge.edge.measurements.wheel.condition import WheelState

_LINKS = {"ok": "good", "noisy": "noisy", "opening": "opening", "lost": "unplugged", "silent": "silent"}
_CLOCKS = {"nothing": "not set", "system": "unsynchronised", "network": "synchronised", "gnss": "from GNSS"}


def headline(status: dict[str, Any]) -> str:
    state = "Unwell" if status["problems"] else "Running" if status["running"] else "Not running"
    return f"{state}: {status['source']}, last heard {status['updated']}" if status["updated"] else "No run yet"


def facts(status: dict[str, Any]) -> dict[str, str]:
    found = {}
    if status["running"] and (position := status["position"]):
        at = "position unknown" if position["at_m"] is None else f"{position['at_m']:,.0f} m"
        speed = "" if position["speed_kmh"] is None else f", {position['speed_kmh']:.0f} km/h"
        found["Position"] = f"{position['line']}, {at}{speed}"
        found["Link"] = f"{_LINKS.get(status['link'], status['link'])}; clock {_CLOCKS[status['clock']]}"
    precisions = (f"{name} in {precision.upper()}" for name, precision in status["precisions"].items())
    found["Samples"] = "{samples_received:,} received, {samples_lost:,} lost".format(**status)
    found["Rejected"] = "{frames_rejected:,} lines or frames".format(**status)
    found["Passes"] = "{passes:,}, of which {deadline_misses:,} missed the {deadline_ms:g} ms deadline".format(**status)
    if status["passes_dropped"]:
        found["Passes"] += f"; {status['passes_dropped']:,} dropped"
    found["Backend"] = ", ".join([status["backend"], *precisions])
    if status["fallback_reason"]:
        found["Backend"] += f" ({status['fallback_reason']})"
    if wheels := {side: WheelState(**state) for side, state in status["wheels"].items()}:
        problems = [problem for side, state in wheels.items() if (problem := state.problem(side))]
        found["Wheels"] = " ".join(problems) or "good"
    if status["stale_segments"]:
        found["Stale"] = f"{status['stale_segments']:,} segments are not up to date yet"
    return found


def describe(status: dict[str, Any]) -> str:
    lines = [headline(status), *(f"{'Problem':10}{problem}" for problem in status["problems"])]
    lines += [f"{name:10}{text}" for name, text in facts(status).items()]
    if status["latency_ms"]["p50"] is not None:
        lines.append(f"\n{'ms':10}{'p50':>9}{'p99':>9}{'max':>9}")
        for name, spread in {"latency": status["latency_ms"], **status["stages_ms"]}.items():
            lines.append(f"{name:10}" + "".join(f"{value:9.2f}" for value in spread.values()))
    if status["events"]:
        lines += ["", *("{time}  {message}".format(**event) for event in status["events"])]
    return "\n".join(map(printable, "\n".join(lines).split("\n")))


def printable(text: str) -> str:
    """A line's name, or noise quoted from a port, must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
