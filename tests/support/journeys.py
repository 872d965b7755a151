"""Recordings in which only the position matters: a slow rate, noise for a signal, and a known truth."""

import numpy as np

from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.common.times import parse_time
from railedge.train.simulation.campaign import write_recording
from support.signals import config_of

RATE_HZ = 200
BEGAN_S = parse_time("2026-01-05")
TACHO = 'column = "tacho"\ncounts_per_turn = 400\nwheel_diameter_m = 0.9\n'


def config_text(position, track=""):
    sensor = f'format = "railedge"\nrate_hz = {RATE_HZ}\nchannels = [{{ column = "left", rail = "left" }}]'
    return f'[sensor]\n{sensor}\n[position]\n{position}\n[track]\nline = "up"\n{track}\n[storage]\nwaveforms_mb = 0\n'


def block_of(chainage_m, has_tacho=True, wheel_error=0.01, facing=1, began_s=BEGAN_S):
    counts = np.floor(facing * chainage_m / (np.pi * 0.9 * (1 + wheel_error)) * 400) % 65_536
    accel = np.random.default_rng(0).normal(size=(len(chainage_m), 1)).astype(np.float32)
    return SampleBlock(Stream(True, began_s), 0, accel, counts if has_tacho else None)


def record(work, name, *blocks):
    return write_recording(work / name, blocks, config_of((work / "railedge.toml").read_text()))


def placed(rows):
    return [row for row in rows if row["quality"] == "no_baseline"]


def errors_m(rows, chainage_m, began_s=BEGAN_S):
    """How far the car truly was, as each pass began, from where the pass says that it began."""
    at = [(parse_time(row["time"]) - began_s) * RATE_HZ for row in rows]
    claimed_m = [float(row["start_m" if row["direction"] == "up" else "end_m"]) for row in rows]
    return np.abs(np.interp(at, np.arange(len(chainage_m)), chainage_m) - claimed_m)
