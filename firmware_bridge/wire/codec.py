"""What the wire formats have in common, and the choice between them."""

from typing import Protocol

from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.settings import FeedSettings, WireFormat
from railedge.firmware_bridge.wire.csv_lines import CsvDecoder, CsvEncoder
from railedge.firmware_bridge.wire.frame_decoder import FrameDecoder
from railedge.firmware_bridge.wire.frames import FrameEncoder
from railedge.firmware_bridge.wire.witmotion import WitMotionDecoder, WitMotionEncoder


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


def make_decoder(settings: FeedSettings) -> Decoder:
    if settings.sensor.format == "witmotion":
        return WitMotionDecoder(settings)
    return CsvDecoder(settings) if settings.sensor.format == "csv" else FrameDecoder(settings)


def make_encoder(settings: FeedSettings, wire_format: WireFormat) -> Encoder:
    if wire_format == "witmotion":
        return WitMotionEncoder(settings)
    return CsvEncoder(settings) if wire_format == "csv" else FrameEncoder(settings)
