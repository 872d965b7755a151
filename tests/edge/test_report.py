import csv
import io
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
from playwright.sync_api import expect

from railedge.edge import quality
from railedge.edge.log.formats import LOG
from railedge.edge.log.selection import EVERYTHING
from railedge.edge.office.report.advice import REASONS
from railedge.edge.office.report.document import render
from railedge.edge.office.report.summary import Budget, summarise
from support.big_log import bad_start_m, multiply, simulated_log
from support.browser import PATIENCE_MS, chromium, opened
from support.scoring import simulate
from support.signals import clip_for_two_months, run_csv
from support.workspace import TRACK_CONFIG, Workspace

LIMITS_UM = {"30_100": 30, "100_300": 60}
MARKUP = "</script><img src=x onerror=alert(1)><b>&amp;<a href='x'>%{x}"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def year(tmp_path_factory):
    """Ground on 5 May 2026, and last measured on 10 May 2027."""
    return simulated_log(tmp_path_factory.mktemp("report") / "line", 600, runs=8, every_days=70, grind_days=[120])


@pytest.fixture(scope="module")
def year_page(browser, year):
    route = {"type": "LineString", "coordinates": [[10, 50], [10.006, 50.001], [10.009, 50.004]]}
    with report_of(browser, year, "--route", year.write("route.geojson", json.dumps(route))) as report:
        yield report


@pytest.fixture
def report(year_page):
    yield year_page
    year_page.page.click("#clear")
    year_page.settle()


def report_of(browser, work, *options):
    work.run("report", "--out", "report.html", *options)
    return opened(browser, work / "report.html")


def table_of(work, *options):
    return list(csv.DictReader(io.StringIO(work.run("results", *options).stdout)))


def day(time):
    return f"{datetime.fromisoformat(time[:10]):%-d %b %Y}"


def assert_lists(report, stretches):
    if report.page.is_visible("#more"):
        report.page.click("#more")
    rows = report.rows("#stretches")
    assert len(rows) == len(stretches) > 1
    for row, stretch in zip(rows, stretches, strict=True):
        start_km, end_km = (float(stretch[name]) / 1000 for name in ("start_m", "end_m"))
        assert row[:3] == [stretch["rank"], stretch["line"], stretch["rail"].title()]
        assert row[3].startswith(f"{start_km:.3f}–{end_km:.3f} ")
        assert row[4].startswith(f"{float(stretch['rms_um']):.0f} µm")
        assert row[5] == f"{float(stretch['wavelength_mm']):.0f} mm"
        assert not stretch["limit_date"] or all(day(stretch[f"limit_date{end}"]) in row[6] for end in ("", "_high"))
        assert row[7] == stretch["why"]


def test_it_opens_on_the_grinding_list_and_says_that_it_is_simulated(report, year):
    stretches = table_of(year, "--grinding-list")
    over = sum(stretch["urgency"] == "over_limit" for stretch in stretches)
    assert report.text("h1") == f"{over} stretches need grinding now"
    assert report.page.locator("#stretches tbody tr").first.bounding_box()["y"] < 500
    assert report.text("#simulated").startswith("Simulated data. All of it")
    assert_lists(report, stretches)
    assert len(report.trace("#plan-chart", "Needs work now")[0]["x"]) == over


@pytest.mark.parametrize("until", ["2027-03-01", "2027-02-28"])
def test_the_date_filter_gives_the_list_and_the_shares_of_that_day(report, year, until):
    report.filter(until=until)
    assert_lists(report, table_of(year, "--grinding-list", "--until", until))
    latest, expected = table_of(year, "--latest", "--until", until), []
    for band, limit_um in LIMITS_UM.items():
        for rail in ("left", "right"):
            levels_um = [float(row[f"rms_{band}_um"]) for row in latest if row["rail"] == rail]
            expected.append([f"{25 * len(levels_um)} m", f"{25 * sum(um >= limit_um for um in levels_um)} m"])
    assert [row[3:5] for row in report.rows("#shares")] == expected


def test_rail_that_was_ground_since_its_last_pass_is_not_listed_or_counted(report):
    report.filter(until="2026-05-06")
    assert report.text("h1") == "Nothing has been measured since the work"
    assert {tuple(row[3:]) for row in report.rows("#shares")} == {("0 m", "–", "–")}


