"""What the wire formats have in common, and one table of how they differ."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.settings import FeedSettings
from railedge.firmware_bridge.wire import WireFormat, csv_lines, frames, witmotion
from railedge.firmware_bridge.wire.frame_decoder import FrameDecoder


class Decoder(Protocol):
    """The same bytes give the same samples, however they are split."""

    @property
    def rejected(self) -> int: ...

    def feed(self, data: bytes) -> list[SampleBlock]: ...

    def skip(self) -> None:
        """Bytes were dropped here, so what came before must not join what comes next."""

    def restart(self) -> None:
        """The link was broken, so what comes next is another stream."""


class Encoder(Protocol):
    def encode(self, block: SampleBlock) -> bytes: ...


class Codec(NamedTuple):
    decoder: Callable[[FeedSettings], Decoder]
    encoder: Callable[[FeedSettings], Encoder]
    bytes_per_sample: Callable[[FeedSettings], tuple[float, float]]  # the least possible, and the usual
    how_to_send_less: str


CODECS: dict[WireFormat, Codec] = {
    "csv": Codec(csv_lines.CsvDecoder, csv_lines.CsvEncoder, csv_lines.bytes_per_sample, "send the binary format"),
    "railedge": Codec(FrameDecoder, frames.FrameEncoder, frames.bytes_per_sample, "send 16-bit samples"),
    "witmotion": Codec(
        witmotion.WitMotionDecoder,
        witmotion.WitMotionEncoder,
        witmotion.bytes_per_sample,
        "have it send acceleration alone",
    ),
}


def make_decoder(settings: FeedSettings) -> Decoder:
    return CODECS[settings.sensor.format].decoder(settings)


def make_encoder(settings: FeedSettings, wire_format: WireFormat) -> Encoder:
    return CODECS[wire_format].encoder(settings)
