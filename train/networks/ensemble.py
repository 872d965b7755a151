"""Several networks as one."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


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
