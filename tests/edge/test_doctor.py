import json
import os
import re
import sqlite3
import termios
import threading
import time
import tty
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from railedge.edge.config import StorageSettings
from railedge.edge.doctor import feed, port_conflicts
from railedge.edge.doctor.bands import check_bands
from railedge.edge.doctor.board import check_clock, check_disk, check_file_system
from railedge.edge.doctor.examination import Examination
from railedge.edge.doctor.log import check_log
from railedge.edge.doctor.port import check_access, check_holders
from railedge.edge.log.formats import LOG
from railedge.firmware_bridge.common.messages import RailedgeError
from support.signals import config_of, run_csv
from support.workspace import TRACK_CONFIG, Workspace, wait_until

LINE = b"0.001,60,1.25,-0.5\n"
NOISE = np.random.default_rng(0).bytes(len(LINE))


@contextmanager
def sensor(line=lambda number, baud: LINE, rate_hz=2000):
    """A pseudo-terminal that sends at a true pace. `line` sees the baud rate that the reader has set."""
    (master, slave), stop = os.openpty(), threading.Event()
    tty.setraw(slave)
    os.set_blocking(master, False)

    def send():
        started_s, sent = time.monotonic(), 0
        while not stop.wait(0.005):
            due, baud = int((time.monotonic() - started_s) * rate_hz), termios.tcgetattr(master)[4]
            with suppress(BlockingIOError):
                os.write(master, b"".join(line(number, baud) for number in range(sent, due)))
            sent = due

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield Path(os.ttyname(slave))
    finally:
        stop.set()
        sender.join()
        os.close(master)
        os.close(slave)


