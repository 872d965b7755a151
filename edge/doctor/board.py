"""The board's disk and clock. The disk must take writes, have room, and keep the log through a power cut."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from railedge.edge.config import Config, StorageSettings
from railedge.edge.daemon.clock import doubt_about
from railedge.edge.doctor import Finding
from railedge.edge.doctor.port import read_text
from railedge.firmware_bridge.common.times import format_time

_MB = 1e6
_FULL_MB = 20
_IN_RAM = {"tmpfs", "ramfs"}
_NETWORKED = {"nfs", "nfs4", "cifs", "smb3", "9p", "ceph", "fuse.sshfs", "fuse.glusterfs", "fuse.rclone"}
_UNJOURNALLED = {"vfat", "exfat", "ext2"}
_UNSAFE_OPTIONS = {"data=writeback", "nobarrier", "barrier=0"}


def check_disk(log: Path, storage: StorageSettings, root: Path) -> Iterator[Finding]:
    folder = log.resolve().parent
    if not folder.is_dir():
        yield Finding("failed", f"The log's folder {folder} does not exist.", "Make it or mount it, or correct --log.")
        return
    if not os.access(folder, os.W_OK | os.X_OK):
        if os.statvfs(folder).f_flag & os.ST_RDONLY:
            yield Finding("failed", f"{folder} is mounted read-only.", "Look for disk errors in `sudo dmesg`.")
        else:
            yield Finding("failed", f"This user cannot write in {folder}.", "Change its owner, or correct --log.")
    yield _check_space(log, shutil.disk_usage(folder).free / _MB, storage)
    yield check_file_system(folder, root)


def _check_space(log: Path, free_mb: float, storage: StorageSettings) -> Finding:
    budget_mb = storage.waveforms_mb + storage.captures_mb
    to_come_mb = max(0.0, budget_mb - _stored_mb(log))
    found = f"{free_mb:,.0f} MB are free. Waveforms and captures may grow by {to_come_mb:,.0f} MB."
    if free_mb >= to_come_mb + _FULL_MB:
        return Finding("ok", found)
    if free_mb < _FULL_MB:
        return Finding("failed", f"The disk is full: {found}", "Make room, or put --log on another disk.")
    return Finding("warning", found, "Make room, or lower storage.waveforms_mb and storage.captures_mb.")


def _stored_mb(log: Path) -> float:
    """What the two stores hold already, which is part of their budget."""
    size = 0
    for store in log.parent.iterdir():
        if store.name.startswith((f"{log.stem}.waveforms", f"{log.stem}.captures")):
            for path in (store, *store.rglob("*")):
                with suppress(OSError):  # a running daemon rotates them
                    size += path.stat().st_size
    return size / _MB


def check_file_system(folder: Path, root: Path) -> Finding:
    if (mount := _find_mount(folder, root)) is None:
        return Finding("skipped", f"The file system of {folder} is not listed in /proc.")
    kind, options = mount
    move = "Put --log on a local ext4 disk."
    if kind in _IN_RAM:
        return Finding("warning", f"{folder} is in RAM ({kind}), so every result goes with the power.", move)
    if kind in _NETWORKED:
        return Finding("warning", f"{folder} is on the network ({kind}), where SQLite can damage the log.", move)
    if kind in _UNJOURNALLED:
        return Finding("warning", f"{folder} is on {kind}, which has no journal to see it through a power cut.", move)
    if unsafe := sorted(options & _UNSAFE_OPTIONS):
        return Finding(
            "warning",
            f"{folder} is mounted with {' and '.join(unsafe)}, so a power cut can damage the log.",
            "Mount it with data=ordered and barrier, in /etc/fstab or, for the root, the kernel's rootflags.",
        )
    return Finding("ok", f"{folder} is on {kind}.")


def _find_mount(folder: Path, root: Path) -> tuple[str, set[str]] | None:
    """The file system's type and options. The deepest mount above the folder is in use, or the latest of equals."""
    found, depth = None, 0
    for line in read_text(root / "proc/self/mountinfo").splitlines():
        before, _, after = line.partition(" - ")
        _, _, number, _, escaped, *_ = before.split(" ")
        point = Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped))
        if folder.is_relative_to(point) and len(point.parts) >= depth:
            kind, _, options = after.split(" ")
            # The table leaves out what the file system itself has as a default, as tune2fs sets it.
            device = (root / "sys/dev/block" / number).resolve().name
            defaults = read_text(root / "proc/fs/ext4" / device / "options").split()
            found, depth = (kind, {*options.split(","), *defaults}), len(point.parts)
    return found


def check_clock(now_s: float, is_synchronised: bool, config: Config | None) -> Finding:
    has_gnss = config is not None and config.position.source == "gnss"
    remedy = "Run `sudo timedatectl set-ntp true` where there is a network, and fit the clock's backup battery."
    if doubt := doubt_about(now_s, None):
        if has_gnss:
            return Finding("warning", f"{doubt}. Passes stay undated until GNSS has a fix.", remedy)
        return Finding("failed", f"{doubt}, so passes would get no date.", remedy)
    reading = f"It reads {format_time(round(now_s))}"
    if is_synchronised:
        return Finding("ok", f"{reading}, and is synchronised.")
    if has_gnss:
        return Finding("ok", f"{reading}. It is not synchronised, but GNSS will date the passes.")
    return Finding("warning", f"{reading}, and nothing keeps it right. Check that against a watch.", remedy)
