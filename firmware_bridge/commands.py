"""The commands that deal in bytes and files."""

from pathlib import Path
from typing import Annotated

import typer

from railedge.firmware_bridge.common.options import DEFAULT_CONFIG, ConfigOption
from railedge.firmware_bridge.wire import WireFormat

app = typer.Typer()


@app.command()
def replay(
    file: Annotated[Path, typer.Argument(help="A recording, or a folder of captures.")],
    wire: Annotated[WireFormat | None, typer.Option("--format", help="Default: sensor.format.")] = None,
    speed: Annotated[float, typer.Option(min=0.001, help="A multiple of the true pace.")] = 1.0,
    fast: Annotated[bool, typer.Option("--fast", help="As fast as the reader takes it.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Play a recording into a pseudo-terminal. Prints the port, then waits for a reader."""

    from railedge.firmware_bridge.captures.reader import open_recordings
    from railedge.firmware_bridge.link.pseudo_terminal import serve
    from railedge.firmware_bridge.settings import FeedSettings
    from railedge.firmware_bridge.settings_file import read_settings

    settings = read_settings(config, FeedSettings)
    blocks = (block for recording in open_recordings([file], settings) for block in recording.blocks())
    serve(blocks, settings, wire or settings.sensor.format, None if fast else speed)
