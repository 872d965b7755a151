"""The files that each release wrote, as `tests/releases/make.py` stored them."""

import csv
import json
import random
import re
import resource
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import pytest
from pydantic import create_model

from railedge.edge.calibration.calibration_file import Calibration
from railedge.edge.log import derived, rules
from railedge.edge.log.database import from_blob
from railedge.edge.log.formats import LOG, WAVEFORM_STORE, UpgradeFailure
from railedge.edge.log.ownership import claim_log
from railedge.edge.log.waveforms import WaveformStore
from railedge.edge.measurements.roughness.response import Response
from railedge.edge.predictions.context import Rules
from railedge.edge.predictions.manifest import Manifest
from railedge.edge.rig import PassLayout, Rig
from railedge.edge.stored import VersionedRecord, parse_record
from railedge.firmware_bridge.common.times import parse_time
from support.service import await_event, query, set_clock
from support.site import Site
from support.workspace import column, finish, without

RELEASES = sorted((Path(__file__).parents[1] / "releases").glob("*.tar.xz"))
FACTS = ("acquisitions", "removed_passes", "marks", "undone_marks", "timings", "graphs")
MARK = ("mark", "ground", "--from-m", 0, "--to-m", 50, "--time", "2026-05-20")
FAR_AWAY = ("mark", "ground", "--from-m", 5000, "--to-m", 5050, "--time", "2026-05-20")


