"""Which wavelengths the sample rate can resolve, and up to which speed."""

import math
from collections.abc import Iterator

from railedge.edge.config import Config
from railedge.edge.doctor import Finding
from railedge.edge.measurements.spectrum import BANDS_MM, SAMPLES_PER_WAVE, top_speed_kmh

_SHORT_PITCH = "30-100"
_SLOW_KMH, _LINE_KMH = 40.0, 80.0


def check_bands(config: Config, speed_kmh: float | None) -> Iterator[Finding]:
    rate_hz, spacing_mm = config.sensor.rate_hz, config.layout.spacing_mm
    highest_hz = rate_hz / SAMPLES_PER_WAVE
    if spacing_mm is None:
        yield Finding("ok", f"At a fixed site, {rate_hz:g} Hz resolves vibration up to {highest_hz:,.0f} Hz.")
        return
    top_kmh = {
        band: top_speed_kmh(rate_hz, short_mm)
        for band, (short_mm, _) in BANDS_MM.items()
        if 2 * spacing_mm <= short_mm * 1.000001
    }
    tops = ", ".join(f"{band} mm up to {math.floor(kmh):,} km/h" for band, kmh in top_kmh.items())
    too_fine = "".join(f" track.spacing_mm is too coarse for {band} mm." for band in BANDS_MM if band not in top_kmh)
    yield Finding("ok", f"{rate_hz:g} Hz resolves {tops}.{too_fine}")

    limited = {*config.limits.rms_um, *config.limits.depth_um}
    if speed_kmh is None and top_kmh.get(_SHORT_PITCH, 0) >= _SLOW_KMH and limited <= top_kmh.keys():
        return
    at_kmh = speed_kmh or _LINE_KMH
    resolved = [band for band, kmh in top_kmh.items() if at_kmh <= kmh]
    shortest_mm = max(1000 * at_kmh / 3.6 / highest_hz, 2 * spacing_mm)
    found = f"At {at_kmh:g} km/h it sees only waves longer than {shortest_mm:,.0f} mm: "
    found += f"the bands {', '.join(resolved)} mm." if resolved else "no whole band."
    if at_kmh < config.track.min_speed_kmh and speed_kmh:
        yield Finding("failed", f"{at_kmh:g} km/h is under track.min_speed_kmh.", "Drive faster, or lower that.")
    elif missed := [band for band in BANDS_MM if band in {_SHORT_PITCH, *limited} and band not in resolved]:
        if _SHORT_PITCH in missed:
            found += " That is very little: it is blind to short-pitch corrugation, and such rail will look healthy."
        found += "".join(f" The limit on {band} mm can never be reached." for band in missed if band in limited)
        short_mm = BANDS_MM[missed[0]][0]
        remedy = f"Set track.spacing_mm to {short_mm / 2:g} or less."
        if missed[0] in top_kmh:
            needed_hz = math.ceil(rate_hz * at_kmh / top_kmh[missed[0]])
            remedy = f"For {missed[0]} mm at that speed, sample at {needed_hz:,} Hz or more."
        is_useless = not any(kmh >= (speed_kmh or config.track.min_speed_kmh) for kmh in top_kmh.values())
        yield Finding("failed" if is_useless else "warning", found, remedy)
    else:
        yield Finding("ok", found)
