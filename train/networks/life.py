"""CNN-BiLSTM-RSA: a pass's stacked channels to the share of life that is left."""

import math

import torch
from torch import Tensor, nn

from railedge.edge.stored import Record
from railedge.train.networks.attention import SelfAttention, position_code


class LifeSettings(Record):
    channels: int
    points: int
    scales_ms2: tuple[float, ...]  # frozen from the training data: a pass's own would hide its growth
    # The paper pools once, by 2. The steps left for the BiLSTM set nearly all of the cost.
    pooling: tuple[int, ...] = (4, 4, 4)
    filters: int = 32
    kernel: int = 3
    hidden: int = 32
    dropout: float = 0.2


class LifeNetwork(nn.Module):
    scales: Tensor
    positions: Tensor

    def __init__(self, settings: LifeSettings) -> None:
        super().__init__()
        width, steps = 2 * settings.hidden, settings.points // math.prod(settings.pooling)
        self.register_buffer("scales", torch.tensor(settings.scales_ms2)[:, None], persistent=False)
        self.register_buffer("positions", position_code(steps, width), persistent=False)
        self.convolutions = nn.Sequential()
        for depth, pool in enumerate(settings.pooling):
            inputs = settings.filters if depth else settings.channels
            self.convolutions.append(nn.Conv1d(inputs, settings.filters, settings.kernel, padding=settings.kernel // 2))
            # The paper's ReLU comes first. The two commute, and this order has fewer values to rectify.
            self.convolutions.extend([nn.MaxPool1d(pool), nn.ReLU()])
        self.recurrent = nn.LSTM(settings.filters, settings.hidden, batch_first=True, bidirectional=True)
        self.attention = SelfAttention(width)
        self.normalise = nn.BatchNorm1d(width)
        self.head = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(width, 1), nn.Sigmoid())

    def forward(self, accel_ms2: Tensor) -> Tensor:
        steps = self.recurrent(self.convolutions(accel_ms2 / self.scales).transpose(1, 2))[0] + self.positions
        residual = self.normalise((self.attention(steps) + steps).transpose(1, 2))
        # A mean, because damage says the same wherever in the segment it lies.
        life_left: Tensor = self.head(residual.mean(dim=2))
        return life_left
