"""What takes a serial port away on Ubuntu and JetPack, or keeps it from appearing."""

import os
from collections.abc import Iterator
from pathlib import Path

from railedge.edge.doctor import Finding
from railedge.edge.doctor.port import is_pseudo, processes, read_text

_DRIVERS = {
    "1a86:7523": "ch341",
    "1a86:5523": "ch341",
    "067b:2303": "pl2303",
    "10c4:ea60": "cp210x",
    **dict.fromkeys(["0403:6001", "0403:6010", "0403:6011", "0403:6014", "0403:6015"], "ftdi_sio"),
}
_CDC_ACM = ("02", "02")  # an interface's class and subclass
_RULE_FOLDERS = ("lib/udev/rules.d", "usr/lib/udev/rules.d", "etc/udev/rules.d")  # a later file masks its namesake


def check_modem_manager(port: Path | None, root: Path) -> Finding:
    if not _is_running("ModemManager", root):
        return Finding("ok", "It is not running.")
    if port and port.exists():
        number = port.stat().st_rdev
        tags = read_text(root / f"run/udev/data/c{os.major(number)}:{os.minor(number)}").splitlines()
        if is_pseudo(port) or {"E:ID_MM_DEVICE_IGNORE=1", "E:ID_MM_PORT_IGNORE=1"} & set(tags):
            return Finding("ok", "It is running, and leaves this port alone.")
    return Finding(
        "warning",
        "It is running, and may send AT commands to the sensor whenever that is plugged in.",
        "Install the udev rule of `railedge init --service`.",
    )


def check_brltty(root: Path) -> Finding:
    remedy = "Unless a braille display is used here, run `sudo apt remove brltty`, and plug the sensor in again."
    if _is_running("brltty", root):
        return Finding("warning", "It is running, and takes some USB-serial adapters for braille displays.", remedy)
    files = {path.name: path for folder in _RULE_FOLDERS for path in (root / folder).glob("*brltty*.rules")}
    text = "\n".join(map(read_text, files.values()))
    rules = "\n".join(line for line in text.splitlines() if not line.lstrip().startswith("#"))
    for _, ids in _usb_devices(root):
        product = "/".join(part.lstrip("0") for part in ids.split(":"))
        if ids in _DRIVERS and f'"{product}/' in rules:
            return Finding("warning", f"Its udev rules name the adapter {ids}, and may take it away.", remedy)
    return Finding("ok", "It is not running, and claims no adapter that is plugged in.")


def check_nvgetty(port: Path | None, root: Path) -> Finding:
    links = (root / "etc/systemd/system").glob("*.wants/*")
    is_masked = (root / "etc/systemd/system/nvgetty.service").resolve().name == "null"
    if is_masked or not any(link.name == "nvgetty.service" for link in links):
        return Finding("ok", "It is not enabled.")
    if port and not port.resolve().name.startswith("ttyTHS"):
        return Finding("ok", "It is enabled, and uses only the Jetson's own UARTs.")
    return Finding(
        "warning",
        "It is enabled, and may put a login prompt on a /dev/ttyTHS port.",
        "If the sensor is on one, run `sudo systemctl disable --now nvgetty`.",
    )


def check_drivers(root: Path) -> Iterator[Finding]:
    unserved = []
    for device, ids in _usb_devices(root):
        interfaces = list(device.glob(f"{device.name}:*"))
        if ids not in _DRIVERS:
            interfaces = [each for each in interfaces if _kind(each) == _CDC_ACM]
        drivers = {(each / "driver").resolve().name for each in interfaces if (each / "driver").is_symlink()}
        if interfaces and not drivers - {"usbfs"}:  # which stands for a program that drives the device itself
            unserved.append((ids, _DRIVERS.get(ids, "cdc_acm")))
    for ids, module in unserved:
        yield Finding(
            "warning",
            f"The USB-serial adapter {ids} has no driver, and so no port.",
            f"Run `sudo modprobe {module}`, and see the check of brltty. If this kernel lacks the module, "
            "use an adapter with another chip: CDC-ACM, FTDI or CP210x.",
        )
    if not unserved:
        yield Finding("ok", "No known USB-serial adapter lacks its driver.")


def _is_running(name: str, root: Path) -> bool:
    return any(process.name == name for process in processes(root))


def _usb_devices(root: Path) -> Iterator[tuple[Path, str]]:
    for device in sorted((root / "sys/bus/usb/devices").glob("*")):
        if vendor := read_text(device / "idVendor"):
            yield device, f"{vendor}:{read_text(device / 'idProduct')}"


def _kind(interface: Path) -> tuple[str, str]:
    return read_text(interface / "bInterfaceClass"), read_text(interface / "bInterfaceSubClass")