def test_filters_by_chainage_and_date_narrow_every_part(report, year):
    report.filter(from_=0.3, to=0.45, since="2026-06-01")
    passes = table_of(year, "--from-m", 300, "--to-m", 450, "--since", "2026-06-01")
    assert f"300 m of rail · {len(passes)} passes · {day(passes[0]['time'])} to" in report.text("#scope")
    inside = [s for s in table_of(year, "--grinding-list") if float(s["end_m"]) > 300 and float(s["start_m"]) < 450]
    assert [row[0] for row in report.rows("#stretches")] == [stretch["rank"] for stretch in inside]
    assert report.traces(".heat")[0]["x"] == pytest.approx([0.3 + 0.025 * edge for edge in range(7)])
    report.filter(since="2030-01-01")
    assert report.text("h1") == "No passes match the filters"


def test_a_stretch_chosen_by_keyboard_shows_its_history_grinding_and_spectrum(report, year):
    stretch = table_of(year, "--grinding-list")[1]
    report.page.focus("#clear")
    for key in ("Tab", "Tab", "Enter"):
        report.page.keyboard.press(key)
    assert report.text(":focus").startswith(f"No. 2: {stretch['rail']} rail")
    start_m, name = float(stretch["worst_start_m"]), f"rms_{stretch['band_mm'].replace(' to ', '_')}_um"
    passes = table_of(year, "--spectrum", "--rail", stretch["rail"], "--from-m", start_m, "--to-m", start_m + 25)
    levels_um = [float(row[name]) for row in passes]
    (history,) = report.trace("#history-chart", "Measured")
    assert history["y"].pop(2) is None, "no line crosses the grinding"
    assert history["y"] == pytest.approx(levels_um, rel=1e-3)
    ((date, _, before, after, change, _),) = report.rows("#work")
    assert date == "5 May 2026"
    assert [float(cell.split()[0]) for cell in (before, after)] == pytest.approx(levels_um[1:3], rel=0.05)
    assert change == f"{100 - 100 * levels_um[2] / levels_um[1]:.0f}% lower"
    rail, standard = (dict(zip(each["x"], each["y"], strict=True)) for each in report.traces("#spectrum-chart"))
    assert rail[63] == pytest.approx(float(passes[-1]["level_63mm_db"]), abs=0.051)
    assert (standard[63], standard[400], standard[500]) == (0.9, 17.1, None)


def test_the_date_of_the_limit_is_drawn_with_its_interval(report, year):
    report.filter(until="2026-12-21")
    due = next(each for each in table_of(year, "--grinding-list", "--until", "2026-12-21") if each["urgency"] == "due")
    report.page.click(f"tr[data-rank='{due['rank']}']")
    (band,) = report.trace("#history-chart", "Limit date, 80% interval")
    assert [time[:16] for time in band["x"][1:3]] == [due["limit_date_low"][:16], due["limit_date_high"][:16]]


def test_the_pointer_chooses_a_segment_and_zooms(report):
    mouse, title = report.page.mouse, report.page.locator("#detail-title")
    for chart, km in ((".strip", 0.1125), (".heat", 0.2125)):
        area = report.page.locator(f"{chart} .nsewdrag").first
        area.scroll_into_view_if_needed()
        box, (from_km, to_km) = area.bounding_box(), report.page.eval_on_selector(chart, "e => e.layout.xaxis.range")
        x, y = box["x"] + box["width"] * (km - from_km) / (to_km - from_km), box["y"] + box["height"] / 2
        mouse.click(x, y, delay=120)
        expect(title).to_have_text(f"Left rail, km {km - 0.0125:.3f}–{km + 0.0125:.3f}", timeout=PATIENCE_MS)
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    mouse.move(box["x"] + 5, box["y"] + 30)
    mouse.down()
    mouse.move(box["x"] + box["width"] / 2, box["y"] + 30, steps=3)
    mouse.up()
    expect(report.page.locator("#filtered")).to_contain_text("up to km 0.3", timeout=PATIENCE_MS)


def test_on_paper_every_chart_fits_the_page(report):
    widest = "window.widest = Math.max(...[...document.querySelectorAll('.main-svg, table')].map(e => e.clientWidth))"
    report.page.evaluate(f"addEventListener('beforeprint', () => {widest})")
    assert report.page.pdf(format="A4").startswith(b"%PDF")
    assert 600 < report.page.evaluate("widest") <= (210 - 2 * 14) / 25.4 * 96
    assert report.page.is_visible("#filters")


