import csv
import io
import json
import re
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pytest
from pyarrow import parquet

from railedge.edge import api
from railedge.edge.position.route import earth_xyz, load_route
from support import scoring
from support.signals import clip_for_two_months
from support.workspace import column

LINE = '=HYPERLINK("x")/Süd, 2'
ROUTE = {"type": "LineString", "coordinates": [[4.4, 50.9], [4.403, 50.901], [4.41, 50.901]]}


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    work = scoring.simulate(tmp_path_factory.mktemp("line") / "w", "--length-m", 600, "--runs", 8, "--every-days", 35)
    config = (work / "railedge.toml").read_text()
    work.write("railedge.toml", config.replace('line = "simulated"', f"line = '{LINE}'"))
    work.run("calibrate", "response", *(f"calibration-{kmh}.rail" for kmh in (30, 60, 80)))
    work.run("calibrate", "baseline", "run-000.rail", "--to-m", 250)
    work.run("analyze", *sorted(work.folder.glob("run-*.rail")))
    return work


@pytest.fixture
def line(surveyed, tmp_path):
    return surveyed.copy_to(tmp_path, "railedge.toml", "railedge.db")


def truth_of(surveyed, run):
    rows = csv.DictReader(io.StringIO((surveyed / "truth.csv").read_text()))
    return {
        (row["rail"], float(row["start_m"])): max(float(row["rms_30_100_um"]) / 30, float(row["rms_100_300_um"]) / 60)
        for row in rows
        if row["run"] == str(run)
    }


def segments_of(stretch):
    return [(stretch["rail"], at_m) for at_m in np.arange(float(stretch["start_m"]), float(stretch["end_m"]), 25)]


def test_the_list_holds_all_that_is_truly_over_the_limit_merged_and_in_order(surveyed):
    stretches, truth = surveyed.table("--grinding-list"), truth_of(surveyed, 7)
    listed = [each for stretch in stretches for each in segments_of(stretch)]
    assert {key for key, share in truth.items() if share > 1} <= set(listed)
    assert min(at_m for _, at_m in listed) >= 225
    assert not any((stretch["rail"], float(stretch["end_m"])) in listed for stretch in stretches)
    over = [stretch for stretch in stretches if stretch["urgency"] == "over_limit"]
    worst = [max(truth[key] for key in segments_of(stretch)) for stretch in over]
    assert len(over) >= 3 and over == stretches[: len(over)]
    assert column(over, "share_of_limit") == sorted(column(over, "share_of_limit"), reverse=True)
    assert column(over, "share_of_limit") == pytest.approx(worst, rel=0.3)
    assert all(row["limit_date_low"] <= row["limit_date"] <= row["limit_date_high"] for row in stretches)
    assert {row["line"] for row in stretches} == {f"'{LINE}"}


def test_the_list_as_of_an_earlier_day_looks_ahead_and_knows_nothing_later(surveyed, tmp_path):
    early = surveyed.table("--grinding-list", "--until", "2026-05-25")
    surveyed.run("analyze", *(f"run-00{number}.rail" for number in range(5)), "--log", tmp_path / "then.db")
    assert early == surveyed.table("--grinding-list", "--log", tmp_path / "then.db")
    dates = [row["limit_date"] for row in early if row["urgency"] == "due"]
    assert dates and dates == sorted(dates) and dates[0] > "2026-05-25"


def test_marks_take_rail_off_the_list_or_put_it_on_top(line):
    first, *rest = line.table("--grinding-list")
    where = ("--from-m", first["start_m"], "--to-m", first["end_m"], "--rail", first["rail"])
    line.run("mark", "ground", *where, "--time", "2026-12-01")
    line.run("mark", "failed", "--from-m", 30, "--to-m", 31, "--rail", "left", "--time", "2026-12-02")
    failed, *others = line.table("--grinding-list")
    assert (failed["start_m"], failed["urgency"], failed["limit_date"]) == ("25", "failed", "")
    assert others == rest
    assert line.table("--grinding-list", "--until", "2026-11-30")[0] == first
    assert api.marks(line / "railedge.db", since="2026-12-02", to_m=100)["kind"].tolist() == ["failed"]


def test_filters_choose_the_same_rows_in_every_format_and_in_python(line):
    filters = {"line": LINE, "rail": "left", "from_m": 260, "to_m": 110, "since": "2026-02-09", "until": "2026-03-16"}
    options = [part for name, value in filters.items() for part in (f"--{name.replace('_', '-')}", value)]
    rows, in_python = line.table(*options), api.results(line / "railedge.db", **filters)
    assert (len(rows), {row["time"][:10] for row in rows}) == (14, {"2026-02-09", "2026-03-16"})
    assert list(in_python) == list(rows[0])
    line.run("results", *options, "--out", "a.parquet")
    line.run("results", *options, "--out", "a.geojson", "--route", line.write("route.json", json.dumps(ROUTE)))
    stored, features = parquet.read_table(line / "a.parquet"), json.loads((line / "a.geojson").read_text())["features"]
    for found in (in_python["chi"], stored["chi"].to_pylist(), [each["properties"]["chi"] for each in features]):
        assert list(found) == pytest.approx(column(rows, "chi"), rel=1e-6)
    assert stored["time"][0].as_py().isoformat(timespec="milliseconds") == rows[0]["time"].replace("Z", "+00:00")
    assert (stored["life_left"].null_count, stored["line"][0].as_py()) == (14, LINE)
    route = load_route(line / "route.json", LINE, ())
    for feature in features:
        ends = [feature["geometry"]["coordinates"][end] for end in (0, -1)]
        at_m = [route.project(earth_xyz(latitude, longitude)).chainage_m for longitude, latitude in ends]
        assert at_m == pytest.approx([feature["properties"]["start_m"], feature["properties"]["end_m"]], abs=0.02)
    assert len(line.table("--latest")) == 48
    assert api.grinding_list(line / "railedge.db")["why"].tolist() == [r["why"] for r in line.table("--grinding-list")]


