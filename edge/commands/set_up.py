"""`init`."""

from railedge.firmware_bridge.errors import RailedgeError
from railedge.firmware_bridge.options import DEFAULT_CONFIG, ConfigOption, tell


def init(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Write a commented config file."""
    from importlib import resources

    from railedge.edge.stored import replace_file

    if config.exists():
        raise RailedgeError(f"{config} exists already. Move it away, or give another --config.")
    replace_file(config, (resources.files("railedge.edge") / "config_template.toml").read_bytes())
    tell(f"Wrote {config}. Describe your sensors in it, then try `railedge analyze FILE`.")
