import csv

import numpy as np
import pytest

from support.workspace import TRACK_CONFIG, Workspace, column, timeless


@pytest.fixture(scope="module")
def site(tmp_path_factory, data):
    work, folder = Workspace(tmp_path_factory.mktemp("site")), data / "corrugation"
    work.run("calibrate", "baseline", folder / "km1_normal.csv", "--from-m", 1500)
    work.run("analyze", folder / "km1_normal.csv", folder / "km2_corrugated.csv", "--time", "2026-01-01")
    return work


def plain_rms(data, rows):
    table = np.vstack([np.loadtxt(path, delimiter=",", skiprows=1) for path in (data / "corrugation").glob("km*.csv")])
    starts_m = (table[:, 0] * 1000).round(3) // 25 * 25
    return np.array([table[starts_m == int(row["start_m"]), 2 + (row["rail"] == "right")].std() for row in rows])


def test_labelled_corrugation_is_found_and_impacts_are_not(site, data):
    labels = list(csv.DictReader((data / "corrugation" / "labels.csv").read_text().splitlines()))
    rows = site.results()
    normal = [row for row in rows if float(row["end_m"]) <= 1500]
    labelled = [
        row
        for row in rows
        for label in labels
        if label["rail"] == row["rail"] and int(label["start_m"]) <= int(row["start_m"]) <= int(label["end_m"]) - 25
    ]
    auc = np.mean(np.array(column(labelled, "chi"))[:, None] > column(normal, "chi"))
    found, false_alarms = (sum(row["corrugated"] == "true" for row in group) for group in (labelled, normal))
    wavelengths = column(labelled, "wavelength_mm")
    plain_auc = np.mean(plain_rms(data, labelled)[:, None] > plain_rms(data, normal))
    print(f"AUC {auc:.4f}, plain RMS {plain_auc:.4f}, found {found}, false alarms {false_alarms}")
    print(f"{min(wavelengths)}–{max(wavelengths)} mm")
    assert (len(labelled), len(normal)) == (41, 40)
    assert auc >= 0.99 > plain_auc
    assert found >= 0.9 * len(labelled)
    assert false_alarms <= 2
    healthy = [row for row in rows if 1500 <= float(row["start_m"]) < 2000]
    chi = np.median(column(labelled, "chi"))
    louder = np.divide(*(np.median(column(group, "accel_100_300_ms2")) for group in (labelled, healthy)))
    print(f"Median CHI {chi:.1f}, and {20 * np.log10(louder):.1f} dB over healthy rail at 100–300 mm")
    assert chi > 7  # with the wheel left in, these were 6.1 and 2.5
    assert louder > 4
    assert 230 <= min(wavelengths) <= max(wavelengths) <= 300


def test_both_wheels_are_found_in_both_kilometres(site):
    wheels = site.table("--table", "wheels")
    print(column(wheels, "circumference_m"))
    assert [row["side"] for row in wheels] == ["left", "right"] * 2
    assert column(wheels, "circumference_m") == pytest.approx([2.86] * 4, abs=0.025)


@pytest.mark.parametrize("wire", ["csv", "railedge", "the file's own bytes"])
def test_a_port_gives_the_same_rows_as_the_file(site, data, tmp_path, wire):
    recording = data / "corrugation" / "km2_corrugated.csv"
    work = Workspace(tmp_path, TRACK_CONFIG.replace('"csv"', '"railedge"') if wire == "railedge" else TRACK_CONFIG)
    work.write("calibration.json", (site / "calibration.json").read_bytes())
    if wire in ("csv", "railedge"):
        work.replay(recording)
    else:
        work.feed(recording.read_bytes())
    status = work.status()
    assert [status[name] for name in ("samples_received", "samples_lost", "frames_rejected")] == [110_000, 0, 0]
    assert timeless(work.results()) == timeless(row for row in site.results() if float(row["start_m"]) >= 2000)