def test_a_wrong_filter_is_refused_and_no_route_gives_no_geometry(line):
    assert "no line 'Sud'" in line.refusal("results", "--line", "Sud")
    assert "before it begins" in line.refusal("results", "--since", "2026-05-01", "--until", "2026-04-01")
    unplaced = line.run("results", "--format", "geojson", "--latest")
    assert {each["geometry"] for each in json.loads(unplaced.stdout)["features"]} == {None}
    assert "--route" in unplaced.stderr


def test_the_manual_s_query_reads_partitioned_results(line, monkeypatch):
    line.run("results", "--partition", "--out", "network/south")
    line.run("results", "--partition", "--out", "network/south", "--since", "2026-03-01")
    assert len(list((line / "network").rglob("*.parquet"))) == 6
    assert "holds other files" in line.refusal("results", "--partition", "--out", ".")
    monkeypatch.chdir(line.folder)
    manual = (Path(__file__).parents[2] / "docs/tables.md").read_text()
    found = duckdb.sql(re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1]).fetchall()
    latest = [row for row in line.table("--latest") if row["days_to_limit"] and float(row["days_to_limit"]) < 90]
    assert (
        sorted(row[:3] for row in found) == sorted((LINE, row["rail"], float(row["start_m"])) for row in latest) != []
    )


def test_a_later_run_that_cannot_measure_the_limit_hides_no_stretch(line, surveyed):
    before = line.table("--grinding-list")
    shutil.copy(surveyed / "calibration.json", line.folder)
    line.run("simulate", "--out", "fast", "--length-m", 600, "--runs", 1, "--start", "2026-10-01", "--speed-kmh", 150)
    line.write("other.toml", (line / "railedge.toml").read_text().replace("[car]", '[car]\nload = "laden"'))
    line.run("analyze", "fast/run-000.rail", "--config", "other.toml")
    assert len(line.table("--since", "2026-10-01")) == 48
    assert line.table("--grinding-list") == before


def test_a_run_too_fast_for_one_of_the_limits_hides_no_short_pitch_corrugation(line, surveyed):
    def short_pitch():
        over = [row for row in line.table("--grinding-list") if row["urgency"] == "over_limit"]
        return {(row["rail"], row["worst_start_m"], row["rms_um"]) for row in over if row["band_mm"] == "30 to 100"}

    before = short_pitch()
    shutil.copy(surveyed / "calibration.json", line.folder)
    line.run("simulate", "--out", "fast", "--length-m", 600, "--runs", 2, "--every-days", 246, "--speed-kmh", 110)
    line.run("analyze", "fast/run-001.rail")
    assert before and short_pitch() == before


def test_only_work_that_was_done_and_that_reached_it_takes_rail_off_the_list(line):
    def listed():
        return [(row["rail"], float(row["start_m"]), float(row["end_m"])) for row in line.table("--grinding-list")]

    def mark(kind, from_m, to_m, time):
        return line.run("mark", kind, "--from-m", from_m, "--to-m", to_m, "--rail", rail, "--time", time).stderr

    before = listed()
    rail, start_m, end_m = before[0]
    assert "in the future" in mark("ground", start_m, end_m, "2062-09-14")
    assert listed() == before
    mark("ground", start_m, end_m - 9, "2026-12-01")
    assert (rail, end_m - 9, end_m) in listed()
    for at_m in (48, 2000):
        mark("failed", at_m, at_m + 1, "2026-03-01")
    mark("ground", 25, 40, "2026-03-02")
    assert set(listed()[:2]) == {(rail, 25, 50), (rail, 2000, 2001)}
    mark("renewed", 42, 54, "2026-03-03")
    assert (listed()[0], (rail, 25, 50) in listed()) == ((rail, 2000, 2001), False)


def test_rail_that_has_begun_to_clip_the_sensor_is_listed_for_inspection(work):
    clip_for_two_months(work)
    assert work.table("--grinding-list", "--until", "2026-02-28") == []
    (row,) = work.table("--grinding-list")
    assert (row["urgency"], row["rail"], row["end_m"], "since 2026-02-01" in row["why"]) == (
        "inspect",
        "left",
        "50",
        True,
    )


@pytest.mark.parametrize("name", ["railedge.toml", "railedge.db-wal", "list.xlsx"])
def test_results_overwrite_no_other_kind_of_file(line, name):
    assert "End it in .csv" in line.refusal("results", "--out", name)
