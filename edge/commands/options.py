"""Options that several of the car's commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

DEFAULT_LOG = Path("railedge.db")
LogOption = Annotated[Path, typer.Option("--log", help="The SQLite log.")]
ModelsOption = Annotated[Path | None, typer.Option("--models", help="A bundle from `railedge export`.")]
BackendOption = Annotated[
    Literal["auto", "tensorrt", "onnxruntime"], typer.Option(help="A named runtime must be available.")
]
StartsOption = Annotated[
    list[float] | None, typer.Option("--start-m", help="With a tachometer: the chainage at which each file begins.")
]
GnssOption = Annotated[list[Path] | None, typer.Option("--gnss", help="Each file's fixes, as NMEA or CSV.")]

LineOption = Annotated[str | None, typer.Option("--line", help="Only this line.")]
RailOption = Annotated[str | None, typer.Option("--rail", help="Only this rail: left or right.")]
FromOption = Annotated[float | None, typer.Option("--from-m", help="Only from this chainage.")]
ToOption = Annotated[float | None, typer.Option("--to-m", help="Only up to this chainage.")]
SinceOption = Annotated[str | None, typer.Option("--since", help="Only passes from this day or time, in ISO 8601.")]
UntilOption = Annotated[str | None, typer.Option("--until", help="Only passes up to and including this day or time.")]
RouteOption = Annotated[Path | None, typer.Option("--route", help="GeoJSON of the lines. Default: position.route.")]
WithinOption = Annotated[float, typer.Option(min=0, max=36_500, help="List rail that reaches a limit this soon.")]
