"""SA-BiTCN-BiGRU: the CHI of the latest steps to that of the next ones.

Both directions run within the window of past values, so no input lies after the forecast's origin.
"""

import torch
from torch import Tensor, nn

from railedge.edge.stored import Record
from railedge.train.networks.attention import SelfAttention


class TrendSettings(Record):
    level_scale: float
    change_scale: float
    window: int = 16
    horizon: int = 10
    filters: int = 16
    kernel: int = 3
    blocks: int = 3
    hidden: int = 16
    dropout: float = 0.1


class _ResidualBlock(nn.Module):
    """Two dilated causal convolutions."""

    def __init__(self, inputs: int, settings: TrendSettings, dilation: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for width in (inputs, settings.filters):
            self.layers.extend(
                [
                    nn.ConstantPad1d(((settings.kernel - 1) * dilation, 0), 0.0),
                    nn.Conv1d(width, settings.filters, settings.kernel, dilation=dilation),
                    nn.BatchNorm1d(settings.filters),
                    nn.LeakyReLU(),
                    nn.Dropout(settings.dropout),
                ]
            )
        self.shortcut = nn.Conv1d(inputs, settings.filters, 1)

    def forward(self, steps: Tensor) -> Tensor:
        output: Tensor = self.layers(steps) + self.shortcut(steps)
        return output


def _tcn(settings: TrendSettings) -> nn.Sequential:
    return nn.Sequential(
        *(_ResidualBlock(settings.filters if depth else 2, settings, 2**depth) for depth in range(settings.blocks))
    )


class TrendNetwork(nn.Module):
    """It predicts the change from the last value, and so starts training as the naive forecast."""

    def __init__(self, settings: TrendSettings) -> None:
        super().__init__()
        self.settings, width = settings, 2 * settings.hidden
        self.onward, self.backward = _tcn(settings), _tcn(settings)
        self.recurrent = nn.GRU(2 * settings.filters, settings.hidden, batch_first=True, bidirectional=True)
        self.activation = nn.Sequential(nn.LeakyReLU(), nn.Dropout(settings.dropout))
        self.attention = SelfAttention(width)
        output = nn.Linear(width, settings.horizon)
        nn.init.zeros_(output.weight)
        nn.init.zeros_(output.bias)
        self.head = nn.Sequential(nn.Linear(width, width), nn.LeakyReLU(), output)

    def forward(self, chi: Tensor) -> Tensor:
        last = chi[:, -1:]
        inputs = torch.stack([chi / self.settings.level_scale, (chi - last) / self.settings.change_scale], dim=1)
        local = torch.cat([self.onward(inputs), self.backward(inputs.flip(2)).flip(2)], dim=1)
        steps = self.activation(self.recurrent(local.transpose(1, 2))[0])
        forecast: Tensor = last + self.head((self.attention(steps) + steps)[:, -1]) * self.settings.change_scale
        return forecast.clamp(min=0) if not self.training else forecast
