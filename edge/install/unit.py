"""The systemd unit."""

import grp
import os
import pwd
import re
import shutil
import sys
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from railedge.edge.install.templates import fill
from railedge.firmware_bridge.common.messages import RailedgeError

UNIT_NAME = "railedge.service"
RAILEDGE = (sys.executable, "-m", "railedge.edge")
_OWN_USER = "railedge"
_USER_NAME = re.compile(r"[A-Za-z_][\w.-]{0,30}", re.ASCII)
# Engines are saved one by one, so a build that is cut short goes on at the next start.
_WITHIN_BUILD_TIME = ("/usr/bin/timeout", "--kill-after=10", "10m")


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


def user_id(name: str) -> int | None:
    try:
        return pwd.getpwnam(name).pw_uid
    except KeyError:
        return None


def choose_user(name: str | None) -> str:
    """By default whoever asks, even through sudo. Root gets a user made for the purpose."""
    if name is None:
        name = pwd.getpwuid(os.getuid()).pw_name if os.getuid() else os.environ.get("SUDO_USER", _OWN_USER)
        name = _OWN_USER if user_id(name) == 0 else name
    if not _USER_NAME.fullmatch(name):
        raise RailedgeError(f"{name!r} is not a user name that systemd takes. Give --user a plain one.")
    if user_id(name) == 0:
        raise RailedgeError("the service must not run as root. Give --user an ordinary user.")
    return name


def device_groups() -> list[str]:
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
    return fill(
        UNIT_NAME,
        user=service.user,
        groups=" ".join(device_groups()),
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
