"""Self-attention and the position code, which both networks use."""

import torch
from torch import Tensor, nn


class SelfAttention(nn.Module):
    """softmax(Q Kᵀ / √d) V, with one head, over batch × step × width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.scale = width**-0.5

    def forward(self, steps: Tensor) -> Tensor:
        scores = self.query(steps) @ self.key(steps).transpose(1, 2) * self.scale
        attended: Tensor = scores.softmax(dim=-1) @ self.value(steps)
        return attended


def position_code(steps: int, width: int) -> Tensor:
    angles = torch.arange(steps)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).reshape(steps, width)
