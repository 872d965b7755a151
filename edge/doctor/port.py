"""Whether a port exists, may be opened, and is free.

/proc, /sys and /etc are read under a given root. Files there come and go, and only root may read many of them.
"""

import grp
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from serial.tools import list_ports

from railedge.edge.doctor import Finding


def read_text(path: Path) -> str:
    """Empty if it cannot be read."""
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


@dataclass(frozen=True)
class Process:
    folder: Path

    @property
    def pid(self) -> int:
        return int(self.folder.name)

    @property
    def name(self) -> str:
        return read_text(self.folder / "comm")

    @property
    def arguments(self) -> list[str]:
        return read_text(self.folder / "cmdline").split("\0")

    def open_files(self) -> set[str]:
        """Only root sees those of another user's process."""
        targets = set()
        with suppress(OSError):
            for link in (self.folder / "fd").iterdir():
                with suppress(OSError):
                    targets.add(str(link.readlink()))
        return targets


def processes(root: Path) -> Iterator[Process]:
    return (Process(folder) for folder in (root / "proc").glob("[0-9]*") if folder.name != str(os.getpid()))


def is_pseudo(port: Path) -> bool:
    return port.resolve().is_relative_to("/dev/pts")


def list_candidates(root: Path) -> Finding:
    stable = {str(link.resolve()): str(link) for link in (root / "dev/serial/by-id").glob("*")}
    names = [f"{stable.get(each.device, each.device)} ({each.description})" for each in sorted(list_ports.comports())]
    jetson_uarts = sorted((root / "dev").glob("ttyTHS*"))  # pyserial does not list these
    names += [f"{path} (the Jetson's own UART)" for path in jetson_uarts]
    if not names:
        return Finding("warning", "This machine has no serial port.", "Plug the sensor in, and give it as --port.")
    listed = ", ".join(names).replace(" (n/a)", "")
    return Finding("skipped", f"No port was given. The candidates: {listed}.", "Give the sensor's as --port.")


def check_access(port: Path, root: Path) -> Finding:
    if not port.exists():
        remedy = "Check the cable. `railedge doctor` with no --port lists the ports."
        return Finding("failed", f"{port} does not exist.", remedy)
    status = port.stat()
    subsystem = root / f"sys/dev/char/{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}/subsystem"
    if not stat.S_ISCHR(status.st_mode) or (subsystem.exists() and subsystem.resolve().name != "tty"):
        return Finding("failed", f"{port} is not a serial port.", "Read files with `railedge analyze`.")
    if not os.access(port, os.R_OK | os.W_OK):
        is_dialout = any(each.gr_gid == status.st_gid and each.gr_name == "dialout" for each in grp.getgrall())
        remedy = "Run `sudo usermod -aG dialout $USER`, and log in again."
        if not (is_dialout and status.st_mode & stat.S_IWGRP):
            remedy = f"Install the udev rule of `railedge init --service`, which gives it to group dialout. {remedy}"
        return Finding("failed", f"This user has no permission to open {port}.", remedy)
    who = "this user" if os.getuid() else "root, which says nothing of the service's user"
    if port.name.startswith(("ttyUSB", "ttyACM")):
        remedy = "Use its name in /dev/serial/by-id, or the udev rule of `railedge init --service`."
        return Finding("warning", f"{port} is open to {who}. Its number can change when it reconnects.", remedy)
    return Finding("ok", f"{port} is open to {who}.")


def check_holders(port: Path, root: Path) -> Finding | None:
    """None if it is free. Two readers would each get a part of the bytes."""
    device = port.resolve()
    if any(line.startswith(f"{device.name} ") for line in read_text(root / "proc/consoles").splitlines()):
        remedy = f"Use another port, or take console={device.name} out of the kernel's command line."
        return Finding("failed", f"{port} is the kernel's console.", remedy)
    lockers = _lockers(device, root)
    holders = [each for each in processes(root) if each.pid in lockers or _holds(each, device)]
    if others := [each for each in holders if not _is_daemon(each)]:
        named = ", ".join(f"{each.name} (process {each.pid})" for each in others)
        remedy = "Stop that program."
        if any(each.name.endswith("getty") for each in others):
            remedy = f"Run `sudo systemctl mask --now nvgetty serial-getty@{device.name}`."
        return Finding("failed", f"{port} is held by {named}.", remedy)
    return Finding("ok", f"railedge's daemon (process {holders[0].pid}) is reading {port}.") if holders else None


def _lockers(device: Path, root: Path) -> set[int]:
    """Anyone may read the table of locks, so this finds a daemon that runs as another user."""
    status = device.stat()
    identity = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"
    rows = (line.split() for line in read_text(root / "proc/locks").splitlines())
    return {int(row[row.index(identity) - 1]) for row in rows if identity in row}


def _holds(process: Process, device: Path) -> bool:
    if process.name.endswith("getty") and {device.name, str(device)} & set(process.arguments):
        return True
    files = process.open_files()
    is_sender = is_pseudo(device) and any(name.endswith("/ptmx") for name in files)
    return str(device) in files and not is_sender


def _is_daemon(process: Process) -> bool:
    words = [Path(word).name for word in process.arguments]
    return any(word in ("railedge", "railedge.edge") and following == "run" for word, following in pairwise(words))
