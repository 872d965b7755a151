"""The demo's two simulated lines: a short one to train on, and the one in service."""

import numpy as np

from railedge.firmware_bridge.settings import RAILS
from railedge.train.simulation.track import Grinding, Patch, Track

TRAINING_DAYS = range(0, 320, 7)
SERVICE_DAYS = range(0, 365, 28)
GRINDING = Grinding(day=266, from_m=1150, to_m=1400)
_TRAINING_M, _SERVICE_M, _SEGMENT_M = 250.0, 3000.0, 25.0


def training_line() -> Track:
    """Every segment wears out, each at its own pace."""
    uniform = np.random.default_rng(46).uniform
    patches = [
        Patch(rail, start_m, start_m + _SEGMENT_M, uniform(50, 90), uniform(2, 3), doubling_days=uniform(40, 75))
        for rail in RAILS
        for start_m in np.arange(0, _TRAINING_M, _SEGMENT_M).tolist()
    ]
    return Track(_TRAINING_M, 46, patches)


def service_line() -> Track:
    """Mostly healthy, with corrugation in its curves. The fastest patch is ground in the autumn of its year."""
    patches = [
        Patch("left", 400, 550, wavelength_mm=62, initial_um=2.5, doubling_days=75),
        Patch("right", 775, 850, wavelength_mm=78, initial_um=2.0, doubling_days=128),
        Patch("left", 1200, 1350, wavelength_mm=55, initial_um=3.0, doubling_days=50),
        Patch("right", 1700, 1900, wavelength_mm=70, initial_um=2.5, doubling_days=65),
        Patch("left", 2150, 2250, wavelength_mm=84, initial_um=2.2, doubling_days=108),
        Patch("right", 2600, 2650, wavelength_mm=58, initial_um=2.8, doubling_days=86),
    ]
    return Track(_SERVICE_M, 22, patches, [GRINDING])


def true_state(track: Track, rail: str, at_m: float, limit_um: float) -> tuple[float, int] | None:
    """The patch's mean RMS on the last day, and the day on which it reaches the limit. None on healthy rail."""
    for patch in track.patches:
        if patch.rail == rail and patch.start_m <= at_m < patch.end_m:
            ground = GRINDING.day if GRINDING.from_m <= at_m < GRINDING.to_m else None
            limit_day = next(day for day in range(10_000) if patch.rms_um(day, ground) >= limit_um)
            return patch.rms_um(SERVICE_DAYS[-1], ground), limit_day
    return None
