"""Finding the wheel's true diameter, from a known distance or from GNSS."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from railedge.edge.calibration.calibration_file import WheelCalibration
from railedge.edge.config import Config
from railedge.edge.position.fix_filter import LONGEST_INTERVAL_S
from railedge.edge.position.odometer import Odometer
from railedge.edge.position.route import earth_xyz
from railedge.edge.position.samples import Samples
from railedge.firmware_bridge.blocks import Array, SampleBlock
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.gnss import Fix

SHORTEST_M = 100.0
WEAR_TOLERANCE = 0.1
_CHORD_M = 60.0  # much longer than the noise of a fix, and much shorter than a curve
_FEWEST_CHORDS = 10
_READINGS_PER_S = 20


@dataclass(frozen=True)
class Roll:
    """The odometer's readings over a run, by the config's diameter."""

    index: Array
    odometer_m: Array


def read_roll(blocks: Iterable[SampleBlock], config: Config) -> Roll:
    if not config.position.has_tacho:
        raise RailedgeError("this config has no tachometer, so there is no wheel to calibrate.")
    odometer = Odometer(config.sensor.rate_hz, config.position.m_per_count(), config.position.counter_bits)
    stride = math.ceil(config.sensor.rate_hz / _READINGS_PER_S)
    readings = []
    stream = None
    for block in blocks:
        parts = odometer.push(Samples.of(block, 0))
        stream = stream or block.stream
        if any(part is None for part in parts) or block.stream is not stream:
            raise RailedgeError("the tachometer's count broke off. Check its cable and position.counter_bits.")
        readings += [np.stack([part.index[::stride], part.odometer_m[::stride]]) for part in parts if part]
    readings += [np.stack([part.index[-1:], part.odometer_m[-1:]]) for part in odometer.finish() if part]
    if not readings:
        raise RailedgeError("no samples came. Check the port and sensor.format.")
    return Roll(*np.concatenate(readings, axis=1))


def by_distance(roll: Roll, distance_m: float, config: Config) -> WheelCalibration:
    if not distance_m >= SHORTEST_M:
        raise RailedgeError(f"use a distance of {SHORTEST_M:g} m or more, so that a foot's error at its ends is small.")
    return _checked(distance_m, abs(float(roll.odometer_m[-1] - roll.odometer_m[0])), config)


def by_gnss(roll: Roll, fixes: Sequence[tuple[float, Fix]], config: Config) -> WheelCalibration:
    """Compares short chords, so that a tunnel or a jump spoils only a few of them."""
    during = [(index, fix) for index, fix in fixes if roll.index[0] <= index <= roll.index[-1]]
    rolled_m = np.interp([index for index, _ in during], roll.index, roll.odometer_m)
    points = earth_xyz(np.array([fix.latitude for _, fix in during]), np.array([fix.longitude for _, fix in during]))
    chords = []
    first = 0
    for last in range(1, len(during)):
        if during[last][1].time_s - during[last - 1][1].time_s > LONGEST_INTERVAL_S:
            first = last
        elif abs(rolled_m[last] - rolled_m[first]) >= _CHORD_M:
            chords.append((float(np.linalg.norm(points[last] - points[first])), abs(rolled_m[last] - rolled_m[first])))
            first = last
    if len(chords) < _FEWEST_CHORDS:
        raise RailedgeError(
            f"GNSS covers {len(chords) * _CHORD_M:.0f} m of this run, and must cover {_FEWEST_CHORDS * _CHORD_M:.0f}. "
            "Drive further under open sky, and check that the fixes are of the same time."
        )
    true_m, counted_m = np.array(chords).T
    ratios = true_m / counted_m
    alike = np.abs(ratios / np.median(ratios) - 1) < 0.08
    if alike.mean() < 0.6:
        raise RailedgeError("GNSS and the tachometer keep no steady ratio. The wheel slips, or their times differ.")
    return _checked(float(true_m[alike].sum()), float(counted_m[alike].sum()), config)


def _checked(true_m: float, counted_m: float, config: Config) -> WheelCalibration:
    position = config.position
    assert position.wheel_diameter_m and position.counts_per_turn
    if abs(counted_m / true_m - 1) > WEAR_TOLERANCE:
        raise RailedgeError(
            f"the tachometer counted {counted_m:.1f} m over {true_m:.1f} m, which is more than wear explains. Check "
            "position.counts_per_turn (quadrature gives 2 or 4 counts a pulse), wheel_diameter_m and the distance."
        )
    return WheelCalibration(
        nominal_m=position.wheel_diameter_m,
        counts_per_turn=position.counts_per_turn,
        diameter_m=position.wheel_diameter_m * true_m / counted_m,
    )
