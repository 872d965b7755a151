"""One crossing of a segment by an axle, on its way from two waveforms to two measurements."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from railedge.edge.measurements import spectrum
from railedge.edge.measurements.features import signature_of
from railedge.edge.measurements.isolated import Isolated
from railedge.edge.measurements.measure import Measurement, fuse, resolved_per_m, shape_along_line
from railedge.edge.measurements.rail_signal import impact_mask, rail_lines
from railedge.edge.measurements.roughness.surroundings import by_frequency_db
from railedge.edge.measurements.tones import Tone, without_tone
from railedge.edge.measurements.wheel.condition import WheelState
from railedge.edge.passes.rail_pass import Pass
from railedge.edge.rig import PassLayout
from railedge.firmware_bridge.blocks import Array

_UNDER_TRACTION = 0.04  # a change of speed within one pass, as a share of it


@dataclass
class RailSignal:
    """A pass with its measurement, and with what is too large to log."""

    rail_pass: Pass
    measurement: Measurement | None = None
    signal: Array | None = None  # of the vertical channels, without the wheel
    lines: tuple[Array, float] | None = None  # of that, without impacts and tones, and the share that was kept
    wheel: WheelState | None = None  # given once in each 600 m
    is_revision: bool = False


@dataclass(frozen=True)
class Box:
    """One side's valid pass."""

    rail_pass: Pass
    waveform: Array
    vertical: Array  # its vertical channels, without the wheel
    has_wheel_left: bool


class Crossing:
    def __init__(self, boxes: Sequence[Box], layout: PassLayout) -> None:
        """Takes one side or both."""
        self._boxes = boxes
        self._layout = layout
        self._first = boxes[0].rail_pass
        assert self._first.ground_speed_mps
        self._speed_mps = self._first.ground_speed_mps
        spacing_m = layout.length_m / layout.points
        self._highest_per_m = resolved_per_m(layout, self._speed_mps, spacing_m)
        self._signals = np.array([fuse(box.vertical) for box in boxes])
        # An impact shakes both boxes, so it is cut from both.
        masks = [mask for signal in self._signals if (mask := impact_mask(signal, spacing_m)) is not None]
        self._lines, self._share = rail_lines(self._signals, spacing_m, reduce(np.minimum, masks) if masks else None)
        power = spectrum.line_power(self._lines, layout.points, self._share)
        self.resolved_power = power[:, : int(self._highest_per_m * layout.length_m)].sum(axis=0)
        self._rail_bins = self._in_bins(power)
        self._tone_bins = np.zeros_like(self._rail_bins)
        self._has_unsure_tone = False
        self.has_wheel_left = False

    def take_out(self, tone: Tone) -> None:
        """One that comes and goes at a steady speed is left to count as rail, which is the safe mistake."""
        if tone.is_lasting or self._first.speed_spread > _UNDER_TRACTION:
            self._lines = np.array([without_tone(lines, tone) for lines in self._lines])
            before = self._rail_bins
            self._rail_bins = self._in_bins(spectrum.line_power(self._lines, self._layout.points, self._share))
            self._tone_bins = np.maximum(before - self._rail_bins, 0)
            self._has_unsure_tone = not tone.is_lasting

    def levels_by_frequency_db(self) -> Array:
        return by_frequency_db(self._rail_bins.mean(axis=0), self._speed_mps)

    def measure(self, surroundings: tuple[Array, int]) -> list[RailSignal]:
        if len(self._boxes) == 1:
            return [self._measure_box(0, None, surroundings)]
        product = (self._lines[0] * self._lines[1].conj()) * (2 / self._layout.points**2 / self._share)
        in_phase, in_quadrature = self._in_bins(np.array([product.real, product.imag], np.float64))
        # Waveforms are in order of chainage, and a phase is in order of time.
        cross = in_phase + 1j * self._first.direction * in_quadrature
        return [
            self._measure_box(0, (self._rail_bins[1], cross), surroundings),
            self._measure_box(1, (self._rail_bins[0], cross.conj()), surroundings),
        ]

    def _measure_box(
        self, number: int, opposite: tuple[Array, Array] | None, surroundings: tuple[Array, int]
    ) -> RailSignal:
        layout = self._layout
        box = self._boxes[number]
        power = spectrum.power_spectrum(np.concatenate((box.waveform, box.vertical)))
        of_channels, of_rail = power[: len(box.waveform)], power[len(box.waveform) :]
        with_wheel, bins = self._in_bins(
            np.array([of_channels[layout.vertical].sum(axis=0), of_rail.sum(axis=0)])
        ) / len(of_rail)
        of_wheel = np.maximum(with_wheel - bins, 0)
        rail_bins = self._rail_bins[number]
        isolated = Isolated.of(
            rail_bins,
            of_wheel + self._tone_bins[number],
            opposite,
            surroundings,
            wheel_gain=float(np.sqrt(1 + np.fmax(of_wheel, 0).sum() / (np.fmax(rail_bins, 0).sum() + 1e-30))),
            has_unsure_tone=self._has_unsure_tone,
            has_wheel_left=box.has_wheel_left or self.has_wheel_left,
        )
        shape = shape_along_line(self._lines[number] / np.float32(np.sqrt(self._share)), layout, self._highest_per_m)
        measurement = Measurement(shape, signature_of(box.waveform, of_channels, layout), bins, rail_bins, isolated)
        return RailSignal(box.rail_pass, measurement, self._signals[number], (self._lines[number], self._share))

    def _in_bins(self, powers: Array) -> Array:
        return spectrum.bin_power(powers, self._layout.length_m, self._highest_per_m)
