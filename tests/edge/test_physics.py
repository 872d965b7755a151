"""One of the cars that were used while tuning. `tests/benchmarks/physics.py` has every case, on six others."""

from dataclasses import replace

import numpy as np
import pytest

from railedge.train.simulation.dynamics import supports
from railedge.train.simulation.dynamics.ride import Gear
from railedge.train.simulation.dynamics.supports import Support
from support import physics
from support.physics import CASES
from support.workspace import Workspace

CAR = 4


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("physics"), config=None)
    physics.calibrate(work, physics.write_calibration_runs(work / "yard", CAR))
    return work


@pytest.fixture
def work(calibrated, tmp_path):
    return calibrated.copy_to(tmp_path, "calibration.json")


def measured(work, case):
    work.run("analyze", *physics.write_runs(work.folder, case, CAR))
    return physics.score(work, case, CAR)


def keeps_the_promise(score):
    assert score.is_ok.mean() >= 0.85
    assert score.wrong_share() <= 0.07  # one car; the target of 5% is for many
    assert score.median_db(score.is_ok).max() <= 1.1
    assert (score.missed, score.listed, score.dated) == (0, 0, 0)
    assert 0.6 < score.is_within[score.is_ok].mean() < 0.97


def test_an_ordinary_day_with_one_rail_corrugated_and_a_loud_gear(work):
    keeps_the_promise(measured(work, replace(physics.ORDINARY, damage="one rail", gear=Gear(5000, 83.4))))


def test_a_cold_week_is_corrected_and_is_no_loose_mount(work):
    score = measured(work, CASES["cold week"])
    keeps_the_promise(score)
    assert abs(np.nanmedian(score.error_db[score.run == 2, 0])) < 1.5
    assert not any("loose_mount" in each or "car_changed" in each for each in score.quality)


def test_undeclared_resilient_track_is_unchecked_until_three_speeds_have_crossed_it(work):
    case = CASES["resilient"]
    first, *later = physics.write_runs(work.folder, case, CAR)
    work.run("analyze", first)
    unchecked = [row for row in work.table("--grinding-list") if row["urgency"] == "unchecked"]
    assert [(row["start_m"], row["end_m"]) for row in unchecked] == [("200", "500")] * 2
    assert "another form" in unchecked[0]["why"]
    work.run("analyze", *later)
    score = physics.score(work, case, CAR)
    assert all("unknown_track" in each for each in score.quality[score.in_section & (score.run < 2)])
    assert np.isnan(score.error_db[score.in_section & (score.run < 2)]).all()
    assert score.median_db(score.in_section & (score.run == 2)).max() <= 2
    assert (score.missed, score.listed) == (0, 0)
    rows = work.results()
    work.run("recompute")
    assert work.results() == rows


def test_a_wheel_that_leaves_the_rail_is_flagged_and_its_harmonics_are_no_short_corrugation(work):
    score = measured(work, CASES["loss of contact"])
    lifted = np.array(["contact_loss" in each for each in score.quality])
    assert lifted.sum() >= 6
    assert np.isnan(score.error_db[lifted, 0]).all()
    assert score.wrong_share() <= 0.07
    assert (score.missed, score.listed) == (0, 0)
    assert all(float(row["wavelength_mm"]) > 100 for row in np.array(work.results())[lifted])


def test_a_stretch_whose_slab_resonates_among_the_longest_waves_is_refused(work, monkeypatch):
    light_slab = Support(100e6, 2e4, 0.1, 300, 2.5e6, 8e3, 2e7)
    monkeypatch.setattr(supports, "support_of", lambda *_: light_slab)
    kept = (work / "calibration.json").read_text()
    runs = physics.write_calibration_runs(work.folder, CAR, "floating_slab")
    assert "scale cannot be found" in work.refusal("calibrate", "response", *runs)
    assert (work / "calibration.json").read_text() == kept
