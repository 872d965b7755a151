import numpy as np
import pytest

from railedge.edge.daemon.clock import Timekeeper
from railedge.edge.daemon.stream_timer import StreamTimer
from railedge.edge.measurements.isolation import isolate_run
from railedge.edge.measurements.spectrum import band_rms
from railedge.edge.passes.cutter import PassCutter
from railedge.edge.position.survey import Survey
from railedge.firmware_bridge.wire.csv_lines import CsvDecoder
from support.signals import config_of, lines_of, run_table, split_at_random
from support.workspace import BEARING_CONFIG, TRACK_CONFIG


def cut(lines, config=TRACK_CONFIG, seed=None):
    data, config = "".join(lines).encode(), config_of(config)
    decoder = CsvDecoder(config)
    chunks = [data] if seed is None else split_at_random(data, seed)
    blocks = [block for chunk in chunks for block in decoder.feed(chunk)]
    cutter = PassCutter(Survey(config), blocks[0].stream)
    passes = [each for block in blocks for each in cutter.push(block, 0)] + cutter.finish()
    return passes, cutter.samples_lost


def faults(passes):
    return {each.segment.start_m: each.faults for each in passes if each.side == "left"}


def drive(chainage_m):
    table = np.random.default_rng(0).normal(size=(len(chainage_m), 4)).round(3)
    table[:, 0], table[:, 1] = (chainage_m / 1000).round(6), 60
    return table


@pytest.mark.parametrize("ends_m", [(0, 50), (50, 0)])
@pytest.mark.parametrize(("wave_mm", "band"), [(33, 1), (50, 1), (120, 2), (280, 2), (600, 3)])
def test_a_wave_gives_its_own_level_and_length_in_either_direction(ends_m, wave_mm, band):
    passes, _ = cut(lines_of(run_table(*ends_m, wave_mm=wave_mm, amplitude=3, noise=0.01)))
    assert [each.direction for each in passes] == [np.sign(ends_m[1] - ends_m[0])] * 4
    left = passes[0]
    measured = next(isolate_run(passes, config_of())).measurement
    levels = band_rms(measured.spectrum)
    assert levels[band] == pytest.approx(3 / np.sqrt(2), rel=0.01)
    assert np.isnan(levels[0])  # 2,000 Hz cannot show 10 mm at this speed
    assert measured.shape.wavelength_mm == pytest.approx(wave_mm, rel=0.005)
    along_m = left.segment.start_m + (np.arange(5000) + 0.5) * 0.005
    assert np.corrcoef(left.waveform[0], np.sin(2 * np.pi * along_m / wave_mm * 1000))[0, 1] > 0.995


def test_a_wave_too_short_for_the_points_is_removed_and_not_aliased():
    chainage_m = np.arange(0, 25, 0.002)
    table = drive(chainage_m)
    table[:, 2] = np.sin(2 * np.pi * chainage_m / 0.006)
    assert cut(lines_of(table))[0][0].waveform.std() < 0.02


