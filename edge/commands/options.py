"""Options that several of the car's commands share."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer


class BackendChoice(str, Enum):
    AUTO = "auto"
    TENSORRT = "tensorrt"
    ONNXRUNTIME = "onnxruntime"


DEFAULT_LOG = Path("railedge.db")
LogOption = Annotated[Path, typer.Option("--log", help="The SQLite log.")]
ModelsOption = Annotated[Path | None, typer.Option("--models", help="A bundle from `railedge export`.")]
BackendOption = Annotated[BackendChoice, typer.Option(help="A named runtime must be available.")]
StartsOption = Annotated[
    list[float] | None, typer.Option("--start-m", help="With a tachometer: the chainage at which each file begins.")
]
GnssOption = Annotated[list[Path] | None, typer.Option("--gnss", help="Each file's fixes, as NMEA or CSV.")]