def test_users_text_stays_text_on_several_lines_and_cars(browser, year, tmp_path):
    work, config = Workspace(tmp_path), (year / "railedge.toml").read_text()
    for name in ("railedge.db", "calibration.json"):
        shutil.copy(year / name, work / name)
    config = config.replace('line = "simulated"', f'line = "{MARKUP}"')
    for run, car in (("calibration-60.rail", "simulated"), ("calibration-80.rail", MARKUP)):
        work.write("railedge.toml", config.replace('name = "simulated"', f'name = "{car}"'))
        work.run("analyze", year / run)
        (work / "calibration.json").unlink(missing_ok=True)
    work.run("mark", "failed", "--from-m", 100, "--to-m", 125, "--time", "2026-12-30", "--note", MARKUP)
    with closing(sqlite3.connect(work / "railedge.db")) as db, db:
        db.execute("UPDATE runs SET is_live = 1")
        db.execute("INSERT INTO events VALUES (NULL, 1, 1.8e9, 'notice', ?)", (MARKUP,))
    line = {"type": "LineString", "coordinates": [[10, 50], [10.01, 50]]}
    features = [{"type": "Feature", "properties": {"line": name}, "geometry": line} for name in (MARKUP, "simulated")]
    route = work.write("route.geojson", json.dumps({"type": "FeatureCollection", "features": features}))
    with report_of(browser, work, "--route", route) as report:
        page = report.page
        page.select_option("#history-measure", "accel_30_100_ms2")
        for selector in ("#lead", "#stretches", "#lines", "#plan-chart", "#history-chart", "#work", "#events"):
            assert MARKUP in page.text_content(selector), selector
        assert MARKUP in page.title()
        for chart, name in (("plan-chart", "Needs work now"), ("history-chart", "Car &")):
            curve = [each.get("name", "").startswith(name) for each in report.traces(f"#{chart}")].index(True)
            page.evaluate(f"Plotly.Fx.hover('{chart}', [{{curveNumber: {curve}, pointNumber: 0}}])")
            assert MARKUP in page.text_content(f"#{chart} .hovertext")
        assert page.locator("#plan-chart .js-line").first.bounding_box()["width"] > 600, (
            "a straight route fills the plan"
        )
        assert page.locator("main img, main a").count() == 0
        report.filter(line="simulated")
        assert {row[1] for row in report.rows("#stretches")} == {"simulated"}


@pytest.fixture(scope="module")
def long_log(year, tmp_path_factory):
    return multiply(year / "railedge.db", tmp_path_factory.mktemp("long") / "railedge.db", length_km=25)


@pytest.mark.parametrize("entries", [16_000, 10_000])
def test_summarising_hides_no_short_bad_stretch(browser, long_log, tmp_path, entries):
    with closing(LOG.open_to_read(long_log)) as db:
        summary = summarise(db, EVERYTHING, {}, 365, None, Budget(fine_passes=0, entries=entries, standings=0))
    (tmp_path / "report.html").write_text(render(summary), encoding="utf-8")
    start_m, work = bad_start_m(25), Workspace(long_log.parent, config=None)
    bad = table_of(work, "--rail", "left", "--from-m", start_m, "--to-m", start_m + 25)
    worst_um = max(float(row["rms_30_100_um"]) for row in bad)
    with opened(browser, tmp_path / "report.html") as report:
        assert report.text("h1") == "1 stretch needs grinding now"
        assert "16,000 passes" in report.text("#scope")
        assert ("worst pass in each" in report.text("footer")) == (entries < 16_000)
        (bar,) = report.trace(".strip", "Over the limit")
        assert bar["x"][0] <= start_m / 1000 < bar["x"][-1] < bar["x"][0] + 0.2
        assert max(bar["y"]) >= 0.98 * float(bad[-1]["rms_30_100_um"])
        assert (bar["x"][-1] - bar["x"][0]) / 25 * 900 > 1.5, "pixels wide"
        left = report.traces(".heat")[0]
        cells = [(um, left["x"][column]) for row in left["z"] for column, um in enumerate(row) if um and um >= 30]
        assert {start_km for _, start_km in cells} == {bar["x"][0]}
        assert max(cells)[0] == pytest.approx(worst_um, rel=0.02)
        assert [row[4] for row in report.rows("#shares")][:2] == ["25 m", "0 m"]
        report.filter(until="2026-12-21")
        assert "railedge report --until 2026-12-21" in report.text("#list-date")
        assert report.text("h1").startswith("By the latest passes, whatever the dates")


def test_an_empty_log_says_how_to_begin(browser, work):
    LOG.open_to_write(work / "railedge.db").close()
    with report_of(browser, work) as report:
        assert report.text("h1") == "Nothing has been measured yet"
        assert "railedge run" in report.text("#next")
        assert report.page.evaluate("fetch('data:,').then(() => 'allowed', () => 'forbidden')") == "forbidden"
        report.complaints.clear()  # of that refusal


