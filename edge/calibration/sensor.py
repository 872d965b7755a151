"""Checking the accelerometers while the car stands still."""

from collections.abc import Iterable

import numpy as np

from railedge.edge.calibration.calibration_file import ChannelAtRest, SensorCalibration
from railedge.edge.config import Config
from railedge.edge.measurements.spectrum import SAMPLES_PER_WAVE, power_spectrum
from railedge.firmware_bridge.blocks import Array, SampleBlock, wrapped
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.settings import STANDARD_GRAVITY, Channel

SHORTEST_S = 2.0
NOISIEST_MS2 = 1.0
RATE_TOLERANCE = 0.02
GRAVITY_TOLERANCE = 0.15
_BLOCKS_GRAVITY_G = 0.25  # an AC-coupled sensor reads less than this at rest
_SHORTEST_TIMED_S = 4.0
_STILL_M = 0.5
_READS_IN_G = 0.06


def check_at_rest(
    blocks: Iterable[tuple[SampleBlock, int | None]], config: Config, seconds: float
) -> SensorCalibration:
    """Takes each block with its time of arrival, which a recording does not have."""
    rate_hz = config.sensor.rate_hz
    taken = []
    arrivals = []
    for block, arrived_ns in blocks:
        taken.append(block)
        if arrived_ns is not None:
            arrivals.append((arrived_ns / 1e9, block.end_index))
        if block.end_index - taken[0].first_index >= seconds * rate_hz:
            break
    wanted = round(seconds * rate_hz)
    if sum(map(len, taken)) < SHORTEST_S * rate_hz:
        raise RailedgeError(f"{SHORTEST_S:g} s of samples are needed, and {sum(map(len, taken))} samples came.")
    if taken[0].position is not None:
        steps = np.diff(np.concatenate([block.position for block in taken if block.position is not None])[:wanted])
        if config.position.has_tacho:
            steps = wrapped(steps, config.position.counter_bits) * config.position.m_per_count()
        if (moved_m := float(np.ptp(np.cumsum(steps)))) > _STILL_M:
            raise RailedgeError(f"the car moved {moved_m:.0f} m. Measure again with it standing still.")
    accel = np.concatenate([block.accel_ms2 for block in taken])[:wanted].astype(np.float64)
    sensors = config.sensor.channels
    channels = tuple(_check_channel(each, values, rate_hz) for each, values in zip(sensors, accel.T, strict=True))
    offsets = [found.offset_ms2 for found, each in zip(channels, sensors, strict=True) if each.axis == "vertical"]
    if config.sensor.unit == "m/s2" and np.abs(np.abs(offsets) - 1).max() < _READS_IN_G:
        raise RailedgeError('each vertical channel reads 1 m/s² at rest, which looks like 1 g. Set sensor.unit = "g".')
    return SensorCalibration(rig=config.rig, channels=channels, measured_rate_hz=_true_rate(arrivals, rate_hz))


def sees_gravity(offset_ms2: float) -> bool:
    return abs(offset_ms2) > _BLOCKS_GRAVITY_G * STANDARD_GRAVITY


def noise_by_side(sensor: SensorCalibration | None, config: Config) -> dict[str, float]:
    """The noise density of each side's fused signal."""
    if sensor is None or sensor.rig.id != config.rig.id:
        return {}
    noise = {channel.column: channel.noise_ms2_per_root_hz for channel in sensor.channels}
    by_side: dict[str, float] = {}
    for side in config.sides:
        values = [noise.get(each.column, 0.0) for each in config.channels_on(side) if each.axis == "vertical"]
        if all(values):
            by_side[side] = float(np.linalg.norm(values)) / len(values)
    return by_side


def _check_channel(channel: Channel, values: Array, rate_hz: float) -> ChannelAtRest:
    offset = float(values.mean())
    spread = float(values.std())
    name = f"channel {channel.column!r}"
    changes = np.flatnonzero(np.diff(values))
    if not len(changes):
        raise RailedgeError(f"{name} is dead: it reads {offset:.4g} m/s² throughout. Check its cable and its supply.")
    longest = int(np.diff(changes, prepend=-1, append=len(values) - 1).max())
    if longest > max(0.25 * rate_hz, 50 * len(values) / len(changes)):
        raise RailedgeError(f"{name} stuck for {longest / rate_hz:.1f} s. Look for a loose connector.")
    if spread > NOISIEST_MS2:
        raise RailedgeError(
            f"{name} varies by {spread:.2g} m/s² at rest, where under {NOISIEST_MS2:g} is good. The car may be "
            "moving or its machinery running; or there is a ground loop, or sensor.unit is wrong."
        )
    in_g = abs(offset) / STANDARD_GRAVITY
    if channel.axis == "vertical" and sees_gravity(offset) and abs(in_g - 1) > GRAVITY_TOLERANCE:
        cause = "sensor.unit or counts_per_g is wrong" if in_g > 1 else "it is tilted, or counts_per_g is wrong"
        raise RailedgeError(f"{name} reads {in_g:.2f} g at rest, where gravity is 1. Probably {cause}.")
    if channel.axis != "vertical" and in_g > 0.5:
        raise RailedgeError(f"{name} is set as {channel.axis}, but reads {in_g:.2f} g. The axes are probably mixed up.")
    # The median ignores hum. A line of white noise has a median of ln 2 times its mean.
    power = power_spectrum(values - offset)[1 : int(len(values) / SAMPLES_PER_WAVE)]
    density = float(np.sqrt(np.median(power) / np.log(2) * len(values) / rate_hz))
    return ChannelAtRest(column=channel.column, offset_ms2=offset, noise_ms2_per_root_hz=density)


def _true_rate(arrivals: list[tuple[float, int]], rate_hz: float) -> float | None:
    if len(arrivals) < 10 or arrivals[-1][0] - arrivals[0][0] < _SHORTEST_TIMED_S:
        return None
    times_s, indices = np.array(arrivals[len(arrivals) // 10 :]).T  # the first reads empty a backlog
    measured_hz = float(np.polyfit(times_s - times_s[0], indices - indices[0], 1)[0])
    if abs(measured_hz / rate_hz - 1) > RATE_TOLERANCE:
        raise RailedgeError(
            f"samples arrive at {measured_hz:.0f} Hz, but sensor.rate_hz is {rate_hz:g}. Correct it, unless the "
            "baud rate is too low to carry them all."
        )
    return measured_hz
