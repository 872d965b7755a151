"""Training into a folder of checkpoints, and the settings that `tune` leaves there."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from railedge.edge.stored import replace_file
from railedge.firmware_bridge.common.messages import logger
from railedge.firmware_bridge.settings_file import read_settings
from railedge.train.datasets.life import Dataset
from railedge.train.fitting.checkpoints import Checkpoint
from railedge.train.fitting.chi import chi_for, save_chi
from railedge.train.fitting.life import fit_life
from railedge.train.fitting.loop import ResumeState
from railedge.train.fitting.trend import fit_trend
from railedge.train.settings import COMMANDS, LifeSettings, Settings, TrendSettings, changed, parse_assignments, preset


def train_into(folder: Path, dataset: Dataset, settings: LifeSettings | TrendSettings, seed: int) -> None:
    chi = chi_for(dataset, folder)
    resume = ResumeState(folder / f".{COMMANDS[type(settings)]}-unfinished")
    checkpoint: Checkpoint[Any]
    if isinstance(settings, LifeSettings):
        checkpoint = fit_life(dataset, chi, settings, seed, resume)
    else:
        checkpoint = fit_trend(dataset, chi, settings, seed, resume)
    save_chi(chi, folder)
    checkpoint.save(folder)
    resume.discard()


def choose_settings(
    kind: type[Settings], folder: Path | None, name: str | None, epochs: int | None, assignments: Sequence[str]
) -> Settings:
    """A named preset, or else the folder's tuned settings, or else the default. Then the user's changes."""
    if name is None and folder and _tuned_path(folder, kind).exists():
        logger.info(f"Using the settings in {_tuned_path(folder, kind)}.")
        settings = read_settings(_tuned_path(folder, kind), kind)
    else:
        settings = preset(kind, name or "default")
    return changed(settings, **({"epochs": epochs} if epochs else {}) | parse_assignments(assignments))


def save_tuned(folder: Path, settings: Settings) -> Path:
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.model_dump(exclude_none=True).items())
    replace_file(_tuned_path(folder, type(settings)), "".join(lines).encode())
    return _tuned_path(folder, type(settings))


def _tuned_path(folder: Path, kind: type[Settings]) -> Path:
    return folder / f"{COMMANDS[kind]}.toml"
