"""Finding lost samples from the chainage, on a feed that has no counter."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from railedge.firmware_bridge.blocks import Array

_NEIGHBOURS = 8
_LONGEST_HOLE_S = 30.0  # a longer leap is a change of position, and says nothing of samples


def find_holes(reported_m: Array, after_noise: Array, rate_hz: float) -> tuple[bool, int]:
    """Whether anything may be missing, and a lower bound on how many samples.

    A hole is a step well beyond its neighbours and the chainage's rounding. Unreadable input is
    taken for a hole unless the chainage is fine enough to show that nothing was lost there.
    """
    steps_m = np.diff(reported_m)
    moved = np.flatnonzero(steps_m)
    if len(moved) <= _NEIGHBOURS:
        return bool(after_noise[1:].any()), 0
    sizes_m = np.abs(steps_m[moved])
    doubtful = after_noise[1:][moved]
    is_fine = len(moved) == len(steps_m)
    unexplained = bool(after_noise[1:].any()) and not is_fine
    candidates = np.flatnonzero((sizes_m > 1.4 * sizes_m.min()) | doubtful)
    if not len(candidates):
        return unexplained, 0
    around = sliding_window_view(np.pad(sizes_m, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)[candidates]
    usual_m = np.sort(around, axis=1)[:, _NEIGHBOURS + 3]
    rounding_m = np.gcd.reduce(np.rint(sizes_m * 1e6).astype(np.int64)) / 1e6
    allowance_m = np.where(doubtful[candidates] & is_fine, 0.0, rounding_m)
    is_hole = sizes_m[candidates] > 1.5 * usual_m + allowance_m
    holes, usual_m = candidates[is_hole], usual_m[is_hole]
    if not len(holes):
        return unexplained, 0
    steady = np.delete(sizes_m, holes)
    mean_m = np.clip(steady.mean(), usual_m - rounding_m, usual_m + rounding_m)
    onward = np.sign(np.median(steps_m[moved])) * np.sign(steps_m[moved[holes]])
    lost = np.rint(sizes_m[holes] / mean_m - 1) * (len(steps_m) // len(moved))
    # A corrupted digit leaps out and back again, and the two cancel.
    return True, max(0, int((lost * onward)[lost <= _LONGEST_HOLE_S * rate_hz].sum()))
