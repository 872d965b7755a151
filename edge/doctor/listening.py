"""Listening to a port for a few seconds. Nothing is sent to it."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import serial

from railedge.edge.config import Config
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.link.port import Chunk, LinkEvent, PortReader
from railedge.firmware_bridge.wire.codec import make_decoder
from railedge.firmware_bridge.wire.frames import unseal

COMMON_BAUDS = (115_200, 921_600, 9600, 230_400, 460_800, 500_000, 1_000_000, 2_000_000, 1_500_000, 3_000_000,
                250_000, 57_600, 38_400, 19_200, 4800)  # fmt: skip
_KEPT_BYTES = 1 << 16
_FEWEST_SAMPLES = 5  # noise can pass for a sample or two
_FEWEST_READS = 5
_SETTLING_SHARE = 0.2  # the first reads may empty a backlog
_TEXT_BYTES = bytes(range(32, 127)) + b"\t\r\n"
_TRIAL_S = 0.6


@dataclass
class Heard:
    """The counts begin after the first samples, since a port is opened in mid-line."""

    opening: bytes = b""
    byte_count: int = 0
    samples: int = 0
    lost: int = 0
    rejected: int = 0
    breaks: int = 0  # the sender restarted, or the port went away
    arrivals: list[tuple[float, int]] = field(default_factory=list)  # time and sample number, since the latest break

    @property
    def decodes(self) -> bool:
        return self.samples >= max(_FEWEST_SAMPLES, self.rejected)

    def rate_hz(self) -> tuple[float, float] | None:
        """The slope of sample number against time, and how far off the scatter of the arrivals could put it."""
        settled = self.arrivals[int(_SETTLING_SHARE * len(self.arrivals)) :]
        if len({time_s for time_s, _ in settled}) < _FEWEST_READS:
            return None
        times_s, indices = (np.array(settled) - settled[0]).T
        slope, intercept = np.polyfit(times_s, indices, 1)
        return float(slope), float(2 * np.std(indices - slope * times_s - intercept) / np.ptp(times_s))


def listen(port: Path, config: Config, seconds: float) -> Heard:
    """Waits that long for the first samples, since opening a port resets some boards, and then listens as long."""
    heard, decoder, latest = Heard(), make_decoder(config), None
    with PortReader(str(port), config.sensor.baud) as reader:
        deadline_s = time.monotonic() + seconds
        while time.monotonic() < deadline_s and (item := reader.take(0.05)) is not LinkEvent.ENDED:
            heard.breaks += item is LinkEvent.LOST
            if not isinstance(item, Chunk):
                continue
            heard.opening += item.data[: _KEPT_BYTES - len(heard.opening)]
            rejected_before, blocks = decoder.rejected, decoder.feed(item.data)
            if latest is None:
                if blocks:
                    latest, deadline_s = blocks[-1], time.monotonic() + seconds
                continue
            heard.byte_count += len(item.data)
            heard.rejected += decoder.rejected - rejected_before
            for block in blocks:
                if block.stream is latest.stream:
                    heard.lost += block.first_index - latest.end_index
                else:
                    heard.breaks, heard.arrivals = heard.breaks + 1, []
                heard.samples, latest = heard.samples + len(block), block
            if blocks:
                heard.arrivals.append((item.arrived_ns / 1e9, latest.end_index))
    return heard


def recognise(data: bytes, config: Config) -> str | None:
    """The format that these bytes are in, even if they do not fit the rest of the config."""
    if any(unseal(frame) for frame in data.split(b"\0")):
        return "railedge"
    if len(data.splitlines()) > 2 and len(data.translate(None, _TEXT_BYTES)) <= 0.02 * len(data):
        return "csv"
    with suppress(RailedgeError):
        decoder = make_decoder(config)
        if sum(map(len, decoder.feed(data))) >= max(_FEWEST_SAMPLES, decoder.rejected):
            return config.sensor.format
    return None


def find_baud(port: Path, config: Config, trial_s: float = _TRIAL_S) -> tuple[int, str] | None:
    """A common baud rate at which the feed makes sense, and its format there."""
    # The port stays open throughout, so that a board which resets on opening does so once.
    with serial.Serial(str(port), config.sensor.baud, timeout=5 * trial_s, exclusive=True) as line:
        line.read(256)
        line.timeout = trial_s
        for baud in COMMON_BAUDS:
            with suppress(ValueError, OSError):  # a rate that this UART cannot make
                line.baudrate = baud
                line.reset_input_buffer()
                if wire_format := recognise(line.read(_KEPT_BYTES), config):
                    return baud, wire_format
    return None