@pytest.fixture(params=RELEASES, ids=lambda path: path.name.partition(".")[0])
def released(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def car(released):
    return Site(released / "car", config=None)


@pytest.fixture(params=["car", "office"])
def site(request, released):
    return Site(released / request.param, config=None)


def version(site):
    return site.ask("PRAGMA user_version")[0][0]


def facts(site):
    passes = site.ask("SELECT id, acquisition_id, time_s, faults, features, spectrum, rail_spectrum FROM passes")
    roughness = site.ask(
        "SELECT pass_id, response_id, rms_um, depth_um, third_octaves_db, rough_features FROM roughness"
    )
    return [passes, roughness, *(site.ask(f"SELECT * FROM {table}") for table in FACTS)]


def is_alike(cell, earlier):
    """Another processor may round a last digit otherwise."""
    are_numbers = all(re.fullmatch(r"-?[\d.]+(e.\d+)?", each) for each in (cell, earlier))
    return cell == earlier or (are_numbers and float(cell) == pytest.approx(float(earlier), rel=1e-3, abs=1e-3))


def has_released_rows(site, expected=None):
    now = csv.DictReader(site.run("results", "--spectrum").stdout.splitlines())
    then = csv.DictReader((expected or site / "results.csv").read_text().splitlines())
    pairs = zip(now, without(then, "latency_ms"), strict=True)
    return all(is_alike(row[name], cell) for row, earlier in pairs for name, cell in earlier.items())


def test_readers_give_the_released_tables_and_leave_the_file_as_it_is(site):
    before = site.log.read_bytes()
    lines = zip(
        *(text.splitlines() for text in (site.run("results", "--spectrum").stdout, (site / "results.csv").read_text())),
        strict=True,
    )
    assert all(now.startswith(then) for now, then in lines)  # new columns come last
    assert site.run("results", "--grinding-list").stdout == (site / "grinding_list.csv").read_text()
    site.run("report")
    assert (site / "report.html").stat().st_size > 1e6
    assert site.status()["passes"] > 0
    assert site.log.read_bytes() == before


def test_a_writer_upgrades_the_log_and_every_fact_and_row_stays(site):
    before = facts(site)
    site.run("recompute")
    assert (version(site), facts(site)) == (LOG.version, before)
    assert has_released_rows(site)
    assert site.ask("PRAGMA foreign_key_check") == []


def test_an_upgraded_log_has_the_tables_of_a_new_one(site, tmp_path):
    def structure(path):
        with closing(LOG.open_to_write(path)) as db:
            named = {tuple(row) for row in db.execute("SELECT type, name FROM sqlite_master")}
            columns = "SELECT m.name, c.name, c.type, c.'notnull', dflt_value, pk FROM sqlite_master AS m, {} AS c"
            indexed = "SELECT m.name, c.name, seqno FROM sqlite_master AS m, pragma_index_info(m.name) AS c"
            queries = (columns.format("pragma_table_info(m.name)"), indexed)
            return named | {tuple(row) for each in queries for row in db.execute(each)}

    upgraded, new = structure(site.log), structure(tmp_path / "new.db")
    assert new <= upgraded
    assert {entry[1] for entry in upgraded - new} <= {"car_change", "car_changed_under"}


def test_the_daemon_goes_on_with_the_log_the_calibration_and_the_bundle(car):
    before = car.results()
    waveforms = query(car, "SELECT pass_id, time_s FROM waveforms", "railedge.waveforms.db")
    car.write("railedge.toml", (car / "railedge.toml").read_text().replace("waveforms_mb = 0.15", ""))
    (car / "railedge.captures").rename(car / "earlier")
    set_clock(car, parse_time(before[-1]["time"]) + 86_400)
    told = car.replay("earlier", "--models", "bundle").stderr
    assert "damaged" not in told
    rows = car.results()
    assert [row for row in rows if row in before] == before
    new = [row for row in rows if row not in before]
    assert new
    assert {(row["quality"], row["bundle"], row["calibration"]) for row in new} == {
        ("ok", before[-1]["bundle"], before[-1]["calibration"])
    }
    with closing(WaveformStore(car.log)) as store:
        assert waveforms and all(store.get(*each) is not None for each in waveforms)
    car.run("recompute")
    assert car.results() == rows


def test_a_capture_replaces_its_own_passes_with_no_step(car):
    before = car.results()
    assert "Logged 2 passes" in car.run("analyze", "railedge.captures", "--models", "bundle").stderr
    rows = car.results()
    assert [(row["time"], row["life"]) for row in rows] == [(row["time"], row["life"]) for row in before]
    for name in ("rms_30_100_um", "rms_100_300_um"):
        now, then = (column([row for row in each if row[name]], name) for each in (rows, before))
        assert now == pytest.approx(then, rel=0.2)


def test_a_polygon_that_the_release_read_as_rail_leaves_no_grinding_behind(car):
    """The release's rows are made ten times too high, as a polygon did."""
    car.run("recompute")
    with closing(sqlite3.connect(car.log)) as db, db:
        for pass_id, blob in db.execute("SELECT pass_id, rms_um FROM roughness").fetchall():
            db.execute("UPDATE roughness SET rms_um = ? WHERE pass_id = ?", ((10 * from_blob(blob)).tobytes(), pass_id))
    car.run("recompute")
    before = car.results()
    car.run("analyze", "railedge.captures", "--models", "bundle")
    rows = car.results()
    changed = [(row, then) for row, then in zip(rows, before, strict=True) if row["rms_30_100_um_low"]]
    assert len(changed) == 2
    for row, then in changed:
        assert float(row["rms_30_100_um"]) < float(then["rms_30_100_um"]) / 5
        assert row["life"] == then["life"]


def test_an_office_takes_an_older_log_and_sends_it_marks_in_its_own_format(car, released):
    office, new = Site(released / "office", config=None), Site(released / "new", config=None)
    format_before = version(car)
    new.merge(car)
    assert has_released_rows(new, car / "results.csv")
    assert "0 passes new, 0 updated, 0 removed" in office.merge(car)
    assert has_released_rows(office)
    office.do(*MARK)
    assert "2 marks sent" in office.merge(car)
    assert version(car) == format_before
    new.merge(car)
    assert car.results() == new.results()
    assert not has_released_rows(car)


def test_training_reads_the_log_and_goes_on_from_the_checkpoints(car):
    car.run("export", "checkpoints", "--out", "again")
    manifests = (
        Manifest.model_validate_json((car / name / "manifest.json").read_text()) for name in ("bundle", "again")
    )
    assert len({(each.chi.id, each.life.model.id, each.trend.model.id) for each in manifests}) == 1
    small = ("--epochs", 1, "--set", "members=1", "--set", "folds=2")
    told = car.run("train", "trend", "railedge.db", "railedge.captures", "--out", "checkpoints", *small).stderr
    assert "Keeping checkpoints/chi.json" in told
    car.run("train", "trend", "../office/railedge.db", "--out", "from-office", *small)
    assert version(car) == 1


def test_every_stored_id_still_names_its_record(site):
    models = {"layout": Rig, "sides": Response, "calibration_id": Rules, "domain": Manifest}
    found = set()
    for record_id, text in site.ask("SELECT id, json FROM records"):
        (model,) = (model for key, model in models.items() if key in json.loads(text))
        assert model.model_validate_json(text).id == record_id.partition("@")[0]
        found.add(model)
    assert found == set(models.values())


def test_a_record_keeps_its_id_when_its_class_gains_a_field(car):
    assert Calibration.model_validate_json((car / "calibration.json").read_text()).id == car.results()[0]["calibration"]
    ((rig_id, text),) = car.ask("SELECT id, json FROM records WHERE id IN (SELECT rig_id FROM passes)")
    layout = create_model("PassLayout", __base__=PassLayout, gauge_mm=(float, 1435.0))
    rig = create_model("Rig", __base__=Rig, layout=(layout, ...)).model_validate_json(text)
    assert rig.id == rig_id != rig.changed(layout=rig.layout.changed(gauge_mm=1000.0)).id


def test_a_stored_record_is_upgraded_version_by_version():
    class Wheel(VersionedRecord):
        version: int = 3
        upgrades: ClassVar = {1: lambda old: {"diameter_m": old["diameter_mm"] / 1000}}
        diameter_m: float
        is_worn: bool = False

    upgraded = parse_record('{"version": 1, "diameter_mm": 920}', "wheel.json", Wheel, "")
    assert upgraded == Wheel(diameter_m=0.92)


def test_a_kill_at_any_moment_leaves_the_old_log_or_the_new_one(site, tmp_path):
    before = facts(site)
    whole = site.copy(tmp_path / "whole")
    statements = whole.count_statements(*FAR_AWAY)
    versions = set()
    for moment in [*random.Random(0).sample(range(statements - 1), 12), statements - 1]:
        killed = site.copy(tmp_path / f"killed-{moment}")
        assert killed.do_until_killed(moment, *FAR_AWAY)
        versions.add(version(killed))
        assert killed.ask("PRAGMA integrity_check") == [("ok",)]
        assert facts(killed)[:3] == before[:3]
        killed.do(*FAR_AWAY)
        assert killed.rows() == whole.rows()
    assert versions == {1, LOG.version}


def test_a_full_disk_leaves_the_old_log_whole(car):
    before = car.log.read_bytes()

    def leave_no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    command = [car.command, *map(str, MARK)]
    done = subprocess.run(command, cwd=car.folder, preexec_fn=leave_no_room, capture_output=True, text=True)
    assert (done.returncode, "cannot upgrade" in done.stderr, "It is unchanged" in done.stderr) == (1, True, True)
    assert car.log.read_bytes() == before
    assert has_released_rows(car)


def test_the_daemon_reads_its_port_while_the_upgrade_waits(car):
    before = len(car.results())
    (car / "railedge.captures").rename(car / "earlier")
    with closing(sqlite3.connect(car.log)) as other:
        other.execute("BEGIN IMMEDIATE")
        sender = car.start("replay", "earlier", "--fast")
        daemon = car.start("run", "--port", sender.stdout.readline().strip(), "--trust-clock")
        finish(sender)
        assert version(car) == 1
    finish(daemon)
    assert (version(car), len(car.results())) == (LOG.version, before + 2)
    assert car.status()["samples_lost"] == 0


def test_an_upgrade_that_fails_is_no_damage(car):
    car.ask("CREATE TABLE stale (of_the_user)")
    with car.daemon() as (process, _):
        assert any("cannot upgrade" in line for line in process.stderr)
        car.ask("DROP TABLE stale")
        await_event(car, "log_resumed")
    assert not list(car.folder.glob("*damaged*"))
    assert has_released_rows(car)


def test_a_log_is_not_upgraded_under_the_daemon_of_an_earlier_release(car):
    with open(claim_log(car.log)):  # noqa: PTH123
        assert "Restart the daemon" in car.refusal(*MARK)
        assert car.status()["running"] and has_released_rows(car)
    assert version(car) == 1


@pytest.mark.parametrize(
    "left_undone",
    [
        "UPDATE histories SET basis = basis || '/postponed'",
        "UPDATE histories SET basis = 'other/'",
        "INSERT INTO due_segments SELECT id, 0 FROM segments",
    ],
)
def test_what_the_earlier_release_left_undone_is_finished(car, left_undone):
    car.ask(left_undone)
    car.ask("UPDATE derived SET quality = 'pending', chi = NULL, days_to_limit = NULL")
    assert has_released_rows(car)


def test_the_waveform_store_is_upgraded_in_the_same_way(car, tmp_path):
    path = car / "railedge.waveforms.db"
    next_format = replace(WAVEFORM_STORE, version=WAVEFORM_STORE.version + 1, migration=str(tmp_path / "{}.sql"))
    script = Path(next_format.migration.format(next_format.version))
    count = "SELECT count(*) FROM waveforms JOIN points USING (pass_id)"
    ((before,),) = query(car, count, path.name)
    script.write_text("DELETE FROM points;\nno statement;\n")
    with pytest.raises(UpgradeFailure):
        next_format.open_to_write(path)
    script.write_text("ALTER TABLE waveforms ADD COLUMN gain REAL DEFAULT 1;\n")
    for open_store in (next_format.open_to_read, next_format.open_to_write):
        assert query(car, "PRAGMA user_version", path.name) == [(WAVEFORM_STORE.version,)]
        with closing(open_store(path)) as db:
            assert db.value(f"{count} WHERE gain = 1") == before > 0


def test_new_algorithms_derive_every_row_again(site, monkeypatch):
    site.do(*FAR_AWAY)
    ((before,),) = site.ask("SELECT DISTINCT algorithms FROM derived")
    for module in (derived, rules):
        monkeypatch.setattr(module, "ALGORITHMS_VERSION", before + 99)
    site.do("results", "--out", "rows.csv")
    assert site.ask("SELECT DISTINCT algorithms FROM derived") == [(before + 99,)]


def test_an_office_keeps_what_a_car_was_told_of_its_own_change(released):
    """Format 1 kept the verdict of `recompute --since`, and not its time."""
    office, head = Site(released / "office", config=None), Site(released / "head", config=None)
    head.merge(office)
    assert len(head.rows(quality="car_changed")) == 16
    office.ask("UPDATE passes SET car_change = NULL, car_changed_under = NULL, was_flagged = 0")
    office.do("recompute")
    head.begin_anew()
    head.merge(office)
    assert not office.rows(quality="car_changed") and head.rows() == office.rows()


def test_a_command_that_is_refused_does_not_upgrade_the_log(car):
    before = car.log.read_bytes()
    car.refusal(*MARK, "--undo")
    car.refusal("recompute", "--config", "absent.toml")
    assert car.log.read_bytes() == before
    damaged = car.write("railedge.db", before[:200_000] + bytes(80_000) + before[280_000:]).read_bytes()
    assert "is damaged" in car.refusal(*MARK)
    assert car.log.read_bytes() == damaged
