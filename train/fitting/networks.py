"""Training the life network and the trend network on whole lives."""

from pathlib import Path

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.errors import RailedgeError
from railedge.train.datasets.life import Dataset
from railedge.train.fitting.checkpoints import Checkpoint, LifeNotes, TrendNotes
from railedge.train.fitting.chi import ensure_chi
from railedge.train.fitting.loop import fit_network
from railedge.train.networks.life import LifeSettings
from railedge.train.networks.trend import TrendSettings

_FEWEST_EXAMPLES = 20
_REFERENCE_EXAMPLES = 8


def train_life(dataset: Dataset, folder: Path, epochs: int, seed: int) -> None:
    chi = ensure_chi(dataset, folder)
    lives, examples = [], []
    for life in chi.select(dataset).lives:
        if labelled := life.labelled():
            lives.append(life)
            examples += labelled
    if len(examples) < _FEWEST_EXAMPLES:
        raise RailedgeError(
            f"the life network needs {_FEWEST_EXAMPLES} waveforms from lives with a known start and end, and "
            f"there are {len(examples)}. A life starts at `railedge mark ground` or `renewed`, and ends at a limit "
            "or at `mark failed`. Keep the log's .waveforms file beside it."
        )
    inputs = np.array([visit.waveform for visit, _ in examples])
    settings = LifeSettings(
        channels=inputs.shape[1],
        points=inputs.shape[2],
        scales_ms2=tuple(np.median([waveform.std(axis=1) for waveform in inputs], axis=0).tolist()),
    )
    notes = LifeNotes(
        lives=tuple(life.key for life in lives),
        serves=LifeNotes.needs(chi),
        settings=settings,
        durations_s=tuple(life.duration_s or 0.0 for life in lives),
    )
    targets = np.array([[life_left] for _, life_left in examples])
    network = fit_network(notes.build, inputs, targets, epochs=epochs, batch=16, learning_rate=1e-3, seed=seed)
    Checkpoint(notes, network, _spread_of(inputs)).save(folder)


def train_trend(dataset: Dataset, folder: Path, epochs: int, seed: int) -> None:
    chi = ensure_chi(dataset, folder)
    lives, shape = chi.select(dataset).lives, TrendSettings(level_scale=1, change_scale=1)
    pairs = [life.chi_windows(chi.fit, dataset.step_s, shape.window, shape.horizon) for life in lives]
    if not pairs or np.isfinite(np.concatenate([f for _, f in pairs])).sum(axis=0).min() < _FEWEST_EXAMPLES:
        raise RailedgeError(
            f"the trend network needs {_FEWEST_EXAMPLES} examples for each of the next {shape.horizon} steps of "
            f"{dataset.step_s:g} s. Log more passes, or set track.step_days to the time between runs and "
            "`railedge recompute`."
        )
    windows, futures = (np.concatenate(parts) for parts in zip(*pairs, strict=True))
    useful = np.isfinite(futures).any(axis=1)
    windows, futures = windows[useful], futures[useful]
    settings = TrendSettings(
        level_scale=max(float(windows.std()), 0.1), change_scale=max(float(np.nanstd(futures - windows[:, -1:])), 0.01)
    )
    keys = tuple(life.key for life in lives)
    notes = TrendNotes(lives=keys, serves=TrendNotes.needs(chi), settings=settings, step_s=dataset.step_s)
    network = fit_network(notes.build, windows, futures, epochs=epochs, batch=64, learning_rate=2e-3, seed=seed)
    Checkpoint(notes, network, _spread_of(windows)).save(folder)


def _spread_of(inputs: Array) -> Array:
    return np.asarray(inputs[np.linspace(0, len(inputs) - 1, _REFERENCE_EXAMPLES).astype(int)])
