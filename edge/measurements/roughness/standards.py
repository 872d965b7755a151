"""Tabulated curves, in dB by third-octave wavelength, from the CNOSSOS-EU railway tables."""

import numpy as np

from railedge.firmware_bridge.blocks import Array

_WAVELENGTHS_MM = (10, 12.5, 16, 20, 25, 31.5, 40, 50, 63, 80, 100, 125, 160, 200, 250, 315, 400)
_ISO_3095_DB = (-8, -7.4, -6.8, -6.2, -5.6, -5, -3.2, -1.1, 0.9, 2.9, 4.9, 7, 9, 11, 13, 15, 17.1)
# For a 920 mm wheel under 50 kN.
_CONTACT_DB = (-17.7, -16.8, -12, -8, -5.3, -3.5, -1.3, -1.1, -0.6, -0.3, -0.1, -0.1, 0, 0, 0, 0, 0)


def _power_at(wavenumbers_per_m: Array, table_db: tuple[float, ...]) -> Array:
    log_mm = np.log(1000 / np.maximum(wavenumbers_per_m, 1e-9))
    return 10 ** (np.interp(log_mm, np.log(_WAVELENGTHS_MM), table_db) / 10)


def iso_3095_um2(wavenumbers_per_m: Array) -> Array:
    """The mean square, in a third of an octave, of ISO 3095:2013's smooth test track."""
    return _power_at(wavenumbers_per_m, _ISO_3095_DB)


def contact_filter(wavenumbers_per_m: Array, wheel_load_kn: float, wheel_diameter_m: float) -> Array:
    """The share of the roughness's power that the contact patch passes to the wheel.

    By Hertz's law, the patch grows with the cube root of load times wheel size.
    """
    patch_ratio = (wheel_load_kn / 50 * wheel_diameter_m / 0.92) ** (1 / 3)
    return _power_at(wavenumbers_per_m * patch_ratio, _CONTACT_DB)
