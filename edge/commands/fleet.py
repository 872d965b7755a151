"""`merge`."""

from pathlib import Path
from typing import Annotated

import typer

from railedge.edge.commands.options import DEFAULT_LOG
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG


def merge(
    logs: Annotated[list[Path], typer.Argument(help="Cars' logs, or other offices'.")],
    log: Annotated[Path, typer.Option("--log", "--out", "--into", help="The office log.")] = DEFAULT_LOG,
    one_way: Annotated[bool, typer.Option("--one-way", help="Send no marks to those logs.")] = False,
    config: Annotated[Path, typer.Option(help="The office's limits. It needs no sensors.")] = DEFAULT_CONFIG,
) -> None:
    """Join cars' logs into an office log, and carry marks both ways. It is safe to repeat."""
    from railedge.edge.office.fleet.merge import merge_logs

    merge_logs(logs, log, config, one_way=one_way)
