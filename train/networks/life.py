"""CNN-BiLSTM-RSA and its comparisons: channel × point to the share of life that is left.

The points are a pass's samples, as in the paper, or the memories of a life's signatures.
"""

import math

import torch
from torch import Tensor, nn

from railedge.edge.measurements.features import BANDS
from railedge.edge.predictions.life_memory import AGE_ROWS, VALUES
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.networks.layers import SelfAttention, position_code
from railedge.train.settings import LifeSettings, Reading


class LifeNetwork(nn.Module):
    positions: Tensor

    def __init__(self, settings: LifeSettings, channels: int, points: int) -> None:
        super().__init__()
        self.settings = settings
        self.stride = math.prod(settings.pooling)
        self.steps = points // self.stride
        width = channels
        if not self.steps:
            raise RailedgeError(f"pooling by {self.stride} leaves nothing of {points} points. Pool less.")
        self.convolutions = nn.Sequential()
        for pool in settings.pooling if settings.convolution else ():
            self.convolutions.append(nn.Conv1d(width, settings.filters, settings.kernel, padding=settings.kernel // 2))
            # The paper's ReLU comes first. The two commute, and this order has fewer values to rectify.
            self.convolutions.extend([nn.MaxPool1d(pool) if pool > 1 else nn.Identity(), nn.ReLU()])
            width = settings.filters
        if not settings.convolution:
            width *= self.stride
        self.thin = nn.Dropout(settings.dropout if settings.input == "history" else 0.0)
        if settings.recurrent != "none":
            both_ways = settings.recurrent == "bilstm"
            self.recurrent = nn.LSTM(width, settings.hidden, batch_first=True, bidirectional=both_ways)
            width = 2 * settings.hidden if both_ways else settings.hidden
        if settings.attention != "none":
            self.register_buffer("positions", position_code(self.steps, width), persistent=False)
            self.attention, self.normalise = SelfAttention(width), nn.BatchNorm1d(width)
        self.head = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(width, 1))
        if (
            settings.input == "history"
        ):  # a direct path for the age, which is otherwise slow to learn among so many rows
            self.by_age = nn.Linear(AGE_ROWS, 1, bias=False)
            nn.init.zeros_(self.by_age.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        if self.settings.convolution:
            steps = self.convolutions(inputs).transpose(1, 2)
        else:  # each step takes as many samples as pooling would have covered
            steps = inputs[..., : self.steps * self.stride].transpose(1, 2).reshape(len(inputs), self.steps, -1)
        steps = self.thin(steps)
        if self.settings.recurrent != "none":
            steps = self.recurrent(steps)[0]
        if self.settings.attention != "none":
            steps = steps + self.positions
            attended = self.attention(steps) + steps if self.settings.attention == "residual" else self.attention(steps)
            steps = self.normalise(attended.transpose(1, 2)).transpose(1, 2)
        # A mean, because damage says the same wherever in the segment it lies.
        logit: Tensor = self.head(steps.mean(dim=1))
        if self.settings.input == "history":
            logit = logit + self.by_age(inputs[:, -AGE_ROWS:, 0])
        return logit.sigmoid()


class LifeScaling(nn.Module):
    """Frozen from the training data, because a pass's own scale would hide its growth."""

    centres: Tensor
    gains: Tensor

    def __init__(self, settings: LifeSettings, channels: int) -> None:
        super().__init__()
        self.is_history = settings.input == "history"
        self.register_buffer("centres", torch.zeros(channels, 1))
        self.register_buffer("gains", torch.ones(channels, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        scaled = (inputs - self.centres) * self.gains
        if not self.is_history:
            return scaled
        # The last hours of a life would otherwise drown the small changes of all the rest.
        values = scaled[:, :-AGE_ROWS]
        return torch.cat([(values.abs() + 1).log() * values.sign(), scaled[:, -AGE_ROWS:]], dim=1)


class Reader(nn.Module):
    """A life network that is shown only some rows of its input."""

    shown: Tensor

    def __init__(self, settings: LifeSettings, reading: Reading, channels: int, points: int) -> None:
        super().__init__()
        self.network = LifeNetwork(settings, channels, points)
        shown = torch.ones(channels, 1)
        if settings.input == "history":
            changes, levels = shown[:-AGE_ROWS].view(2, -1, VALUES)
            if reading == "spectrum":
                changes[:] = 0
            if reading == "changes":
                levels[:, :BANDS] = 0
            if not settings.age:
                shown[-AGE_ROWS:] = 0
        self.register_buffer("shown", shown, persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        life_left: Tensor = self.network(inputs * self.shown)
        return life_left
