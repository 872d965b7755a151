"""Bearing folders of the IEEE PHM 2012 challenge: one file for each snapshot of a life."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.settings import STANDARD_GRAVITY

RATE_HZ = 25_600
WINDOW_SAMPLES = 2560
CHANNELS = ("horizontal", "vertical")
_FILE_NAME = re.compile(r"acc_(\d+)\.csv", re.IGNORECASE)
_FILE_INTERVAL_S = 10.0


@dataclass(frozen=True)
class Snapshot:
    path: Path
    age_s: float

    def read(self) -> Array:
        """Sample × channel, in m/s²."""
        try:
            lines = self.path.read_text(encoding="utf-8-sig").replace(";", ",").splitlines()
            g = np.loadtxt(lines, delimiter=",", ndmin=2) if any(lines) else np.empty((0, 0))
        except ValueError as error:
            raise RailedgeError(f"{self.path} is not a PHM 2012 snapshot: {error}") from None
        if g.shape != (WINDOW_SAMPLES, 6) or not np.isfinite(g).all():
            raise RailedgeError(f"{self.path} should hold {WINDOW_SAMPLES} rows of 6 numbers. Copy it again.")
        return (g[:, 4:] * STANDARD_GRAVITY).astype(np.float32)


def snapshots(folder: Path) -> list[Snapshot]:
    """In time order. Empty for a folder that is no bearing's."""
    numbered = [(int(match[1]), path) for path in folder.iterdir() if (match := _FILE_NAME.fullmatch(path.name))]
    return [Snapshot(path, (number - 1) * _FILE_INTERVAL_S) for number, path in sorted(numbered)]


def interval_s(life: list[Snapshot]) -> float:
    """10 s for the full set, and more for a thinned one."""
    return float(np.diff([snapshot.age_s for snapshot in life]).min()) if len(life) > 1 else _FILE_INTERVAL_S
