"""Command-line options that every folder shares."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("railedge.toml")
ConfigOption = Annotated[Path, typer.Option("--config", help="The car's config file.")]
# For commands that need no config, since scripts pass every command the same options.
UnusedConfig = Annotated[Path | None, typer.Option("--config", hidden=True)]
