"""Files as instruments saved them, each against a reading that shares no code with ours."""

import json
import struct

import numpy as np
import openpyxl
import pytest

from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.recordings.recording import Recording
from support.signals import config_of
from support.workspace import TRACK_CONFIG

G = 9.80665
COUNTS = 'unit = "counts"\ncounts_per_g = 13108'
PHONE = [f"Linear Acceleration {axis}" for axis in "xyz"]
MONITORED = ["SCB_ALM_RS_ACC_HOR004_X_nr1", "SCB_ALM_RS_ACC_HOR004_Z_nr3"]


def fixed(rate_hz, names, more=""):
    channels = ", ".join(f"{{ column = {json.dumps(name)} }}" for name in names)
    return f"""
        [sensor]
        rate_hz = {rate_hz}
        channels = [{channels}]
        {more}
        [position]
        source = "fixed"
        window_samples = 256
        interval_s = {256 / rate_hz}
    """


def tram(path):
    return np.loadtxt(path, skiprows=1)


def gulf_coast(path):
    return np.loadtxt(path, delimiter=",", comments=";")[:, 1:] * G / 13108


def phyphox(path):
    return np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:4]


def monitoring(path):
    """Its writer gave each channel a segment, in which the raw data follow the metadata."""
    content = path.read_bytes()
    starts = [content.rindex(b"TDSm", 0, content.index(name.encode())) for name in MONITORED]
    raw_starts = [start + 28 + struct.unpack_from("<Q", content, start + 20)[0] for start in starts]
    return np.column_stack([np.frombuffer(content, "<f4", 15_000, start) for start in raw_starts]) * G


def witmotion(path):
    frames = struct.iter_unpack("<BB4hB", path.read_bytes())
    return np.array([frame[2:5] for frame in frames if frame[1] == 0x51]) / 32768 * 16 * G


@pytest.mark.parametrize(
    ("file", "config", "reading"),
    [
        ("tram_clipping_500hz.csv", fixed(500, "xyz"), tram),
        ("tram_clipping_500hz.csv", fixed(500, "XYZ", 'columns = ["x", "y", "z"]'), tram),
        ("gulf_coast.CSV", fixed(64, ["Ax", "Ay", "Az"], COUNTS), gulf_coast),
        (
            "gulf_coast.CSV",
            fixed(64, ["ax", "ay", "az"], COUNTS + '\ncolumns = ["time", "ax", "ay", "az"]'),
            gulf_coast,
        ),
        ("gulf_coast.CSV", fixed(64, "xyz", COUNTS + '\ncolumns = ["time", "x", "y", "z"]'), gulf_coast),
        ("gulf_coast.CSV", fixed(64, ["Az"], COUNTS), lambda path: gulf_coast(path)[:, 2:]),
        ("phyphox.csv", fixed(100, PHONE), phyphox),
        ("phyphox.csv", fixed(100, [f"{name} (m/s^2)" for name in PHONE]), phyphox),
        ("phyphox.csv", fixed(100, "xyz", 'columns = ["t", "x", "y", "z", "size"]'), phyphox),
        ("monitoring.tdms", fixed(250, MONITORED, 'unit = "g"'), monitoring),
        ("witmotion_bytes.bin", fixed(100, "xyz", 'format = "witmotion"'), witmotion),
        ("witmotion_bytes.bin", fixed(100, ["ax", "ay", "az"], 'unit = "g"'), witmotion),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_every_sample_is_read_with_no_gap(data, file, config, reading):
    recording = Recording(data / "loggers" / file, config_of(config))
    blocks, expected = list(recording.blocks()), reading(recording.path)
    np.testing.assert_allclose(np.concatenate([block.accel_ms2 for block in blocks]), expected, rtol=1e-6)
    assert (recording.rejected, blocks[-1].end_index) == (0, len(expected))
    assert not any(block.after_noise for block in blocks)


@pytest.mark.parametrize(
    ("file", "config", "cause"),
    [
        ("gulf_coast.CSV", fixed(50, ["Az"], COUNTS), "64 Hz, but sensor.rate_hz is 50"),
        ("gulf_coast.CSV", fixed(64, ["z"], COUNTS), "no column 'z'. It has time, Ax, Ay, Az"),
        ("phyphox.csv", fixed(100, PHONE, 'unit = "g"'), "m/s2, but sensor.unit is g"),
        ("phyphox.csv", fixed(500, PHONE), "100.02 Hz, but sensor.rate_hz is 500"),
        ("monitoring.tdms", fixed(250, MONITORED), "in g, but sensor.unit is m/s2"),
        ("monitoring.tdms", fixed(200, MONITORED, 'unit = "g"'), "250 Hz, but sensor.rate_hz is 200"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_a_config_that_the_file_contradicts_is_refused(data, file, config, cause):
    with pytest.raises(RailedgeError, match=cause):
        next(Recording(data / "loggers" / file, config_of(config)).blocks())


def test_the_inspection_trains_own_spreadsheet(data):
    path = data / "corrugation" / "as_exported.xlsx"
    config = TRACK_CONFIG.replace('column = "km"', 'column = "Meter"').replace("columns = [", "# ")
    blocks = list(Recording(path, config_of(config.replace("speed_kmh", "Speed"))).blocks())
    expected = np.array(list(openpyxl.load_workbook(path).active.values)[1:], float)
    np.testing.assert_allclose(np.concatenate([block.accel_ms2 for block in blocks]), expected[:, 2:], rtol=1e-6)
    np.testing.assert_allclose(np.concatenate([block.position for block in blocks]), expected[:, 0] * 1000)
