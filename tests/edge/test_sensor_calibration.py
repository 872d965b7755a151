import json

import numpy as np
import pytest

from railedge.firmware_bridge.link.pseudo_terminal import PseudoTerminal
from support.signals import HEADER, lines_of, run_csv
from support.workspace import TRACK_CONFIG


def at_rest(seconds=3, offset=9.905, noise=0.05):
    table = np.random.default_rng(0).normal([0, 0, offset, 0.6], [0, 0, noise, 0.05], (seconds * 2000, 4))
    return table.round(4)


def csv_of(table):
    return HEADER + "".join(lines_of(table))


def test_offset_noise_and_gravity_are_measured(work):
    shown = work.run("calibrate", "sensor", work.write("rest.csv", csv_of(at_rest()))).stdout
    left, right = json.loads((work / "calibration.json").read_text())["sensor"]["channels"]
    assert left["noise_ms2_per_root_hz"] == pytest.approx(0.05 / 1000**0.5, rel=0.05)
    assert right["offset_ms2"] == pytest.approx(0.6, abs=0.01)
    assert "gravity reads 1.010 g" in shown
    assert "does not see gravity" in shown


def stuck():
    table = at_rest()
    table[1000:3000, 2] = 9.9
    return table


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (csv_of(at_rest(noise=0)), "'left' is dead"),
        (csv_of(stuck()), "stuck for 1.0 s"),
        (csv_of(at_rest(noise=3)), "machinery"),
        (csv_of(at_rest(offset=96)), "sensor.unit"),
        (csv_of(at_rest(offset=6)), "tilted"),
        (csv_of(at_rest(seconds=1)), "2 s of samples"),
        (run_csv(), "the car moved"),
    ],
    ids=["dead", "stuck", "noisy", "unit", "tilted", "short", "moving"],
)
def test_bad_data_is_refused_with_its_likely_cause(work, text, cause):
    assert cause in work.refusal("calibrate", "sensor", work.write("rest.csv", text))
    assert not (work / "calibration.json").exists()


def test_a_rate_that_is_not_the_configured_one_is_found_live(work):
    work.write("slow.toml", TRACK_CONFIG.replace("2000", "1600"))
    sender = work.start("replay", work.write("rest.csv", csv_of(at_rest(seconds=5))), "--config", "slow.toml")
    message = work.refusal("calibrate", "sensor", "--port", sender.stdout.readline().strip(), "--seconds", 4)
    sender.kill()
    sender.communicate()
    assert float(message.split("arrive at ")[1].split()[0]) == pytest.approx(1600, rel=0.1)


def test_values_in_g_are_not_taken_for_a_sensor_that_blocks_gravity(work):
    table = at_rest(offset=1.01)
    table[:, 3] += 0.39
    assert 'sensor.unit = "g"' in work.refusal("calibrate", "sensor", work.write("rest.csv", csv_of(table)))


def test_a_silent_port_is_reported(work):
    with PseudoTerminal() as terminal:
        assert "no samples came" in work.refusal("calibrate", "sensor", "--port", terminal.path)
