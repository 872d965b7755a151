"""What the life network learns from its examples: their scaling, their weights and the loss."""

from collections.abc import Iterable
from functools import partial
from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn

from railedge.edge.predictions.life_memory import AGE_ROWS, VALUES
from railedge.edge.rig import PassLayout
from railedge.firmware_bridge.blocks import Array
from railedge.train.fitting.examples import View
from railedge.train.fitting.loop import TrainingTask, predict
from railedge.train.networks.life import LifeScaling, Reader
from railedge.train.settings import LifeSettings, Reading

_BATCHES_PER_LIFE, _BATCHES = 50, (300, 2000)
_SHARE_SCATTER = 0.15
_LEAST_SPREAD = 0.2  # of a logarithm, so that a value which barely moves is not magnified
_CHANGE_GAIN, _AGE_GAIN = 5.0, 3.0
_INPUT_DROPOUT, _LEVEL_NOISE = 0.1, 0.5


def fit_scaling(views: list[View], settings: LifeSettings) -> LifeScaling:
    inputs = np.concatenate([view.inputs for view in views if not view.is_joined and not view.is_stretched])
    scaling = LifeScaling(settings, inputs.shape[1])
    if settings.input == "waveform":
        scaling.gains[:, 0] = torch.tensor(1 / np.median([each.std(axis=1) for each in inputs], axis=0))
        return scaling
    # Changes and levels, by channel and value.
    values = inputs[:, :-AGE_ROWS].reshape(len(inputs), 2, -1, VALUES, inputs.shape[2])
    centres = values.mean(axis=(0, 4)) * np.array([0, 1])[:, None, None]
    spreads = np.sqrt(np.square(values - centres[..., None]).mean(axis=(0, 4))).clip(_LEAST_SPREAD)
    gains = 1 / spreads
    gains[0] *= _CHANGE_GAIN
    scaling.centres[:-AGE_ROWS, 0] = torch.tensor(centres.ravel())
    scaling.gains[:, 0] = torch.tensor(np.append(gains, [_AGE_GAIN] * AGE_ROWS))
    return scaling


def life_tasks(
    views: list[View], scaling: LifeScaling, settings: LifeSettings, layout: PassLayout, typical_s: float
) -> list[TrainingTask]:
    """One for each reading."""

    def by_example(values: Iterable[float]) -> Array:
        return np.repeat(list(values), [len(view.inputs) for view in views])

    inputs = predict(scaling, np.concatenate([view.inputs for view in views]))
    shares = np.concatenate([view.life.shares for view in views], dtype=np.float32)
    arrays = inputs, shares, by_example(view.life.is_whole for view in views)
    # Each life counts once, however long it is. A censored one counts by how much of a life it shows.
    shown = [1 if view.life.is_whole else min(1, view.life.span_s / typical_s) for view in views]
    weights = by_example(share / len(view.inputs) for share, view in zip(shown, views, strict=True))
    # Only the network that reads changes sees stretched lives, so it learns to rely less on the age.
    as_lived = by_example(_weight_as_lived(view) for view in views)
    lives = {view.number: view.life for view in reversed(views)}.values()
    is_history = settings.input == "history"
    tasks = []
    for reading in settings.readings:
        own_weights = weights if reading == "changes" else weights * as_lived
        task = TrainingTask(
            build=partial(Reader, settings, reading, *inputs.shape[1:]),
            loss=partial(_loss_on_histories, settings, reading, _row_orders(layout)) if is_history else _loss,
            arrays=arrays,
            recipe=settings,
            passes=sum(len(life.visits) for life in lives),
            default_batches=int(np.clip(_BATCHES_PER_LIFE * sum(life.is_whole for life in lives), *_BATCHES)),
            name=f"{reading} " if is_history else "",
            weights=own_weights if is_history else None,
        )
        tasks.append(task)
    return tasks


def _weight_as_lived(view: View) -> float:
    if view.is_stretched:
        return 0
    return 0.25 if view.is_joined else 1


def censored_loss(outputs: Tensor, shares: Tensor, is_exact: Tensor) -> Tensor:
    """The squared error, and Tobin's likelihood, on the same scale, where the share is only a lower bound."""
    errors = outputs - shares
    bounded = -2 * _SHARE_SCATTER**2 * torch.special.log_ndtr(errors / _SHARE_SCATTER)
    return torch.where(is_exact, errors.square(), bounded)


def _loss(network: nn.Module, inputs: Tensor, shares: Tensor, is_exact: Tensor) -> Tensor:
    return censored_loss(network(inputs)[:, 0], shares, is_exact).mean()


def _loss_on_histories(
    settings: LifeSettings, reading: Reading, row_orders: Array, network: nn.Module, inputs: Tensor, *labels: Tensor
) -> Tensor:
    if settings.augment:
        if reading == "changes":
            orders = torch.from_numpy(row_orders)[torch.randint(len(row_orders), (len(inputs),))].to(inputs.device)
            inputs = inputs.gather(1, orders[..., None].expand_as(inputs))
        elif reading == "both":  # with the changes, the levels would tell the few training lives apart
            levels = inputs[:, (inputs.shape[1] - AGE_ROWS) // 2 : -AGE_ROWS]
            levels += _LEVEL_NOISE * torch.randn_like(levels[..., :1])
        inputs[:, :-AGE_ROWS] = nn.functional.dropout(inputs[:, :-AGE_ROWS], _INPUT_DROPOUT)
    inputs[::2, -AGE_ROWS:] = 0  # one network serves with an age and without
    return _loss(network, inputs, *labels)


def _row_orders(layout: PassLayout) -> Array:
    """The input's rows as they are, and with each two sensors of one kind swapped."""
    kinds = list(zip(layout.axes, layout.mounts or layout.axes, strict=True))
    rows = np.arange(2 * len(kinds) * VALUES).reshape(2, len(kinds), -1)
    orders = [rows]
    for one, other in combinations(range(len(kinds)), 2):
        if kinds[one] == kinds[other]:
            orders.append(rows.copy())
            orders[-1][:, [one, other]] = rows[:, [other, one]]
    return np.array([np.append(order, rows.size + np.arange(AGE_ROWS)) for order in orders])
