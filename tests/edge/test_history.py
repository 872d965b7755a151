import shutil

import numpy as np
import pytest
from pyarrow import parquet

from railedge.edge.log.waveforms import WaveformStore, waveform_path
from support.signals import lines_of, run_csv, run_table
from support.workspace import TRACK_CONFIG, Workspace, column, without


def analyze(work, weeks):
    for week in weeks:
        work.run("analyze", f"{week}.csv", "--time", f"2026-03-{1 + 7 * week:02}")


def left(work):
    return [row for row in work.results() if row["rail"] == "left"]


@pytest.fixture(scope="module")
def month(tmp_path_factory):
    """Four weekly runs over one segment, whose left rail's wave grows."""
    work = Workspace(tmp_path_factory.mktemp("month"))
    work.run("calibrate", "baseline", work.write("healthy.csv", run_csv(to_m=250, seed=9)))
    for week in range(4):
        work.write(f"{week}.csv", run_csv(to_m=26, amplitude=2**week, wave_mm=60, seed=week))
    analyze(work, range(4))
    return work


@pytest.fixture
def work(month, tmp_path):
    shutil.copytree(month.folder, tmp_path, dirs_exist_ok=True)
    return Workspace(tmp_path)


def test_chi_is_the_ewma_of_a_segments_own_passes(month):
    rows = left(month)
    alone, smoothed = np.array(column(rows, "chi_pass")), np.array(column(rows, "chi"))
    np.testing.assert_allclose(smoothed[1:], 0.3 * alone[1:] + 0.7 * smoothed[:-1], rtol=1e-5)
    assert [row["corrugated"] for row in rows] == ["false", "false", "true", "true"]
    assert rows[1]["time"] == "2026-03-08T00:00:00.000Z"


def test_files_out_of_order_or_twice_give_the_same_history(work, month):
    (work / "railedge.db").unlink()
    analyze(work, (2, 0, 3, 1, 2))
    work.run("analyze", shutil.copy(work / "0.csv", work / "renamed.csv"))
    assert without(work.results(), "latency_ms") == without(month.results(), "latency_ms")


def test_a_late_mark_begins_a_life_and_can_be_undone(work, month):
    mark = ("mark", "ground", "--from-m", 0, "--to-m", 25, "--time", "2026-03-10", "--rail", "left")
    work.run(*mark)
    rows = left(work)
    assert rows[:2] == left(month)[:2]
    assert rows[2]["chi"] == rows[2]["chi_pass"]
    work.run(*mark, "--undo")
    assert work.results() == month.results()


def test_a_calibration_and_a_limit_that_come_later_reach_the_whole_history(work, month):
    (work / "railedge.db").unlink()
    (work / "calibration.json").rename(work / "later.json")
    analyze(work, range(4))
    assert {row["quality"] for row in work.results()} == {"no_baseline"}
    (work / "later.json").rename(work / "calibration.json")
    work.write("railedge.toml", TRACK_CONFIG + "[limits]\nchi = 8\n")
    work.run("recompute")
    assert column(work.results(), "chi") == column(month.results(), "chi")
    assert [row["days_to_limit"] == "0" for row in left(work)] == [chi >= 8 for chi in column(left(month), "chi_pass")]
    assert left(work)[-1]["days_to_limit"] == "0"


def test_a_pass_at_another_speed_gets_no_chi(work):
    work.run("analyze", work.write("fast.csv", run_csv(to_m=26, speed_kmh=100)), "--time", "2026-04-01")
    row = left(work)[-1]
    assert (row["quality"], row["chi"], row["corrugated"]) == ("uncalibrated_speed", "", "")
    assert float(row["accel_100_300_ms2"]) > 0


def test_a_new_baseline_keeps_the_one_before(work):
    before = (work / "calibration.json").read_text()
    work.run("calibrate", "baseline", work.write("other.csv", run_csv(to_m=250, noise=2)))
    assert (work / "calibration.previous.json").read_text() == before != (work / "calibration.json").read_text()


def test_a_line_name_stays_text_in_csv_and_parquet(work):
    work.write("railedge.toml", TRACK_CONFIG.replace('"test"', '"=1+1\'; --"'))
    work.run("analyze", "0.csv", "--log", "named.db")
    work.run("results", "--log", "named.db", "--format", "parquet", "--out", "rows.parquet")
    assert work.results("named.db")[0]["line"] == "'=1+1'; --"
    row = parquet.read_table(work / "rows.parquet").to_pylist()[0]
    assert (row["line"], row["corrugated"], row["life_left"]) == ("=1+1'; --", False, None)


def test_waveforms_thin_evenly_within_their_budget(tmp_path):
    store = WaveformStore(tmp_path / "log.db", budget_bytes=1e6)
    for day in range(200):
        store.put([(2 * day + rail, rail, day, np.full((1, 5000), day)) for rail in (0, 1)])
    for rail in (0, 1):
        days = [day for day in range(200) if store.get(2 * day + rail, day) is not None]
        assert (days[0], days[-1]) == (0, 199)
        assert len(days) > 15
        assert np.diff(days).max() <= 2 * 200 / len(days)
    store.close()
    assert waveform_path(tmp_path / "log.db").stat().st_size < 1.05e6


def test_the_daemon_takes_up_a_long_history_under_new_rules_with_no_recompute(work):
    there, back = run_table(-1, 26, amplitude=8, wave_mm=60), run_table(26, -1, amplitude=8, wave_mm=60)
    work.run(
        "analyze", work.write("shuttle.csv", "".join(lines_of(np.vstack([there, back] * 30)))), "--time", "2026-04-01"
    )
    work.write("railedge.toml", TRACK_CONFIG + "[limits]\nchi = 8\n")
    work.replay("3.csv")
    assert work.status()["stale_segments"] == 0
    rows = left(work)
    assert (len(rows), rows[-2]["days_to_limit"], rows[-1]["days_to_limit"]) == (65, "0", "0")
    work.run("recompute")
    assert left(work) == rows


def test_a_slip_of_the_hand_loses_nothing_and_claims_nothing(work):
    for target in ("railedge.db", "railedge.waveforms.db"):
        assert "overwrite a database" in work.refusal("results", "--out", target)
    assert "no such mark" in work.refusal(
        "mark", "ground", "--from-m", 0, "--to-m", 9, "--time", "2026-01-01", "--undo"
    )
