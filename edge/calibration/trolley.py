"""A direct measurement of the calibration stretch: a trolley's profile, or its spectrum."""

from pathlib import Path

import numpy as np
from scipy import signal

from railedge.edge.measurements import spectrum
from railedge.edge.passes.rail_pass import Segment
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.recordings.named_columns import read_named_columns
from railedge.firmware_bridge.settings import RAILS

_MAX_LEVEL_DB = 200


class Trolley:
    """A table of chainage_m with left_um and right_um, or of wavelength_mm with left_db and right_db."""

    def __init__(self, path: Path) -> None:
        table = read_named_columns(path, any_of=("chainage_m", "wavelength_mm"))
        self._is_profile = "chainage_m" in table.names
        axis, unit = ("chainage_m", "um") if self._is_profile else ("wavelength_mm", "db")
        along = table.numbers(axis)
        self._rails: dict[str, tuple[Array, Array]] = {}
        for rail in RAILS:
            if f"{rail}_{unit}" in table.names:
                values = table.numbers(f"{rail}_{unit}")
                known = np.flatnonzero(np.isfinite(along + values))
                known = known[np.argsort(along[known])]
                if len(np.unique(along[known])) < 0.9 * len(known):
                    raise RailedgeError(f"{path} repeats values of {axis}. Give one run, with all its decimals.")
                if not self._is_profile and (np.abs(values[known]) > _MAX_LEVEL_DB).any():
                    raise RailedgeError(f"{path} has a {rail}_db beyond ±{_MAX_LEVEL_DB}. Give dB re 1 µm.")
                if len(known) >= 3:
                    self._rails[rail] = along[known], values[known]
        if not self._rails:
            raise RailedgeError(f"{path} has {axis}, but no values under left_{unit} or right_{unit}.")
        if not self._is_profile and np.nanmin(along) <= 0:
            raise RailedgeError(f"{path} has a wavelength_mm that is not above 0.")

    def covers(self, segment: Segment) -> bool:
        if segment.rail not in self._rails or not self._is_profile:
            return segment.rail in self._rails
        along_m = self._within(segment)[0]
        gaps_m = np.diff(np.concatenate(([segment.start_m], along_m, [segment.end_m])))
        return bool(gaps_m.max() < 0.05)

    def bins_um2(self, segment: Segment) -> Array:
        """The mean square in each bin, or NaN where the trolley did not measure."""
        if not self._is_profile:
            wavelengths_mm, levels_db = self._rails[segment.rail]
            at, known = np.log10(1000 / spectrum.BIN_CENTRES), np.log10(wavelengths_mm)
            power = 10 ** (np.interp(at, known, levels_db) / 10) / 4
            return np.where((at > known[0] - 0.05) & (at < known[-1] + 0.05), power, np.nan)
        along_m, profile_um = self._within(segment)
        even_um = np.interp(np.linspace(along_m[0], along_m[-1], len(along_m)), along_m, profile_um)
        length_m = segment.end_m - segment.start_m
        power = spectrum.power_spectrum(signal.detrend(even_um))
        return spectrum.bin_power(power, length_m, len(along_m) / length_m / spectrum.SAMPLES_PER_WAVE)

    def _within(self, segment: Segment) -> tuple[Array, Array]:
        along_m, profile_um = self._rails[segment.rail]
        inside = slice(*np.searchsorted(along_m, [segment.start_m, segment.end_m]))
        return along_m[inside], profile_um[inside]
