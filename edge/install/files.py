"""Writing the config, the systemd unit and the udev rule, and saying how to install them."""

import grp
import os
import pwd
import re
import shlex
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from string import Template

from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from railedge.edge.stored import replace_file
from railedge.firmware_bridge.common.messages import RailedgeError, logger

UNIT_NAME = "railedge.service"
RAILEDGE = (sys.executable, "-m", "railedge.edge")
_OWN_USER = "railedge"
_USER_NAME = re.compile(r"[A-Za-z_][\w.-]{0,30}", re.ASCII)
# Engines are saved one by one, so a build that is cut short goes on at the next start.
_WITHIN_BUILD_TIME = ("/usr/bin/timeout", "--kill-after=10", "10m")

RULE_NAME = "99-railedge.rules"
STABLE_PORT = Path("/dev/railedge")
_PLAIN = re.compile(r"[\w .:+/-]+", re.ASCII)  # udev reads other characters as a pattern, or as the value's end
_ON_BOARD = re.compile(r"/dev/tty(THS|S|AMA)\d+")
_NO_RULE = "# The sensor's port could not be identified, so there is no rule. Plug it in, and write this file again.\n"


@dataclass(frozen=True)
class Service:
    """Its paths are absolute."""

    user: str
    port: Path
    config: Path
    log: Path
    models: Path | None

    @property
    def options(self) -> list[str]:
        """Those that `run` and `doctor` share."""
        named = {"--port": self.port, "--config": self.config, "--log": self.log, "--models": self.models}
        return [word for option, path in named.items() if path for word in (option, str(path))]

    @property
    def written_folders(self) -> list[Path]:
        """SQLite keeps its journal beside the file that a link points at. Engines go into the bundle."""
        return list(dict.fromkeys([self.log.parent, self.log.resolve().parent, *filter(None, [self.models])]))


@dataclass(frozen=True)
class Rule:
    text: str
    port: Path  # the name by which the service should open it
    notice: str | None = None


def write_config(config: Path) -> None:
    if config.exists():
        raise RailedgeError(f"{config} exists already. Move it away, or give another --config.")
    replace_file(config, (resources.files("railedge.edge") / "config_template.toml").read_bytes())
    logger.info(f"Wrote {config}. Describe your sensors in it, then try `railedge analyze FILE`.")


def write_service(config: Path, port: Path, log: Path, models: Path | None, user: str | None, overwrite: bool) -> str:
    """Returns the commands that install it. Nothing is written unless all of it can be."""
    rule = make_rule(_absolute(port), list_ports.comports())
    service = Service(choose_user(user), rule.port, _absolute(config), _absolute(log), models and _absolute(models))
    unit_path, rule_path = service.config.with_name(UNIT_NAME), service.config.with_name(RULE_NAME)
    contents = {unit_path: make_unit(service).encode(), rule_path: rule.text.encode()}
    for path, content in contents.items():
        if path.exists() and not overwrite and path.read_bytes() != content:
            raise RailedgeError(f"{path} exists already, and differs. Move it away, or give --overwrite.")
    if config.exists():
        logger.info(f"Kept {config}.")
    else:
        write_config(config)
    for path, content in contents.items():
        replace_file(path, content)
        logger.info(f"Wrote {path}.")
    if rule.notice:
        logger.warning(rule.notice)
    if models and not models.is_dir():
        logger.warning(f"There is no bundle at {service.models} yet, and the service will not start without it.")
    folders = " and ".join(map(str, service.written_folders))
    logger.info(f"The service will run as {service.user}, who must be able to write in {folders}. To install it:")
    return "\n".join(shlex.join(["sudo", *command]) for command in _install_commands(service, unit_path, rule_path))


def _install_commands(service: Service, unit_path: Path, rule_path: Path) -> list[list[str]]:
    user = service.user
    commands = []
    if _user_id(user) is None:
        commands.append(["useradd", "--system", "--shell", "/usr/sbin/nologin", user])
    if not service.log.parent.exists():
        commands.append(["install", "-d", "-o", user, str(service.log.parent)])
    return [
        *commands,
        ["usermod", "-aG", ",".join(_device_groups()), user],  # for the doctor, which runs outside the unit
        ["install", "-m", "644", str(rule_path), "/etc/udev/rules.d/"],
        ["udevadm", "control", "--reload"],
        ["udevadm", "trigger", "--settle", "--subsystem-match=tty"],
        ["-u", user, *RAILEDGE, "doctor", *service.options],
        ["install", "-m", "644", str(unit_path), "/etc/systemd/system/"],
        ["systemctl", "daemon-reload"],
        ["systemctl", "enable", UNIT_NAME],
        ["systemctl", "restart", "--no-block", UNIT_NAME],
    ]


def _absolute(path: Path) -> Path:
    """A link is kept as it is: it may be a port's stable name, or point at the current bundle."""
    return path.resolve() if ".." in path.parts else path.absolute()


