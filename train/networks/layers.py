"""The layers that both networks use: self-attention, and ways to combine several networks."""

from collections.abc import Iterable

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


class Ensemble(nn.Module):
    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.stack([member(inputs) for member in self.members]).mean(dim=0)


class SideBySide(nn.ModuleList):
    """Each part's outputs are kept, to be weighted later."""

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([part(inputs) for part in self], dim=1)
