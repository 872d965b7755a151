"""Writing the config and the service's files, and saying how to install them."""

import shlex
from importlib import resources
from pathlib import Path

from serial.tools import list_ports

from railedge.edge.install.rule import RULE_NAME, make_rule
from railedge.edge.install.unit import RAILEDGE, UNIT_NAME, Service, choose_user, device_groups, make_unit, user_id
from railedge.edge.stored import replace_file
from railedge.firmware_bridge.common.messages import RailedgeError, logger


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
    return "\n".join(shlex.join(["sudo", *command]) for command in _installing(service, unit_path, rule_path))


def _installing(service: Service, unit_path: Path, rule_path: Path) -> list[list[str]]:
    user = service.user
    new_user = [["useradd", "--system", "--shell", "/usr/sbin/nologin", user]] if user_id(user) is None else []
    new_folder = [] if service.log.parent.exists() else [["install", "-d", "-o", user, str(service.log.parent)]]
    return [
        *new_user,
        *new_folder,
        ["usermod", "-aG", ",".join(device_groups()), user],  # for the doctor, which runs outside the unit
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
    """A link is kept as it is: it may be a port's stable name, or point at the bundle of the day."""
    return path.resolve() if ".." in path.parts else path.absolute()