@pytest.mark.parametrize("rounding_m", [0.01, 1.0, 4.0])
def test_a_chainage_that_moves_in_steps_is_no_hole_and_keeps_the_wavelength(rounding_m):
    table = run_table(-10, 110, amplitude=3, noise=0.01)
    table[:, 0] = (table[:, 0] * 1000 // rounding_m) * rounding_m / 1000
    passes, lost = cut(lines_of(table))
    assert (faults(passes), lost) == ({0: (), 25: (), 50: (), 75: ()}, 0)
    measured = list(isolate_run(passes, config_of()))[2].measurement
    assert measured.shape.wavelength_mm == pytest.approx(200, rel=0.005)


@pytest.mark.parametrize("missing", [1, 7, 300])
def test_missing_lines_are_found_from_the_chainage(missing):
    lines = lines_of(run_table())
    del lines[3500 : 3500 + missing]
    passes, lost = cut(lines)
    assert faults(passes) == {0: (), 25: ("gap",), 50: (), 75: ()}
    assert lost == pytest.approx(missing, rel=0.01)


def test_a_hole_over_a_boundary_spoils_both_segments():
    lines = lines_of(run_table())
    del lines[5300:5450]
    passes, lost = cut(lines)
    assert faults(passes) == {0: (), 25: ("gap",), 50: ("gap",), 75: ()}
    assert lost == pytest.approx(150, abs=5)


@pytest.mark.parametrize("speed_kmh", [67, 72])
def test_the_chainage_tells_inserted_garbage_from_a_destroyed_line(speed_kmh):
    lines = lines_of(run_table(speed_kmh=speed_kmh))
    lines[3500] = "#?!\n"
    lines.insert(1000, "#?!\n")
    passes, lost = cut(lines)
    assert (faults(passes), lost) == ({0: (), 25: ("gap",), 50: (), 75: ()}, 1)


def test_a_segment_that_is_entered_and_left_by_the_same_end_is_no_pass():
    time_s = np.arange(0, 12, 1 / 2000)
    passes, lost = cut(lines_of(drive(-5 + 70 * np.sin(np.pi * time_s / 12))))
    assert [(each.segment.start_m, each.direction) for each in passes[::2]] == [(0, 1), (25, 1), (25, -1), (0, -1)]
    assert lost == 0


def test_a_stop_spoils_only_its_own_segment():
    moving_m = np.arange(0, 75, 0.01)
    passes, lost = cut(lines_of(drive(np.insert(moving_m, 3700, np.full(30_000, moving_m[3700])))))
    assert (faults(passes), lost) == ({0: (), 25: ("too_slow",), 50: ()}, 0)


def test_a_stuck_channel_spoils_only_its_own_rail():
    table = run_table(to_m=25)
    table[:, 3] = 9.81
    assert [each.faults for each in cut(lines_of(table))[0]] == [(), ("dead_channel",)]


@pytest.mark.parametrize(("facing", "rail"), [("up", "left"), ("down", "right")])
def test_sensors_along_the_car_are_aligned_and_a_turned_car_swaps_rails(facing, rail):
    config = TRACK_CONFIG.replace('rail = "right"', 'rail = "left", offset_m = -2.53')
    config = config.replace('unit = "km"', f'unit = "km"\nfacing = "{facing}"')
    table = run_table(-5, 30)
    for channel, offset_m in ((2, 0), (3, -2.53 if facing == "up" else 2.53)):
        table[:, channel] = np.sin(2 * np.pi * (table[:, 0] * 1000 + offset_m) / 0.2)
    (only,), _ = cut(lines_of(table), config)
    assert only.segment.rail == rail
    np.testing.assert_allclose(only.waveform[0, 5:-5], only.waveform[1, 5:-5], atol=0.05)


@pytest.mark.parametrize("rounding_m", [0.001, 1.0])
@pytest.mark.parametrize("seed", range(3))
def test_any_split_of_the_bytes_gives_the_same_passes(seed, rounding_m):
    time_s = np.arange(0, 20, 1 / 2000)
    chainage_m = np.minimum(-5 + 110 * np.sin(np.pi * time_s / 20), 95)
    lines = lines_of(drive(chainage_m // rounding_m * rounding_m))
    lines[2000:2400] = ["noise\n"]
    (whole, lost), (split, lost_when_split) = cut(lines), cut(lines, seed=seed)
    assert lost == lost_when_split > 0
    assert len(whole) == len(split) == 12
    for one, other in zip(whole, split, strict=True):
        assert (one.segment, one.first_index, one.faults) == (other.segment, other.first_index, other.faults)
        np.testing.assert_array_equal(one.waveform, other.waveform)


def test_a_damaged_line_at_a_fixed_site_spoils_one_window_and_shifts_none():
    lines = lines_of(np.random.default_rng(0).normal(size=(4 * 2560 - 1, 2)).round(3))
    clean, _ = cut(lines, BEARING_CONFIG)
    lines[3000] = "0.1,0.#\n"
    damaged, lost = cut(lines, BEARING_CONFIG)
    assert ([each.faults for each in damaged], lost) == ([(), ("gap",), ()], 1)
    np.testing.assert_array_equal(damaged[2].waveform, clean[2].waveform)


def test_a_fixed_site_that_is_joined_part_way_finds_its_windows_at_the_next_pause():
    config = config_of(BEARING_CONFIG)
    decoder, cutter, passes = CsvDecoder(config), None, []
    for number, (samples, level) in enumerate(((1000, 1), (2560, 10), (2560, 1))):
        (block,) = decoder.feed("".join(lines_of(np.random.default_rng(0).normal(0, level, (samples, 2)))).encode())
        if cutter is None:
            timer = StreamTimer(config, Timekeeper(None, print), print, block, 0.0, is_paced=True)
            cutter = PassCutter(Survey(config), timer.stream)
        passes += cutter.push(timer.add(block, number * 50.0), 0)
    assert passes[0].faults == ("gap",)
    assert [each.waveform.std() / 9.80665 for each in passes[1:]] == pytest.approx([10, 1], rel=0.03)
