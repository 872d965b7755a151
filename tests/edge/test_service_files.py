import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from serial.tools.list_ports_common import ListPortInfo

from railedge.edge.install.files import Service, choose_user, make_rule, make_unit, write_service
from railedge.firmware_bridge.common.messages import RailedgeError
from support.workspace import TRACK_CONFIG, Workspace

AWKWARD = 'car "7" it\'s 100%h $HOME ${USER} \\n ; é'


def usb(name="ttyUSB0", serial="A50285BI", location="1-2.3"):
    port = ListPortInfo(f"/dev/{name}", skip_link_detection=True)
    port.vid, port.pid, port.serial_number, port.location = 0x0403, 0x6001, serial, location
    return port


def rules_of(text):
    return [line for line in text.splitlines() if not line.startswith("#")]


def as_systemd_reads(unit):
    """Its complaints, and its own dump of the unit."""
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    command, env = ["systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit], os.environ
    if "--recursive-errors" not in subprocess.run([command[0], "--help"], capture_output=True, text=True).stdout:
        command.remove("--recursive-errors=no")
    plain = subprocess.run(command, capture_output=True, text=True)
    assert (plain.returncode, [line for line in plain.stderr.splitlines() if "railedge" in line]) == (0, [])
    dump = subprocess.run(command, capture_output=True, text=True, env={**env, "SYSTEMD_LOG_LEVEL": "debug"}).stdout
    return [line.strip() for line in dump.splitlines()]


def test_systemd_reads_awkward_paths_as_text(tmp_path):
    work = Workspace(tmp_path / AWKWARD)
    port, bundle = "/dev/serial/by-id/usb-Bridge_1-if00", work / "my bundle"
    done = work.run("init", "--service", "--port", port, "--models", "my bundle", "--user", "rail")
    assert (work / "railedge.toml").read_text() == TRACK_CONFIG
    commands = [shlex.split(line) for line in done.stdout.splitlines()]
    assert ["sudo", "install", "-m", "644", str(work / "railedge.service"), "/etc/systemd/system/"] in commands

    dump = as_systemd_reads(shutil.copy(work / "railedge.service", tmp_path))
    # The dump quotes as a shell does, which shlex follows except for the dollar sign.
    build, run = (shlex.split(line.replace("\\$", "$"))[2:] for line in dump if line.startswith("Command Line:"))
    config, log = str(work / "railedge.toml"), str(work / "railedge.db")
    assert run[3:] == [
        "run",
        "--wait-for-port",
        "--port",
        port,
        "--config",
        config,
        "--log",
        log,
        "--models",
        str(bundle),
    ]
    assert (build[0], build[-4:]) == ("/usr/bin/timeout", ["compile", str(bundle), "--config", config])
    assert {"Type: notify", "Restart: always", "User: rail", "WatchdogSec: 2min", "ProtectClock: no"} <= set(dump)
    assert f"ReadWritePaths: /tmp /var/tmp -{work.folder} -{bundle}" in dump
    assert any(line.startswith(f"RequiresMountsFor: {bundle} ") for line in dump)
    # The dump does not show that a failure is forgiven, or that a dollar sign is left alone.
    assert all(start in (work / "railedge.service").read_text() for start in ("\nExecStartPre=-:", "\nExecStart=:"))


def test_a_python_in_an_awkward_folder_still_starts(tmp_path, monkeypatch):
    python = str(tmp_path / AWKWARD / "python")
    monkeypatch.setattr(sys, "executable", python)
    monkeypatch.setattr("railedge.edge.install.files.RAILEDGE", (python,))
    unit = tmp_path / "railedge.service"
    unit.write_text(make_unit(Service("rail", Path("/dev/railedge"), tmp_path / "c", tmp_path / "l", None)))
    (run,) = (line for line in as_systemd_reads(unit) if line.startswith("Command Line:"))
    assert shlex.split(run.replace("\\$", "$"))[2:5] == ["/usr/bin/env", python, "run"]


def test_nothing_is_overwritten_unasked_and_a_refusal_writes_nothing(tmp_path):
    def write(log="a.db", user="nobody", overwrite=False):
        return write_service(tmp_path / "railedge.toml", Path("/dev/ttyTHS1"), tmp_path / log, None, user, overwrite)

    for mistake, cause in [
        ({"user": "root"}, "not run as root"),
        ({"user": "0"}, "not a user name"),
        ({"user": "a\nb"}, "not a user name"),
        ({"log": "a\nb.db"}, "control character"),
    ]:
        with pytest.raises(RailedgeError, match=cause):
            write(**mistake)
    assert not list(tmp_path.iterdir())
    assert write() == write()
    with pytest.raises(RailedgeError, match="--overwrite"):
        write(log="b.db")
    assert "a.db" in (tmp_path / "railedge.service").read_text()
    assert "useradd" in write(log="b.db", user="rail-new", overwrite=True)
    assert "b.db" in (tmp_path / "railedge.service").read_text()


@pytest.mark.parametrize(("through_sudo", "user"), [("nobody", "nobody"), ("root", "railedge")])
def test_root_never_becomes_the_user(monkeypatch, through_sudo, user):
    monkeypatch.setattr(os, "getuid", lambda: 0)
    monkeypatch.setenv("SUDO_USER", through_sudo)
    assert choose_user(None) == user


IDS = 'ATTRS{idVendor}=="0403", ATTRS{idProduct}=="6001", '
BY_SOCKET = IDS + 'KERNELS=="1-2.3"'
PORTS = [
    ("/dev/ttyUSB0", [usb()], IDS + 'ATTRS{serial}=="A50285BI"', "/dev/railedge"),
    ("/dev/ttyUSB0", [usb(serial=None)], BY_SOCKET, "/dev/railedge"),
    ("/dev/ttyUSB0", [usb(serial="0001")], BY_SOCKET, "/dev/railedge"),
    ("/dev/ttyUSB0", [usb(serial='a"*')], BY_SOCKET, "/dev/railedge"),
    ("/dev/ttyUSB0", [usb(), usb("ttyUSB1", location="1-4")], BY_SOCKET, "/dev/railedge"),
    (
        "/dev/ttyUSB1",
        [usb(location="1-2:1.0"), usb("ttyUSB1", location="1-2:1.1")],
        IDS + 'ATTRS{serial}=="A50285BI", ENV{ID_USB_INTERFACE_NUM}=="01"',
        "/dev/railedge",
    ),
    ("/dev/ttyTHS1", [usb()], 'KERNEL=="ttyTHS1"', "/dev/ttyTHS1"),
    ("/dev/serial/by-id/usb-X-if00", [usb()], 'SYMLINK=="serial/by-id/usb-X-if00"', "/dev/serial/by-id/usb-X-if00"),
]


@pytest.mark.parametrize(("port", "plugged_in", "match", "opened_as"), PORTS)
def test_the_rule_picks_out_one_port(port, plugged_in, match, opened_as):
    rule = make_rule(Path(port), plugged_in)
    naming, timing = rules_of(rule.text)
    assert f'"tty", {match}, SYMLINK+="railedge", GROUP="dialout"' in naming
    assert 'ENV{ID_MM_DEVICE_IGNORE}="1"' in naming
    assert f'"tty", {match}, TEST' in timing
    assert rule.port == Path(opened_as)


@pytest.mark.parametrize("port", ["/dev/ttyUSB7", "/dev/serial/by-id/*", "/dev/pts/3"])
def test_a_port_that_is_not_identified_gets_no_rule(port):
    rule = make_rule(Path(port), [usb()])
    assert (rules_of(rule.text), rule.port) == ([], Path(port))
    assert "empty" in rule.notice


def test_udev_takes_the_rules(tmp_path):
    if not shutil.which("udevadm") or subprocess.run(["udevadm", "verify", "--help"], capture_output=True).returncode:
        pytest.skip("`udevadm verify` came with systemd 254")
    rules = tmp_path / "99-railedge.rules"
    rules.write_text("".join(make_rule(Path(port), plugged_in).text for port, plugged_in, *_ in PORTS))
    subprocess.run(["udevadm", "verify", "--resolve-names=never", rules], check=True)
