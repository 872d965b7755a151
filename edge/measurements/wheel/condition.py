"""Judging a wheel by what was taken out of the vibration as its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from railedge.edge.measurements.medians import median
from railedge.edge.measurements.spectrum import BANDS_MM, BIN_CENTRES, iso_3095_um2
from railedge.edge.measurements.wheel.tracker import HIGHEST_POLYGON, STRETCH_M, Wheel
from railedge.firmware_bridge.blocks import Array

Condition = Literal["ok", "polygon", "flat", "rough"]
Gain = Callable[[float], Array]  # by bin at a speed: (m/s²)² for each µm²

_ORDERS = slice(3, 96)
_THIRD_OCTAVE = 0.2308  # its width, as a share of its middle
# In power, over the ISO 3095 curve. With no response the rail under the wheel stands in for that curve.
_POLYGON_OVER_ISO = 20.0
_ROUGH_OVER_ISO = 2.5
_FLAT_PEAKEDNESS = 5.5
_THROUGH_AXLE = 0.7  # of the opposite wheel's power


@dataclass(frozen=True)
class WheelState:
    circumference_m: float
    dominant_order: int
    condition: Condition
    roughness_um: float | None  # RMS at 30–1000 mm, if the car has a response

    def problem(self, side: str) -> str | None:
        faults = {
            "polygon": f"is out of round, with {self.dominant_order} waves around it",
            "flat": "has a flat",
            "rough": "has a rough tread",
        }
        return f"The {side} wheel {faults[self.condition]}. Have it inspected." if self.condition in faults else None


@dataclass(frozen=True)
class _Judged:
    state: WheelState
    power: float  # of the fault, in the box


def judge_wheels(wheels: Mapping[str, Wheel], gains: Mapping[str, Gain], scale: float) -> dict[str, WheelState]:
    """Takes the wheels of one axle, by side. `scale` is the car's own distance over the chainage's."""
    judged = {side: _judge(wheel, gains.get(side), scale) for side, wheel in wheels.items()}
    states = {}
    for side, own in judged.items():
        states[side] = own.state
        for other in judged.values():
            is_alike = other.state.condition == own.state.condition
            is_alike &= own.state.condition == "flat" or other.state.dominant_order == own.state.dominant_order
            if is_alike and own.state.condition != "rough" and own.power < _THROUGH_AXLE * other.power:
                states[side] = replace(own.state, condition="ok", roughness_um=None)
    return states


def _judge(wheel: Wheel, gain: Gain | None, scale: float) -> _Judged:
    order = np.arange(len(wheel.over_floor))[_ORDERS]
    wavenumbers = order / wheel.circumference_m
    power = np.array([np.maximum(each.power - each.floor, 0)[_ORDERS] for each in wheel.sightings])
    over_iso = np.maximum(wheel.over_floor[_ORDERS] - 1, 0) * wheel.circumference_m / STRETCH_M
    roughness_um = None
    if gain:
        gains = [np.interp(wavenumbers, BIN_CENTRES, gain(each.speed_mps)) for each in wheel.sightings]
        by_order_um2 = np.nan_to_num(median(power / gains))
        over_iso = by_order_um2 / (iso_3095_um2(wavenumbers) / (_THIRD_OCTAVE * order))
        roughness_um = float(np.sqrt(by_order_um2[wavenumbers < 1000 / 30].sum()))
    is_polygon = (wheel.is_lone & wheel.is_steady)[_ORDERS] & (order <= HIGHEST_POLYGON)
    is_polygon &= over_iso > _POLYGON_OVER_ISO
    dominant = int(np.argmax(over_iso * is_polygon if is_polygon.any() else over_iso * (order <= HIGHEST_POLYGON)))
    condition: Condition = "ok"
    if np.median([each.peakedness for each in wheel.sightings]) > _FLAT_PEAKEDNESS:
        condition = "flat"
    elif is_polygon.any():
        condition = "polygon"
    elif any(_is_rough(over_iso, wavenumbers, band) for band in ("30-100", "100-300")):
        condition = "rough"
    circumference_m = scale * float(np.median([each.circumference_m for each in wheel.sightings]))
    usual = median(power)
    fault_power = usual[dominant] if condition == "polygon" else np.exp(np.log(usual + 1e-20).mean())
    return _Judged(WheelState(circumference_m, int(order[dominant]), condition, roughness_um), float(fault_power))


def _is_rough(over_iso: Array, wavenumbers: Array, band: str) -> bool:
    short_mm, long_mm = BANDS_MM[band]
    inside = over_iso[(wavenumbers > 1000 / long_mm) & (wavenumbers < 1000 / short_mm)]
    return bool(np.minimum(inside, _POLYGON_OVER_ISO).mean() > _ROUGH_OVER_ISO)
