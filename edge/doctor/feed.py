"""Listening to a port for a few seconds, and judging the feed and its baud rate. Nothing is sent to the port."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import serial

from railedge.edge.calibration.sensor import RATE_TOLERANCE
from railedge.edge.config import Config
from railedge.edge.doctor import Finding
from railedge.edge.doctor.port import is_pseudo
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.link.port import Chunk, LinkEvent, PortReader
from railedge.firmware_bridge.wire.codec import CODECS, make_decoder
from railedge.firmware_bridge.wire.frames import holds_a_frame

COMMON_BAUDS = (115_200, 921_600, 9600, 230_400, 460_800, 500_000, 1_000_000, 2_000_000, 1_500_000, 3_000_000,
                250_000, 57_600, 38_400, 19_200, 4800)  # fmt: skip
_KEPT_BYTES = 1 << 16
_FEWEST_SAMPLES = 5  # noise can pass for a sample or two
_FEWEST_READS = 5
_SETTLING_SHARE = 0.2  # the first reads may empty a backlog
_TEXT_BYTES = bytes(range(32, 127)) + b"\t\r\n"
_TRIAL_S = 0.6

_BITS_PER_BYTE = 10  # 8N1
_FULLEST_SHARE = 0.9
_MOST_DAMAGED_SHARE = 0.01  # then hardly a pass is whole


@dataclass
class Reception:
    """The counts begin after the first samples, since a port is opened in mid-line."""

    first_bytes: bytes = b""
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
        """The measured sample rate, and its uncertainty from the scatter of the arrival times."""
        settled = self.arrivals[int(_SETTLING_SHARE * len(self.arrivals)) :]
        if len({time_s for time_s, _ in settled}) < _FEWEST_READS:
            return None
        times_s, indices = (np.array(settled) - settled[0]).T
        slope, intercept = np.polyfit(times_s, indices, 1)
        return float(slope), float(2 * np.std(indices - slope * times_s - intercept) / np.ptp(times_s))


def listen(port: Path, config: Config, seconds: float) -> Reception:
    """Waits up to `seconds` for the first samples, since some boards reset on opening. Then listens as long again."""
    received = Reception()
    decoder = make_decoder(config)
    latest = None
    with PortReader(str(port), config.sensor.baud) as reader:
        deadline_s = time.monotonic() + seconds
        while time.monotonic() < deadline_s and (item := reader.take(0.05)) is not LinkEvent.ENDED:
            if item is LinkEvent.LOST:
                received.breaks += 1
            if not isinstance(item, Chunk):
                continue
            received.first_bytes += item.data[: _KEPT_BYTES - len(received.first_bytes)]
            rejected_before = decoder.rejected
            blocks = decoder.feed(item.data)
            if latest is None:
                if blocks:
                    latest = blocks[-1]
                    deadline_s = time.monotonic() + seconds
                continue
            received.byte_count += len(item.data)
            received.rejected += decoder.rejected - rejected_before
            for block in blocks:
                if block.stream is latest.stream:
                    received.lost += block.first_index - latest.end_index
                else:
                    received.breaks = received.breaks + 1
                    received.arrivals = []
                received.samples = received.samples + len(block)
                latest = block
            if blocks:
                received.arrivals.append((item.arrived_ns / 1e9, latest.end_index))
    return received


def _format_of(data: bytes, config: Config) -> str | None:
    """The format that these bytes are in, even if they do not fit the rest of the config."""
    if holds_a_frame(data):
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
                if wire_format := _format_of(line.read(_KEPT_BYTES), config):
                    return baud, wire_format
    return None


def check_feed(received: Reception, port: Path, config: Config) -> Iterator[Finding]:
    if not received.decodes:
        yield _explain_no_samples(received, port, config)
        return
    if received.breaks:
        yield Finding("failed", "The sender restarted, or the port went away.", "Check its supply and its cable.")
    if damaged := max(received.lost, received.rejected):
        yield Finding(
            "failed" if damaged > _MOST_DAMAGED_SHARE * received.samples else "warning",
            f"Beside {received.samples:,} good samples, {received.lost:,} were lost and {received.rejected:,} lines "
            "or frames were rejected. A pass with a hole gives no result.",
            "Check the cable, its shield and its ground, and that the baud rate can carry the feed.",
        )
    yield _check_rate(received, config)


def _mean_rate_hz(config: Config) -> float:
    """A fixed site pauses between its windows, and can send meanwhile."""
    window = config.position.window_samples or 1
    return min(config.sensor.rate_hz, window / config.elapsed_s(window))


def _check_rate(received: Reception, config: Config) -> Finding:
    wanted_hz = config.sensor.rate_hz
    decoded = f"{received.samples:,} samples decoded"
    if _mean_rate_hz(config) < (1 - RATE_TOLERANCE) * wanted_hz:
        return Finding("ok", f"{decoded}. They come in windows with pauses between, so their rate is not timed.")
    if (rate := received.rate_hz()) is None:
        return Finding("warning", f"{decoded}, in too few reads to time them.", "Listen for longer, with --seconds.")
    rate_hz, doubt_hz = rate
    found = f"{decoded}, at {rate_hz:,.0f} Hz. sensor.rate_hz is {wanted_hz:g}."
    if abs(rate_hz - wanted_hz) <= RATE_TOLERANCE * wanted_hz:
        return Finding("ok", found)
    if abs(rate_hz - wanted_hz) <= RATE_TOLERANCE * wanted_hz + doubt_hz:
        return Finding("warning", f"{found} They came too unevenly to be sure.", "Listen for longer, with --seconds.")
    remedy = "Correct sensor.rate_hz or the sensor's own setting, unless the baud rate is too low to carry them all."
    return Finding("failed", found, remedy)


def _explain_no_samples(received: Reception, port: Path, config: Config) -> Finding:
    sensor = config.sensor
    if not received.first_bytes:
        if config.position.source == "fixed":
            remedy = f"A window comes every {config.position.interval_s:g} s. Listen for longer, with --seconds."
            return Finding("warning", "No bytes arrived.", remedy)
        return Finding("failed", "No bytes arrived.", "Check the sensor's supply, and that its TX goes to this RX.")
    wire_format = _format_of(received.first_bytes, config)
    if wire_format and wire_format != sensor.format:
        found = f"The feed looks like {wire_format}, and sensor.format is {sensor.format}."
        return Finding("failed", found, f'Set sensor.format = "{wire_format}".')
    if wire_format == "csv":
        line = received.first_bytes.splitlines()[-2][:80].decode(errors="replace")
        return Finding("failed", f"Lines such as {line!r} arrive, and give no samples.", "Correct sensor.columns.")
    if wire_format:
        remedy = "Listen for longer, with --seconds, and check the firmware against docs/formats.md."
        return Finding("failed", "Whole frames arrive, and give next to no samples.", remedy)
    found = f"Bytes arrive at {sensor.baud:,} baud, and give no samples."
    if is_pseudo(port):
        return Finding("failed", found, f"Check sensor.format ({sensor.format}) against what the sensor sends.")
    if better := find_baud(port, config):
        baud, wire_format = better
        also = f' and sensor.format = "{wire_format}"' if wire_format != sensor.format else ""
        remedy = f"Set sensor.baud = {baud}{also}."
        return Finding("failed", f"{found} At {baud:,} baud they read as {wire_format}.", remedy)
    remedy = f"Check sensor.format ({sensor.format}), the ground wire, and the voltage: RS-232 needs a converter."
    return Finding("failed", f"{found} Nor do they at any common baud rate.", remedy)


def check_baud(config: Config, port: Path | None, received: Reception | None) -> Finding:
    sensor = config.sensor
    mean_hz = _mean_rate_hz(config)
    least, size = CODECS[sensor.format].bytes_per_sample(config)
    basis = f"a usual {sensor.format} sample has {size:.0f} bytes"
    if received and received.decodes:
        least = size = received.byte_count / received.samples
        basis = f"a sample had {size:.1f} bytes"
    capacity, needed = sensor.baud / _BITS_PER_BYTE, size * mean_hz
    found = f"{sensor.baud:,} baud carries {capacity:,.0f} bytes a second. The feed needs {needed:,.0f}, as {basis}."
    if needed <= _FULLEST_SHARE * capacity:
        return Finding("ok", found)
    enough = [baud for baud in COMMON_BAUDS if needed <= _FULLEST_SHARE * baud / _BITS_PER_BYTE]
    remedy = f"Set the sensor and sensor.baud to {min(enough)}" if enough else "Use a sensor with USB of its own"
    remedy += f", or {CODECS[sensor.format].how_to_send_less}."
    if port is None or is_pseudo(port) or port.resolve().name.startswith("ttyACM"):
        found += " Only a port that ignores the baud rate, such as native USB, is safe."
        return Finding("warning", found, remedy)
    return Finding("failed" if least * mean_hz > capacity else "warning", found, remedy)
