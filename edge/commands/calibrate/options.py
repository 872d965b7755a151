"""What the calibration commands share."""

from pathlib import Path
from typing import Annotated

import typer

from railedge.firmware_bridge.common.messages import RailedgeError, logger

PortOption = Annotated[str | None, typer.Option(help="Measure live from this serial port.")]
# Scripts pass every command the same options.
UnusedLog = Annotated[Path | None, typer.Option("--log", hidden=True)]


def require_one(sources: str, *given: object) -> None:
    if sum(map(bool, given)) != 1:
        raise RailedgeError(f"give one of: {sources}.")


def save(config: Path, **parts: object) -> None:
    from railedge.edge.calibration.calibration_file import update_calibration

    advice = " Apply it to logged passes with `railedge recompute`." * bool({"baseline", "responses"} & set(parts))
    logger.info(f"Wrote {update_calibration(config, **parts)}.{advice}")