def test_one_pass_gives_no_verdict_even_with_a_limit_that_it_cannot_measure(browser, tmp_path):
    work = Workspace(tmp_path, TRACK_CONFIG + '[limits]\nrms_um = { "30-100" = 30 }')
    work.run("analyze", work.write("run.csv", run_csv(from_m=-1, to_m=26, amplitude=5)), "--time", "2026-01-01")
    level = float(work.results()[0]["accel_100_300_ms2"])
    work.write("railedge.toml", TRACK_CONFIG + "[limits]\nchi = 9")
    with report_of(browser, work, "--rail", "left") as report:
        assert report.text("h1") == "Measured, but not yet judged"
        assert "25 m of rail · 1 pass · 1 Jan 2026 · Selected: the left rail" in report.text("#scope")
        assert "calibrate baseline" in report.text("#next")
        assert "railedge recompute" in report.text("#other-limits")
        assert not report.page.is_visible("#simulated")
        assert [row[3:] for row in report.rows("#shares")] == [["0 m", "–", "–"]]
        assert [REASONS[quality.LIMIT_UNMEASURED][0], "25 m"] in [row[:2] for row in report.rows("#reasons")]
        assert "Acceleration at 100–300 mm is worst" in report.text("#lead")
        assert report.trace(".strip", "readings")[0]["y"] == pytest.approx([level], rel=1e-3)


def test_real_corrugation_is_listed_by_its_health_indicator(browser, work, data):
    normal, corrugated = (data / "corrugation" / name for name in ("km1_normal.csv", "km2_corrugated.csv"))
    work.run("calibrate", "baseline", normal, "--from-m", 1500)
    work.run("analyze", normal, corrugated, "--time", "2026-01-01")
    with report_of(browser, work) as report:
        assert report.text("h1").endswith("stretches are corrugated")
        assert [row[3][:5] for row in report.rows("#stretches")[:2]] == ["2.000"] * 2
        assert "calibrate response" in report.text("#next")
        assert "µm" not in report.text("main")


def test_a_live_fixed_site_shows_life_left_the_forecast_and_latency(browser, rig):
    rig.replay("unseen", "--models", "bundle")
    last, status = rig.results()[-1], rig.status()
    with report_of(browser, rig) as report:
        shown = report.text("#facts").partition("Life left ")[2].partition("%")[0]
        assert float(shown) == pytest.approx(100 * float(last["life_left"]), abs=0.6)
        (forecast,) = report.trace("#history-chart", "Forecast")
        assert forecast["y"][0] == pytest.approx(float(last["chi_forecast"]), abs=0.051)
        assert f"Late results {status['deadline_misses']} of 30 live passes" in report.text("#car")
        assert f"{status['samples_received']:,} received" in report.text("#car")
        assert not report.page.is_visible("#along")
        assert "learned from bearings" in report.text("#foreign")


def test_clipped_rail_and_a_failure_with_no_pass_are_listed(browser, work):
    clip_for_two_months(work)
    for line in ("test", "branch"):
        work.run(
            "mark", "failed", "--line", line, "--from-m", 900, "--to-m", 901, "--rail", "left", "--time", "2026-03-02"
        )
    with report_of(browser, work) as report:
        assert [(row[1], row[3][:5]) for row in report.rows("#stretches")] == [
            ("branch", "0.900"),
            ("test", "0.900"),
            ("test", "0.000"),
        ]
        assert "Another could not be checked" in report.text("body")


def test_a_bad_wheel_is_named_until_it_is_turned(browser, tmp_path):
    options = ("--length-m", 200, "--healthy-m", 200, "--runs", 1)
    work = simulate(tmp_path / "bad", *options, "--wheel", "polygon")
    work.run("analyze", "run-000.rail")
    with report_of(browser, work) as report:
        assert "The left wheel is out of round, with 12 waves" in report.text("#wheels")
    work.run("analyze", simulate(tmp_path / "turned", *options, "--start", "2026-02-01") / "run-000.rail")
    with report_of(browser, work) as report:
        assert not report.page.is_visible("#wheels")


def test_every_code_has_its_words():
    codes = {code for name, code in vars(quality).items() if name.isupper() and isinstance(code, str)}
    assert codes - {quality.OK} == set(REASONS)


def test_mistakes_are_refused_and_overwrite_nothing(year):
    assert "no line 'main'" in year.refusal("report", "--line", "main")
    assert "database" in year.refusal("report", "--out", "railedge.db")
    assert ".html" in year.refusal("report", "--out", "railedge.toml")
