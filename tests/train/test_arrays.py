from datetime import date

import numpy as np
import pytest
from scipy.io import savemat

from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.datasets.load import load_dataset
from support.signals import site_passes

PASSES = site_passes(6)
DATES = np.datetime64("2026-03-01") + 7 * np.arange(6)
WAYS = ["forward", "reverse"] * 3


def read(path, **variables):
    savemat(path, variables) if path.suffix.lower() == ".mat" else np.savez(path, **variables)
    return load_dataset([path])


@pytest.mark.parametrize(
    ("name", "variables"),
    [
        ("a.npz", {"passes": PASSES, "interval_days": 7, "direction": WAYS}),
        ("a.npz", {"arr_0": PASSES, "Interval_s": 604_800, "DIRECTION": [1, -1] * 3}),
        ("a.npz", {"passes": PASSES, "dates": DATES, "direction": np.array(WAYS, "S")}),
        ("a.npz", {"passes": PASSES[::-1], "dates": DATES[::-1].astype("M8[ns]"), "direction": WAYS[::-1]}),
        ("a.mat", {"X": PASSES, "dates": DATES.astype(str), "direction": WAYS}),
        ("a.MAT", {"X": PASSES, "dates": DATES.astype(str).astype(object), "direction": np.array(WAYS, object)}),
        (
            "a.mat",
            {
                "X": PASSES,
                "dates": [date(2027, 3, 1).toordinal() + 7.0 * n for n in range(6)],
                "direction": [1.0, -1.0] * 3,
            },
        ),
    ],
)
def test_the_ways_of_saving_a_site_give_one_life(tmp_path, name, variables):
    dataset = read(tmp_path / name, **variables)
    (life,) = dataset.lives
    assert (dataset.step_s, dataset.domain) == (604_800, "rail")
    assert life.shares == pytest.approx([1, 0.8, 0.6, 0.4, 0.2, 0])
    assert [visit.direction for visit in life.visits] == [1, -1] * 3
    centred = PASSES - PASSES.mean(axis=2, keepdims=True)
    np.testing.assert_allclose([visit.waveform for visit in life.visits], centred, atol=1e-5)


def test_each_condition_and_damage_is_a_life_of_its_own(tmp_path):
    labels = {"condition": [1, 2] * 3, "damage": "spalling", "axes": ["lateral", "longitudinal", "vertical"]}
    dataset = read(tmp_path / "a.mat", passes=PASSES, interval_days=1, rate_hz=4000, censored=True, **labels)
    assert [(life.name, life.span_s, life.is_whole) for life in dataset.lives] == [
        (f"a, {condition}, spalling", 172_800, False) for condition in (1, 2)
    ]
    assert (dataset.rig.layout.rate_hz, dataset.rig.layout.vertical) == (4000, [2])


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"passes": PASSES}, "--interval-days"),
        ({"one": PASSES, "other": PASSES}, "Name the accelerations"),
        ({"passes": PASSES.T}, "256 × 3 × 6. Order it"),
        ({"passes": PASSES * 1j}, "real numbers"),
        ({"passes": np.where(np.arange(6)[:, None, None] == 4, np.nan, PASSES)}, "pass 5 has a gap"),
        ({"passes": PASSES * [[1], [0], [1]]}, "channel 2 of pass 1"),
        ({"passes": PASSES, "dates": DATES[:5]}, "one for each of 6"),
        ({"passes": PASSES, "dates": ["01/03/2026"] * 6}, "not an ISO 8601 time"),
        ({"passes": PASSES, "dates": 20260301 + np.arange(6)}, "must count days"),
        ({"passes": PASSES, "dates": 202601 + np.arange(6)}, "years and months"),
        ({"passes": site_passes(130, 1, 300).T}, "300 × 1 × 130. Order it"),
        ({"passes": PASSES, "interval_days": 1, "damage": np.arange(6) / 5}, "a kind of life"),
        ({"passes": PASSES, "interval_days": 1, "direction": [1] * 4 + [-1] * 2}, "unequal length"),
        ({"passes": PASSES, "interval_days": -1}, "positive number"),
        ({"passes": PASSES, "direction": "left"}, "forward and reverse"),
        ({"passes": PASSES, "axes": "lateral"}, "at least one vertical"),
        ({"passes": PASSES, "damage": np.array([{}])}, "Save plain arrays"),
    ],
)
def test_a_file_that_could_mislead_is_refused_with_the_cause(tmp_path, variables, message):
    with pytest.raises(RailedgeError, match=message):
        read(tmp_path / "a.npz", **variables)


@pytest.mark.parametrize("name", ["a.npz", "a.mat"])
def test_a_file_cut_short_anywhere_is_refused(tmp_path, name):
    read(tmp_path / name, interval_days=1, passes=PASSES)
    content = (tmp_path / name).read_bytes()
    for length in (0, 3, 100, 130, 200, 5000, len(content) - 30):
        (tmp_path / name).write_bytes(content[:length])
        with pytest.raises(RailedgeError):
            load_dataset([tmp_path / name])


def test_matlabs_hdf5_format_gets_its_remedy(tmp_path):
    (tmp_path / "a.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(400))
    with pytest.raises(RailedgeError, match="-v7"):
        load_dataset([tmp_path / "a.mat"])


def test_a_block_of_each_direction_spans_the_same_life(tmp_path):
    (life,) = read(tmp_path / "a.npz", passes=PASSES, interval_days=1, direction=[1] * 3 + [-1] * 3).lives
    assert life.shares.tolist() == [1, 1, 0.5, 0.5, 0, 0]
