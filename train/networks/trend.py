"""SA-BiTCN-BiGRU and its simpler variants: the CHI of the latest steps to that of the next ones.

Both directions run within the window of past values, so no input lies after the forecast's origin.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from railedge.train.networks.layers import SelfAttention
from railedge.train.settings import TrendSettings


class TrendScales(NamedTuple):
    """Of the training data."""

    centre: float
    level: float
    change: float


class _ResidualBlock(nn.Module):
    """Two dilated causal convolutions."""

    def __init__(self, inputs: int, settings: TrendSettings, dilation: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for width in (inputs, settings.filters):
            self.layers.append(nn.ConstantPad1d(((settings.kernel - 1) * dilation, 0), 0.0))
            self.layers.append(nn.Conv1d(width, settings.filters, settings.kernel, dilation=dilation))
            self.layers.extend([nn.BatchNorm1d(settings.filters), nn.LeakyReLU(), nn.Dropout(settings.dropout)])
        self.shortcut = nn.Conv1d(inputs, settings.filters, 1)

    def forward(self, steps: Tensor) -> Tensor:
        output: Tensor = self.layers(steps) + self.shortcut(steps)
        return output


def _tcn(settings: TrendSettings) -> nn.Sequential:
    widths = [2 if settings.relative else 1] + [settings.filters] * (settings.blocks - 1)
    return nn.Sequential(*(_ResidualBlock(width, settings, 2**depth) for depth, width in enumerate(widths)))


class TrendNetwork(nn.Module):
    def __init__(self, settings: TrendSettings, scales: TrendScales) -> None:
        super().__init__()
        self.settings, self.scales = settings, scales
        ways = 2 if settings.bidirectional else 1
        self.onward = _tcn(settings)
        width = ways * settings.filters
        if settings.bidirectional:
            self.backward = _tcn(settings)
        self.pool = nn.AvgPool1d(settings.pooling) if settings.pooling > 1 else nn.Identity()
        if settings.recurrent:
            self.recurrent = nn.GRU(width, settings.hidden, batch_first=True, bidirectional=settings.bidirectional)
            self.activation = nn.Sequential(nn.LeakyReLU(), nn.Dropout(settings.dropout))
            width = ways * settings.hidden
        if settings.attention:
            self.attention = SelfAttention(width)
        output = nn.Linear(width, settings.horizon)
        self.head = nn.Sequential(nn.Linear(width, width), nn.LeakyReLU(), output)
        if settings.relative:
            # Smoothing leaves a pattern in the last few values, which pooling would blur.
            self.direct = nn.Linear(settings.window, settings.horizon, bias=False)
            for parameter in (*output.parameters(), self.direct.weight):
                nn.init.zeros_(parameter)

    def forward(self, chi: Tensor) -> Tensor:
        settings = self.settings
        scales = self.scales
        last = chi[:, -1:]
        level, change = (chi - scales.centre) / scales.level, (chi - last) / scales.change
        inputs = torch.stack([level, change], dim=1) if settings.relative else level[:, None]
        local = self.onward(inputs)
        if settings.bidirectional:
            local = torch.cat([local, self.backward(inputs.flip(2)).flip(2)], dim=1)
        steps = self.pool(local).transpose(1, 2)
        if settings.recurrent:
            steps = self.activation(self.recurrent(steps)[0])
        if settings.attention:
            steps = self.attention(steps) + steps
        outputs = self.head(steps[:, -1])
        origin, unit = (last, scales.change) if settings.relative else (scales.centre, scales.level)
        forecast: Tensor = origin + unit * (outputs + self.direct(change) if settings.relative else outputs)
        return forecast