def _user_id(name: str) -> int | None:
    try:
        return pwd.getpwnam(name).pw_uid
    except KeyError:
        return None


def choose_user(name: str | None) -> str:
    """By default, the user who runs this command, even through sudo. Instead of root, a new user is made."""
    if name is None:
        name = pwd.getpwuid(os.getuid()).pw_name if os.getuid() else os.environ.get("SUDO_USER", _OWN_USER)
        name = _OWN_USER if _user_id(name) == 0 else name
    if not _USER_NAME.fullmatch(name):
        raise RailedgeError(f"{name!r} is not a user name that systemd takes. Give --user a plain one.")
    if _user_id(name) == 0:
        raise RailedgeError("the service must not run as root. Give --user an ordinary user.")
    return name


def _device_groups() -> list[str]:
    """A unit that names a missing group does not start, and not every system has render."""
    return ["dialout", "video", *(group.gr_name for group in grp.getgrall() if group.gr_name == "render")]


def make_unit(service: Service) -> str:
    compile_step = "# There is no bundle, and so nothing to compile."
    if service.models:
        command = [*_WITHIN_BUILD_TIME, *RAILEDGE, "compile", service.models, "--config", service.config]
        compile_step = f"ExecStartPre=-:{_quoted(command)}"
    # systemd refuses these characters in a program's own path, and takes them in an argument.
    launcher = ["/usr/bin/env"] if set(sys.executable) & set("\"'\\") else []
    needed = [Path(sys.executable).parent, service.config, *service.written_folders]
    return _fill_template(
        UNIT_NAME,
        user=service.user,
        groups=" ".join(_device_groups()),
        mounts=_quoted(dict.fromkeys([*needed, *(path.resolve() for path in needed)])),
        compile_step=compile_step,
        run=_quoted([*launcher, *RAILEDGE, "run", "--wait-for-port", *service.options]),
        writable=_quoted(f"-{folder}" for folder in service.written_folders),
        no_new_privileges="no" if shutil.which("nvidia-modprobe") else "yes",
    )


def _quoted(words: Iterable[object]) -> str:
    return " ".join(_quote(str(word)) for word in words)


def _quote(word: str) -> str:
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in word):
        raise RailedgeError(f"{word!r} holds a control character or is not UTF-8, which systemd refuses. Rename it.")
    if re.fullmatch(r"[\w./=-]+", word):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def make_rule(port: Path, plugged_in: Sequence[ListPortInfo]) -> Rule:
    device = str(port.resolve())
    usb = next((each for each in plugged_in if each.device == device and each.vid is not None), None)
    is_stable = port.is_relative_to("/dev/serial")
    if usb:
        match, notice = _usb_match(usb, plugged_in)
        # ttyUSB0 may come back as ttyUSB1.
        return Rule(_fill_template(RULE_NAME, match=match), port if is_stable else STABLE_PORT, notice)
    if _ON_BOARD.fullmatch(device):
        return Rule(_fill_template(RULE_NAME, match=f'KERNEL=="{Path(device).name}"'), port)
    if is_stable and _PLAIN.fullmatch(str(port)):
        return Rule(_fill_template(RULE_NAME, match=f'SYMLINK=="{port.relative_to("/dev")}"'), port)
    if port == STABLE_PORT:
        raise RailedgeError(f"{port} is the name that the rule gives, and is not there now. Give the port's own name.")
    notice = (
        f"{port} is no USB or on-board port that is here now, so the udev rule is empty. "
        "With the sensor plugged in, run this again with --overwrite."
    )
    return Rule(_NO_RULE, port, notice)


def _usb_match(usb: ListPortInfo, plugged_in: Sequence[ListPortInfo]) -> tuple[str, str | None]:
    socket, _, interface = (usb.location or "").partition(":")
    keys = [f'ATTRS{{idVendor}}=="{usb.vid:04x}"', f'ATTRS{{idProduct}}=="{usb.pid:04x}"']
    notice = None
    has_twin = any(
        (each.vid, each.pid, each.serial_number) == (usb.vid, usb.pid, usb.serial_number)
        and (each.location or "").partition(":")[0] != socket
        for each in plugged_in
    )
    # Cheap adapters have no serial number, or all say 0001, and the GNSS receiver may use the same chip.
    serial = usb.serial_number or ""
    if _PLAIN.fullmatch(serial) and serial.lstrip("0") not in ("", "1") and not has_twin:
        keys.append(f'ATTRS{{serial}}=="{serial}"')
    else:
        keys.append(f'KERNELS=="{socket}"')
        notice = "This adapter has no serial number of its own, so the rule knows it by its USB socket. Keep it there."
    if interface:  # one chip with several ports
        keys.append(f'ENV{{ID_USB_INTERFACE_NUM}}=="{int(interface.rpartition(".")[2]):02x}"')
    return ", ".join(keys), notice


def _fill_template(name: str, **values: str) -> str:
    template = resources.files("railedge.edge.install") / name
    return Template(template.read_text(encoding="utf-8")).substitute(values)