def tree(root, files):
    """A Path as the content makes a link."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(content) if isinstance(content, Path) else (root / name).write_text(content)
    return root


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def said(findings):
    return " ".join(f"{each.verdict}: {each.found} {each.remedy}" for each in findings)


def examine(work, **options):
    by_check = {}
    examination = Examination(work / "railedge.toml", work / "railedge.db", root=work / "no system", **options)
    for check, finding in examination.findings():
        by_check.setdefault(check, []).append(finding)
    return {check: said(findings) for check, findings in by_check.items()}


def test_a_new_car_with_a_live_sensor_passes_and_nothing_on_disk_changes(work):
    LOG.open_to_write(work / "railedge.db").close()
    before = contents(work.folder)
    with sensor() as port:
        report = json.loads(work.run("doctor", "--port", port, "--seconds", 1, "--json").stdout)
    checks = {each["check"]: each for each in report["checks"]}
    assert [checks[name]["verdict"] for name in ("config", "port", "log", "calibration")] == ["ok"] * 3 + ["warning"]
    assert "samples decoded" in checks["feed"]["found"]
    assert "needs 38,0" in checks["baud"]["found"]
    assert all(each["remedy"] for each in report["checks"] if each["verdict"] == "warning")
    assert report["ok"]
    assert contents(work.folder) == before


def test_with_no_config_and_no_port_the_other_checks_still_run(tmp_path):
    process = Workspace(tmp_path, config=None).start("doctor", "--port", "gone", "--models", "none")
    stdout, stderr = process.communicate()
    assert (process.returncode, stderr) == (1, "Error: these checks failed: config, port, bundle.\n")
    assert all(word in stdout for word in ("railedge init", "MB are free", "It reads", "TensorRT"))
    assert not list(tmp_path.iterdir())


def test_our_own_daemon_may_hold_the_port(work):
    work.installed = True  # it is known by its command line
    with work.daemon() as (process, terminal):
        wait_until((work / "railedge.waveforms.db").exists)
        found = dict(Examination(work / "railedge.toml", work / "railedge.db", Path(terminal.path)).findings())
    assert [found[check].verdict for check in ("port", "feed", "log")] == ["ok", "skipped", "ok"]
    assert f"process {process.pid}" in found["port"].found


@pytest.mark.parametrize(
    ("line", "rate_hz", "wire_format", "expected"),
    [
        (lambda *_: LINE, 500, "csv", "failed: .* sensor.rate_hz is 2000"),
        (lambda number, _: LINE if number % 20 else b"0.0?\n", 2000, "csv", "failed: Beside .* were rejected"),
        (lambda *_: b"", 2000, "csv", "failed: No bytes"),
        (lambda *_: NOISE, 2000, "csv", "failed: Bytes arrive"),
        (lambda *_: LINE, 2000, "railedge", 'failed: .* Set sensor.format = "csv"'),
        (lambda *_: b"1,2,3\n", 2000, "csv", "failed: .*do not fit sensor.columns"),
    ],
)
def test_a_faulty_feed_is_named(work, line, rate_hz, wire_format, expected):
    work.write("railedge.toml", TRACK_CONFIG.replace('"csv"', f'"{wire_format}"'))
    with sensor(line, rate_hz) as port:
        assert re.search(expected, examine(work, port=port, seconds=0.3)["feed"])


@pytest.mark.parametrize(
    ("rate_hz", "jitter_s", "verdict"), [(2010, 0.002, "ok"), (2080, 0.002, "failed"), (2100, 0.1, "warning")]
)
def test_the_rate_is_judged_only_as_far_as_the_arrivals_allow(rate_hz, jitter_s, verdict):
    times_s = np.arange(0, 3, 0.01)
    late_s = np.random.default_rng(0).normal(0, jitter_s, len(times_s))
    heard = feed.Reception(samples=6000, arrivals=list(zip(times_s + late_s, rate_hz * times_s, strict=True)))
    assert [each.verdict for each in feed.check_feed(heard, Path("port"), config_of())] == [verdict]


def test_the_baud_rate_that_decodes_is_found():
    with sensor(lambda _, baud: LINE if baud == termios.B9600 else NOISE) as port:
        assert feed.find_baud(port, config_of(), trial_s=0.15) == (9600, "csv")


@pytest.mark.parametrize(
    ("setting", "port", "verdict", "words"),
    [
        ('"csv"\nbaud = 921600', "/dev/ttyTHS1", "ok", "needs 64,000"),
        ('"csv"\nbaud = 460800', "/dev/ttyTHS1", "warning", "sensor.baud to 921600"),
        ('"csv"\nbaud = 115200', "/dev/ttyTHS1", "failed", "carries 11,520"),
        ('"csv"\nbaud = 115200', "/dev/ttyACM0", "warning", "native USB"),
        ('"railedge"\nbaud = 460800', "/dev/ttyUSB0", "ok", "needs 35,200"),
        ('"railedge"\nbaud = 57600', "/dev/ttyUSB0", "failed", "sensor.baud to 460800"),
    ],
)
def test_the_line_is_held_against_the_feed(setting, port, verdict, words):
    finding = feed.check_baud(config_of(TRACK_CONFIG.replace('"csv"', setting)), Path(port), None)
    assert (finding.verdict, words in said([finding])) == (verdict, True)


@pytest.mark.parametrize(("baud", "verdict"), [(9600, "failed"), (57_600, "warning"), (115_200, "ok")])
def test_a_witmotion_sensor_at_200_hz_needs_more_than_9600_baud(baud, verdict):
    config = config_of(
        f'[sensor]\nformat = "witmotion"\nbaud = {baud}\nrate_hz = 200\nchannels = [{{ column = "z" }}]\n'
        '[position]\nsource = "gnss"\nroute = "line.geojson"'
    )
    assert feed.check_baud(config, Path("/dev/ttyUSB0"), None).verdict == verdict


@pytest.mark.parametrize(
    ("rate_hz", "more", "speed_kmh", "verdict", "words"),
    [
        (2000, "", None, "ok", "10-30 mm up to 28 km/h, 30-100 mm up to 84 km/h"),
        (2000, "", 84, "ok", "the bands 30-100, 100-300, 300-1000 mm"),
        (2000, "", 85, "warning", "sample at 2,015 Hz"),
        (2000, "", 5, "failed", "min_speed_kmh"),
        (2000, 'spacing_mm = 10\n[limits]\nrms_um = { "10-30" = 5 }', None, "warning", "spacing_mm to 5"),
        (200, "", None, "warning", "longer than 284 mm: the bands 300-1000 mm. That is very little"),
        (200, "", 100, "failed", "no whole band"),
    ],
)
def test_bands(rate_hz, more, speed_kmh, verdict, words):
    findings = list(check_bands(config_of(TRACK_CONFIG.replace("2000", str(rate_hz)) + more), speed_kmh))
    assert (findings[-1].verdict, words in said(findings)) == (verdict, True)


def test_what_is_no_port_or_is_forbidden(tmp_path, monkeypatch):
    root = tree(
        tmp_path, {"run.csv": "", "sys/class/mem/null": "", "sys/dev/char/1:3/subsystem": tmp_path / "sys/class/mem"}
    )
    assert all("not a serial port" in check_access(path, root).found for path in (root / "run.csv", Path("/dev/null")))
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may open anything
    with sensor() as port:
        assert re.match("failed: .*no permission.*usermod -aG dialout", said([check_access(port, root)]))


def test_those_who_hold_a_port_are_named(tmp_path):
    port = tree(tmp_path, {"ttyTHS1": ""}) / "ttyTHS1"
    status = port.stat()
    lock = (
        f"1: FLOCK  ADVISORY  WRITE 7 {os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino} 0 EOF"
    )
    systems = {
        "minicom (process 7)": {"proc/7/comm": "minicom", "proc/7/fd/3": port},
        "picocom (process 7)": {"proc/7/comm": "picocom", "proc/locks": lock},
        "serial-getty@ttyTHS1": {"proc/7/comm": "agetty", "proc/7/cmdline": "agetty\0-L\0ttyTHS1\0"},
        "kernel's console": {"proc/consoles": "ttyTHS1              -W- (EC p a)    4:64"},
        "ok: railedge's daemon": {"proc/7/cmdline": "python\0-m\0railedge.edge\0run\0", "proc/locks": lock},
    }
    for number, (words, files) in enumerate(systems.items()):
        assert words in said([check_holders(port, tree(tmp_path / str(number), files))])
    assert check_holders(port, tree(tmp_path / "free", {"proc/7/fd/3": Path("/dev/null")})) is None


def test_conflicts_over_the_port_and_a_missing_driver(tmp_path):
    def verdicts(root):
        port = tmp_path / "ttyTHS1"
        found = [
            port_conflicts.check_modem_manager(port, root),
            port_conflicts.check_brltty(root),
            port_conflicts.check_nvgetty(port, root),
        ]
        return [each.verdict for each in (*found, *port_conflicts.check_drivers(root))]

    adapter = "sys/bus/usb/devices/1-2"
    root = tree(
        tmp_path,
        {
            "ttyTHS1": "",
            "proc/9/comm": "ModemManager\n",
            f"{adapter}/idVendor": "1a86\n",
            f"{adapter}/idProduct": "7523\n",
            f"{adapter}/1-2:1.0/bInterfaceClass": "ff\n",
            "usr/lib/udev/rules.d/85-brltty.rules": 'ENV{PRODUCT}=="1a86/7523/*", GOTO="brltty_usb_run"',
            "etc/systemd/system/multi-user.target.wants/nvgetty.service": "",
        },
    )
    assert verdicts(root) == ["warning"] * 4
    assert "modprobe ch341" in said(port_conflicts.check_drivers(root))
    mended = {
        "run/udev/data/c0:0": "E:ID_MM_DEVICE_IGNORE=1\n",
        "etc/udev/rules.d/85-brltty.rules": Path("/dev/null"),
        "etc/systemd/system/nvgetty.service": Path("/dev/null"),
        f"{adapter}/1-2:1.0/driver": Path("../drivers/ch341-uart"),
    }
    assert verdicts(tree(root, mended)) == ["ok"] * 4


def test_the_file_system_is_that_of_the_deepest_mount(tmp_path):
    mounts = [
        ("8:1", "/", "ext4", "rw"),
        ("8:2", "/my\\040data", "ext4", "rw,nobarrier"),
        ("0:3", "/my\\040data/nas", "nfs4", "rw"),
        ("0:4", "/run", "tmpfs", "rw"),
        ("8:5", "/tuned", "ext4", "rw"),
    ]
    table = "".join(
        f"1 1 {number} / {point} rw shared:1 - {kind} x {options}\n" for number, point, kind, options in mounts
    )
    tuned = {"sys/dev/block/8:5": Path("../sda5"), "proc/fs/ext4/sda5/options": "rw\ndata=writeback\n"}
    root = tree(tmp_path, {"proc/self/mountinfo": table, **tuned})
    expected = {
        "/runs": "ok",
        "/my data/a": "nobarrier",
        "/my data/nas": "network",
        "/run": "RAM",
        "/tuned": "writeback",
    }
    for folder, words in expected.items():
        assert words in said([check_file_system(Path(folder), root)])


def test_free_space_counts_what_is_stored_already(work, monkeypatch):
    def space(free_mb):
        monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": free_mb * 1e6}))
        return next(check_disk(work / "railedge.db", StorageSettings(), work.folder)).verdict

    assert [space(7000), space(5000), space(1)] == ["ok", "warning", "failed"]
    os.truncate(work.write("railedge.waveforms.db", ""), 1_500_000_000)
    assert space(5000) == "ok"
    (work / "railedge.waveforms.db").unlink()
    assert "does not exist" in said(check_disk(work / "no" / "railedge.db", StorageSettings(), work.folder))


def test_the_clock():
    cases = [(13.5, False), (1.8e9, False), (1.8e9, True)]
    assert [check_clock(*case, config_of()).verdict for case in cases] == ["failed", "warning", "ok"]


def test_a_bad_log_is_named_and_left_as_it_is(work):
    with closing(LOG.open_to_write(work / "newer.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with closing(sqlite3.connect(work / "other.db")) as db:
        db.execute("CREATE TABLE t (a)")
    whole = (work / "newer.db").read_bytes()
    work.write("torn.db", whole[:8192] + bytes(4096) + whole[12288:])
    before = contents(work.folder)
    for name, words in {"torn.db": "damaged", "railedge.toml": "no log"}.items():
        assert (check_log(work / name).verdict, words in check_log(work / name).found) == ("failed", True)
    for name, words in {"other.db": "another program", "newer.db": "version 99"}.items():
        with pytest.raises(RailedgeError, match=words):  # which the doctor shows as a failed check
            check_log(work / name)
    assert contents(work.folder) == before


def test_a_calibration_is_held_against_the_config(work):
    work.run("calibrate", "baseline", work.write("healthy.csv", run_csv(to_m=250)))
    found = examine(work)["calibration"]
    assert found.startswith("warning: Calibrated: baseline.")
    assert "`railedge calibrate response` gives roughness" in found
    work.write("railedge.toml", TRACK_CONFIG.replace("2000", "4000"))
    assert examine(work)["calibration"].startswith("failed")


def test_a_bundle_is_run_and_held_against_the_config(rig):
    assert "ok: " in (found := examine(rig, bundle_path=rig / "bundle")["bundle"])
    assert "(life and trend)" in found
    rig.write("railedge.toml", TRACK_CONFIG)
    assert "other sensors" in examine(rig, bundle_path=rig / "bundle")["bundle"]


def test_a_check_that_crashes_hides_no_other(work, monkeypatch):
    whole = examine(work)
    monkeypatch.setattr(port_conflicts, "check_brltty", lambda _: 1 / 0)
    broken = examine(work)
    assert (list(broken), "ZeroDivisionError" in broken["brltty"]) == (list(whole), True)
