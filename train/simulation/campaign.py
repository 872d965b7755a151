"""Simulated runs as files that the rest of railedge reads."""

from collections.abc import Iterable
from pathlib import Path

from railedge.edge.config import Config
from railedge.edge.stored import replace_file, replacing
from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.wire.csv_lines import CsvEncoder
from railedge.firmware_bridge.wire.frames import FrameEncoder

_CONFIG = """\
# A simulated car on simulated track.
[sensor]
car = "simulated"
format = "railedge"
rate_hz = {rate_hz:g}
channels = [{{ column = "left", rail = "left" }}, {{ column = "right", rail = "right" }}]

[position]
source = "column"
column = "chainage_m"
unit = "m"

[track]
line = "{line}"
simulated = true
"""


def write_config(folder: Path, line: str, rate_hz: float) -> Path:
    replace_file(folder / "railedge.toml", _CONFIG.format(line=line, rate_hz=rate_hz).encode())
    return folder / "railedge.toml"


def write_run(path: Path, blocks: Iterable[SampleBlock], config: Config) -> Path:
    """The suffix .csv gives text. Any other gives frames, which also hold the date."""
    encoder = CsvEncoder(config) if path.suffix == ".csv" else FrameEncoder(config, stream_id=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines(map(encoder.encode, blocks))
    return path
