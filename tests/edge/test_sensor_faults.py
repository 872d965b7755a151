"""Faults that show in one pass, on the real recordings and on plain signals."""

import subprocess
from collections import Counter

import numpy as np
import pytest

from railedge.edge.passes.cutter import PassCutter
from railedge.edge.position.locator import Location
from railedge.edge.position.survey import Survey
from railedge.firmware_bridge.blocks import SampleBlock, Stream
from railedge.firmware_bridge.recordings import phm2012
from railedge.train.datasets.load import read_bearing
from support.journeys import RATE_HZ, TACHO, block_of, config_text
from support.mounts import through
from support.signals import config_of, run_table, write_bearing
from support.workspace import BEARING_CONFIG, TRACK_CONFIG

ONE_RAIL = TRACK_CONFIG.replace(', { column = "right", rail = "right" }', "")


def cut(accel, position=None, config=TRACK_CONFIG, size=10**9):
    block = SampleBlock(Stream(False, None), 0, accel.astype(np.float32), position)
    cutter = PassCutter(Survey(config_of(config)), block.stream)
    cutter.locator.locate(Location(0))
    passes = [each for at in range(0, len(block), size) for each in cutter.push(block.part(at, at + size), 0)]
    return passes + cutter.finish(), cutter.samples_lost


def tally(passes):
    return Counter((each.side, *each.faults) for each in passes)


def noise(values, spread):
    return np.random.default_rng(0).normal(0, spread, len(values))


def clip(values, share, low=True):
    reach = np.quantile(np.abs(values - values.mean()), 1 - share)
    return np.clip(values, values.mean() - reach if low else None, values.mean() + reach)


def hum(values, hertz):
    phase = 2 * np.pi * hertz * np.arange(len(values)) / 2000
    return 2 * np.sin(phase) + 0.5 * np.sin(3 * phase) + noise(values, 0.02)


def during(values, start, stop, other):
    return np.where((np.arange(len(values)) >= start) & (np.arange(len(values)) < stop), other, values)


FAULTS = {
    "both sides": ("clipped", lambda x: clip(x, 0.02)),
    "one side": ("clipped", lambda x: clip(x, 0.04, low=False)),
    "a noisy rail": ("clipped", lambda x: clip(x, 0.1) + noise(x, 0.03)),
    "held": ("stuck_channel", lambda x: during(x, 900, 960, x[900])),
    "zeros": ("stuck_channel", lambda x: during(x + 9.81, 900, 960, 0)),
    "zeros to the end": ("stuck_channel", lambda x: during(x, 1500, 9000, 0)),
    "flicker": ("dead_channel", lambda x: noise(x, 0.3).round() * 0.5),
    "noise": ("dead_channel", lambda x: noise(x, 0.03)),
    "50 Hz": ("dead_channel", lambda x: hum(x, 50.1)),
    "60 Hz": ("dead_channel", lambda x: hum(x, 59.9)),
    "unplugged part-way": ("dead_channel", lambda x: during(x, 1500, 9000, hum(x, 50))),
}


@pytest.fixture(scope="module")
def real(data):
    """Chainage in metres, and left and right, of each kilometre."""
    tables = (np.loadtxt(path, delimiter=",", skiprows=1) for path in sorted((data / "corrugation").glob("km*.csv")))
    return [((table[:, 0] * 1000).round(3), table[:, 2:]) for table in tables]


@pytest.mark.parametrize("step_ms2", [0.01, 0.5, 1.5])
def test_real_corrugation_and_impacts_are_sound_however_coarse_the_converter(real, step_ms2):
    for chainage_m, accel in real:
        assert tally(cut((accel / step_ms2).round() * step_ms2, chainage_m)[0]) == {("left",): 39, ("right",): 39}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_costs_only_its_own_pass_with_or_without_another_channel(real, name):
    reason, spoil = FAULTS[name]
    chainage_m, accel = (each[55_000:68_000].copy() for each in real[1])
    inside = chainage_m // 25 == 2550 // 25
    accel[inside, 0] = spoil(accel[inside, 0])
    for channels, config, size in ((2, TRACK_CONFIG, 10**9), (2, TRACK_CONFIG, 333), (1, ONE_RAIL, 10**9)):
        passes, _ = cut(accel[:, :channels], chainage_m, config, size)
        marked = [(each.segment.start_m, each.side, each.faults) for each in passes if each.waveform is None]
        assert (len(passes), marked) == (4 * channels, [(2550, "left", (reason,))])


