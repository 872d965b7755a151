"""The commands that deal in bytes and files."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from railedge.firmware_bridge.options import DEFAULT_CONFIG, ConfigOption, tell

app = typer.Typer()


class Wire(str, Enum):
    CSV = "csv"
    RAILEDGE = "railedge"


@app.command()
def replay(
    file: Annotated[Path, typer.Argument(help="A recording.")],
    wire: Annotated[Wire | None, typer.Option("--format", help="Default: sensor.format.")] = None,
    speed: Annotated[float, typer.Option(min=0.001, help="A multiple of the true pace.")] = 1.0,
    fast: Annotated[bool, typer.Option("--fast", help="As fast as the reader takes it.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Play a recording into a pseudo-terminal. Prints the port, then waits for a reader."""
    from itertools import chain

    from railedge.firmware_bridge.link.pseudo_terminal import PseudoTerminal
    from railedge.firmware_bridge.link.replay import play
    from railedge.firmware_bridge.recordings.recording import Recording
    from railedge.firmware_bridge.settings import FeedSettings
    from railedge.firmware_bridge.settings_file import read_settings

    settings = read_settings(config, FeedSettings)
    blocks = Recording(file, settings).blocks()
    first = next(blocks)  # a bad file is refused before anyone waits on its port
    with PseudoTerminal() as terminal:
        typer.echo(terminal.path)
        tell(f"Waiting for a reader, such as: railedge run --port {terminal.path}")
        terminal.wait_for_reader()
        wire_format = wire.value if wire else settings.sensor.format
        sent = play(chain([first], blocks), terminal, settings, wire_format, None if fast else speed)
    tell(f"Sent {sent:,} samples.")
