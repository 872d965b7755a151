"""Faults that someone must put right, each told once for as long as it lasts."""

from collections.abc import Callable

from railedge.edge import quality
from railedge.edge.passes.rail_pass import Pass

_SOUND_PASSES_TO_BE_WELL, _SOUND_PASSES_TO_CLEAR = 2, 40
_REMEDIES = {
    quality.DEAD_CHANNEL: "A channel is dead. Check its cable and its supply.",
    quality.STUCK_CHANNEL: "A channel holds one value for part of a pass. Look for a loose connector.",
    quality.CLIPPED: "A channel is clipping. Fit a sensor with a wider range, or drive more slowly.",
    quality.WRONG_RATE: "The sample rate does not fit. Check sensor.rate_hz, position.unit and position.speed_unit.",
}


class FaultAlerts:
    def __init__(self, report: Callable[[str, str], None]) -> None:
        self._report = report
        self._sound_since: dict[tuple[str, str], int] = {}  # by side and fault

    def problems(self) -> list[str]:
        """The faults that the latest passes still show."""
        present = (key for key, sound in self._sound_since.items() if sound < _SOUND_PASSES_TO_BE_WELL)
        return [f"On the car's {side}: {_REMEDIES[fault]}" for side, fault in present]

    def add(self, passes: list[Pass]) -> None:
        for rail_pass in passes:
            side, segment = rail_pass.side, rail_pass.segment
            for fault in _REMEDIES.keys() & rail_pass.faults:
                if self._sound_since.get((side, fault), _SOUND_PASSES_TO_CLEAR) >= _SOUND_PASSES_TO_CLEAR:
                    self._report(fault, f"From {segment.start_m:g} m, on the car's {side}: {_REMEDIES[fault]}")
                self._sound_since[side, fault] = 0
            for key in self._sound_since:
                self._sound_since[key] += key[0] == side and not rail_pass.faults
