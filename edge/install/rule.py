"""The udev rule, which must pick out the sensor's port and no other."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from serial.tools.list_ports_common import ListPortInfo

from railedge.edge.install.templates import fill
from railedge.firmware_bridge.common.messages import RailedgeError

RULE_NAME = "99-railedge.rules"
STABLE_PORT = Path("/dev/railedge")
_PLAIN = re.compile(r"[\w .:+/-]+", re.ASCII)  # udev reads other characters as a pattern, or as the value's end
_ON_BOARD = re.compile(r"/dev/tty(THS|S|AMA)\d+")
_NO_RULE = "# The sensor's port could not be identified, so there is no rule. Plug it in, and write this file again.\n"


@dataclass(frozen=True)
class Rule:
    text: str
    port: Path  # the name by which the service should open it
    notice: str | None = None


def make_rule(port: Path, plugged_in: Sequence[ListPortInfo]) -> Rule:
    device = str(port.resolve())
    usb = next((each for each in plugged_in if each.device == device and each.vid is not None), None)
    is_stable = port.is_relative_to("/dev/serial")
    if usb:
        match, notice = _usb_match(usb, plugged_in)
        # ttyUSB0 may come back as ttyUSB1.
        return Rule(fill(RULE_NAME, match=match), port if is_stable else STABLE_PORT, notice)
    if _ON_BOARD.fullmatch(device):
        return Rule(fill(RULE_NAME, match=f'KERNEL=="{Path(device).name}"'), port)
    if is_stable and _PLAIN.fullmatch(str(port)):
        return Rule(fill(RULE_NAME, match=f'SYMLINK=="{port.relative_to("/dev")}"'), port)
    if port == STABLE_PORT:
        raise RailedgeError(f"{port} is the name that the rule gives, and is not there now. Give the port's own name.")
    notice = (
        f"{port} is no USB or on-board port that is here now, so the udev rule is empty. "
        "With the sensor plugged in, run this again with --overwrite."
    )
    return Rule(_NO_RULE, port, notice)


def _usb_match(usb: ListPortInfo, plugged_in: Sequence[ListPortInfo]) -> tuple[str, str | None]:
    socket, _, interface = (usb.location or "").partition(":")
    keys, notice = [f'ATTRS{{idVendor}}=="{usb.vid:04x}"', f'ATTRS{{idProduct}}=="{usb.pid:04x}"'], None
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