def test_the_range_shows_clipping_that_a_filter_has_rounded(real):
    chainage_m, accel = (each[:14_000].copy() for each in real[1])
    accel[:, 0] = through(np.clip(accel[:, 0], -4.9, 4.9), lambda hz: 1 / (1 + (hz / 700) ** 8))
    ranged = ONE_RAIL.replace("[position]", "range_g = 0.5\n[position]")
    assert set(tally(cut(accel[:, :1], chainage_m, ranged)[0])) == {("left", "clipped")}


def test_two_samples_at_a_trams_range_are_harmless_and_a_lower_range_is_not(data):
    vertical = np.loadtxt(data / "loggers" / "tram_clipping_500hz.csv", skiprows=1)[:, 2:]
    config = ONE_RAIL.replace("rate_hz = 2000", "rate_hz = 500\nrange_g = 2").replace(
        '"left" }', '"left", mount = "body" }'
    )
    chainage_m = np.arange(len(vertical)) / 40
    assert set(tally(cut(vertical, chainage_m, config)[0])) == {("left",)}
    passes, _ = cut(np.minimum(vertical, 12), chainage_m, config)
    counts = (vertical[: 1000 * len(passes)] >= 12).reshape(-1, 1000).sum(axis=1)
    assert {each.faults for each, count in zip(passes, counts, strict=True) if count > 15} == {("clipped",)}
    assert {each.faults for each, count in zip(passes, counts, strict=True) if count <= 5} == {()}


@pytest.mark.parametrize("wave_mm", [32, 50, 160, 270])
@pytest.mark.parametrize("spread", [0, 0.02])
def test_a_pure_tone_is_not_clipped_even_in_step_with_the_sampling(wave_mm, spread):
    table = run_table(speed_kmh=72, wave_mm=wave_mm, amplitude=5, noise=spread)
    assert set(tally(cut(table[:, 2:3], (table[:, 0] * 1000).round(3), ONE_RAIL)[0])) == {("left",)}


def test_a_bearing_that_touches_its_range_as_it_fails_is_sound_and_worse_clipping_is_not(data, tmp_path):
    subprocess.run(["tar", "xf", data / "phm2012" / "Bearing1_4.tar.xz"], cwd=tmp_path, check=True)
    accel = np.vstack([snapshot.read() for snapshot in phm2012.snapshots(tmp_path / "Bearing1_4")[-12:]])
    assert tally(cut(accel, config=BEARING_CONFIG)[0]) == {("left",): 12}
    assert tally(cut(np.clip(accel, -100, 100), config=BEARING_CONFIG)[0]) == {("left", "clipped"): 12}


def test_training_leaves_out_a_bearings_faulty_file_and_keeps_its_end(tmp_path):
    folder = write_bearing(tmp_path / "bearing", 3, seed=0)
    clipped = np.random.default_rng(0).normal(size=(2560, 6)).clip(-1, 1)
    np.savetxt(folder / "acc_00011.csv", clipped, fmt="%.3f", delimiter=",")
    (life,) = read_bearing(folder).lives
    assert ([visit.time_s for visit in life.visits], life.end_s) == ([0, 50], 100)


@pytest.mark.parametrize("source", ['source = "column"\ncolumn = "m"\nunit = "m"', f'source = "tacho"\n{TACHO}'])
@pytest.mark.parametrize("at_m", [50, 60])
def test_a_parked_car_whose_chainage_jitters_gives_no_rows_and_loses_no_samples(source, at_m):
    flicker_m = np.where(np.random.default_rng(0).random(60 * RATE_HZ) < 0.03, 0.02, -0.02)
    chainage_m = np.concatenate([np.arange(0, at_m, 0.05), at_m + flicker_m, np.arange(at_m, 101, 0.05)]).round(3)
    block = block_of(chainage_m, wheel_error=0)
    passes, lost = cut(block.accel_ms2, block.position if "tacho" in source else chainage_m, config_text(source), 500)
    assert ([each.segment.start_m for each in passes], lost) == ([0, 25, 50, 75], 0)
    assert at_m == 50 or passes[2].faults == ("too_slow",)
