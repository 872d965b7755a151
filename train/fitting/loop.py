"""The training loop that both networks share."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.errors import RailedgeError
from railedge.firmware_bridge.options import tell

Network = TypeVar("Network", bound=nn.Module)


def fit_network(
    build: Callable[[], Network],
    inputs: Array,
    targets: Array,
    *,
    epochs: int,
    batch: int,
    learning_rate: float,
    seed: int,
) -> Network:
    """Least squares, in which a NaN target counts for nothing.

    The last epoch is the one kept. The rate decays to nothing, so no data has to pick an epoch.
    """
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS repeats itself only with this
    torch.backends.cudnn.deterministic = True
    torch.manual_seed(seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = build().to(device).train()
    all_inputs, all_targets = torch.from_numpy(inputs), torch.from_numpy(targets.astype(np.float32))
    batches = max(1, len(inputs) // batch)
    optimiser = torch.optim.Adam(network.parameters(), learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * batches)
    tell(f"Training on {len(inputs):,} examples, on the {device.type.upper()}.")
    started_s = time.monotonic()
    for epoch in range(1, epochs + 1):
        total = torch.zeros((), device=device)
        for chosen in torch.randperm(len(inputs)).tensor_split(batches):
            loss = _mean_square(network(all_inputs[chosen].to(device)), all_targets[chosen].to(device))
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            total += loss.detach()
        if not total.isfinite():
            raise RailedgeError("training diverged. Look for extreme values in the data, or try another --seed.")
        rmse = float(total / batches) ** 0.5
        tell(f"Epoch {epoch}/{epochs}: training RMSE {rmse:.4f}, {time.monotonic() - started_s:.0f} s")
    return network.cpu().eval()


def _mean_square(outputs: Tensor, targets: Tensor) -> Tensor:
    known = targets.isfinite()
    return ((outputs - targets.nan_to_num()) * known).square().sum() / known.sum()


def predict(network: nn.Module, inputs: Array) -> Array:
    with torch.inference_mode():
        return np.concatenate([network(part).numpy() for part in torch.split(torch.tensor(inputs), 64)])
