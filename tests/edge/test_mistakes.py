import sqlite3
from contextlib import closing

import pytest

from support.signals import run_csv
from support.workspace import BEARING_CONFIG, TRACK_CONFIG, Workspace


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("rate_hz", "rate_hertz", "unknown key 'rate_hertz'. Did you mean 'rate_hz'?"),
        ("[track]", "[trak]", "Did you mean 'track'?"),
        ('column = "left"', 'column = "lft"', "column 'lft' is not in sensor.columns"),
        ('unit = "km"', "", "needs unit"),
        ('"m/s2"', '"gal"', "sensor.unit"),
        ("segment_m = 25", "segment_m = nan", "track.segment_m"),
        ('line = "test"', "line = test", "not valid TOML"),
    ],
)
def test_a_wrong_config_is_refused_by_name_before_anything_is_written(work, right, wrong, message):
    work.write("railedge.toml", TRACK_CONFIG.replace(right, wrong))
    assert message in work.refusal("analyze", work.write("run.csv", run_csv(to_m=30)))
    assert not (work / "railedge.db").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "--port", "no-such-port"), "no-such-port: it does not exist"),
        (("run", "--port", "run.csv"), "not a serial port"),
        (("run", "--port", "x", "--models", "nowhere"), "not a bundle"),
        (("analyze", "run.csv", "missing.csv"), "missing.csv does not exist"),
        (("analyze", "run.csv", "--time", "01/02/2026"), "ISO 8601"),
        (("analyze", "run.csv", "--log", "run.csv"), "cannot use run.csv as a railedge log"),
        (("analyze", "run.csv", "--config", "other.toml"), "railedge init"),
        (("calibrate", "baseline", "run.csv"), "needs 8 whole passes"),
        (("status",), "no log"),
        (("init",), "exists already"),
    ],
)
def test_a_wrong_argument_is_refused_and_changes_nothing(work, arguments, message):
    work.write("run.csv", run_csv(to_m=30))
    before = {path: path.read_bytes() for path in work.folder.iterdir()}
    assert message in work.refusal(*arguments)
    assert {path: path.read_bytes() for path in work.folder.iterdir()} == before


def test_a_wrong_column_on_the_port_stops_the_daemon_with_the_names(work):
    with work.daemon() as (process, terminal):
        terminal.write(run_csv(to_m=1).replace("left", "links").encode())
        assert process.wait(60) == 1
        assert "no column 'left'. It has km, speed_kmh, links, right" in process.stderr.read()


def test_newer_formats_are_refused_by_name(work):
    work.run("analyze", work.write("run.csv", run_csv(to_m=30)))
    with closing(sqlite3.connect(work / "railedge.db")) as db:
        db.execute("PRAGMA user_version = 9")
    assert "railedge.db has format version 9" in work.refusal("results")
    work.write("calibration.json", '{"version": 9, "new": 1}')
    assert "calibration.json has format version 9" in work.refusal("analyze", "run.csv")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("life.fp32.onnx", b"cut short", "checksum is wrong"),
        ("trend.fp32.onnx", None, "is missing"),
        ("manifest.json", b'{"version": 1', "is damaged"),
        ("manifest.json", b'{"version": 3}', "format version 3"),
    ],
)
def test_a_damaged_bundle_is_refused(rig, file, content, message):
    rig.write(f"bundle/{file}", content) if content else (rig / "bundle" / file).unlink()
    assert message in rig.refusal("analyze", "unseen", "--models", "bundle")
    assert message in rig.refusal("compile", "bundle")


@pytest.mark.parametrize("config", [TRACK_CONFIG, BEARING_CONFIG.replace("25600", "12800")], ids=["rail", "rate"])
def test_a_bundle_for_other_sensors_is_refused(rig, config):
    rig.write("railedge.toml", config)
    assert "made for other sensors" in rig.refusal("run", "--port", "x", "--models", "bundle")
    assert "made for other sensors" in rig.refusal("compile", "bundle")


def test_the_config_that_init_writes_works(tmp_path):
    work = Workspace(tmp_path, config=None)
    work.run("init")
    work.run("analyze", work.write("run.csv", run_csv(to_m=30)))
    assert [row["quality"] for row in work.results()] == ["no_baseline"] * 2


def test_a_manifest_that_was_edited_is_refused(rig):
    rig.write(
        "bundle/manifest.json", (rig / "bundle/manifest.json").read_text().replace('"window": 24', '"window": 25')
    )
    assert "manifest.json is damaged: its checksum" in rig.refusal("compile", "bundle")
    rig.edit_manifest(lambda manifest: None)
    assert "does not describe" in rig.refusal("analyze", "unseen", "--models", "bundle")


def test_running_the_networks_leaves_no_telemetry_behind(rig):
    (rig / "home").mkdir()
    rig.env = {name: value for name, value in rig.env.items() if not name.startswith(("ORT_", "XDG_", "CI"))}
    rig.env["HOME"], rig.installed = str(rig / "home"), True
    rig.run("analyze", "unseen", "--models", "bundle", "--backend", "onnxruntime")
    assert not list((rig / "home").iterdir())
