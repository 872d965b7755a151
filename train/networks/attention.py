"""Self-attention and the position code, which both networks use."""

import torch
from torch import Tensor, nn


class SelfAttention(nn.Module):
    """softmax(Q Kᵀ / √d) V, with one head, over batch × step × width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))

    def forward(self, steps: Tensor) -> Tensor:
        heads = (part(steps)[:, None] for part in (self.query, self.key, self.value))
        return nn.functional.scaled_dot_product_attention(*heads)[:, 0]


def position_code(steps: int, width: int) -> Tensor:
    angles = torch.arange(steps)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width]
