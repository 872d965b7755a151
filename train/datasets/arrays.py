"""An NPZ or MAT file of pass × channel × sample, as the papers' data is, read as the lives of a fixed site."""

import re
import zipfile
import zlib
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io

from railedge.edge.config import DAY_S, CarSettings
from railedge.edge.rig import PassLayout, Rig
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.times import parse_time
from railedge.firmware_bridge.recordings.arrays import load_matlab
from railedge.train.datasets.life import Dataset, Life, Visit

SUFFIXES = (".npz", ".mat")
_NAMES = ("passes", "dates", "interval_days", "interval_s", "rate_hz", "direction", "condition", "damage", "axes")
_FLAGS = ("censored", "simulated")
_DIRECTIONS = {"forward": 1, "up": 1, "1": 1, "reverse": -1, "down": -1, "-1": -1}
_AXES = ("vertical", "lateral", "longitudinal")
_UNREADABLE = (
    ValueError,
    TypeError,
    IndexError,
    EOFError,
    BrokenExecutor,
    OSError,
    zipfile.BadZipFile,
    zlib.error,
    io.matlab.MatReadError,
)
_MOST_CHANNELS, _FEWEST_SAMPLES = 32, 128
_LATEST_DAY_NUMBER = 1e6  # beyond MATLAB's day numbers, and short of Unix time and of 20260314


def read_arrays(path: Path, interval_days: float | None = None) -> Dataset:
    """Each pair of condition and damage is a life, from its first pass to its last."""
    file = _File(path, _variables(path))
    passes = file.passes()
    count, channels, points = passes.shape
    axes = [axis.lower() for axis in file.labels("axes", channels, "vertical")]
    if not set(axes) <= set(_AXES) or "vertical" not in axes:
        raise file.error(f"axes holds {', '.join(axes)}. Use {', '.join(_AXES)}, with at least one vertical")
    rate_hz = file.positive("rate_hz") or 0
    mounts = ("axle_box",) * channels
    layout = PassLayout(rate_hz=rate_hz, points=points, spacing_mm=None, axes=tuple(axes), mounts=mounts)
    dates_s = file.dates_s(count)
    directions = file.directions(count)
    interval_s = None if dates_s else file.interval_s(interval_days)
    kinds = list(zip(file.labels("condition", count, ""), file.labels("damage", count, ""), strict=True))
    lives = []
    for kind in dict.fromkeys(kinds):
        rows = [row for row in range(count) if kinds[row] == kind]
        if interval_s:
            times_s = (file.steps([directions[row] for row in rows]) * interval_s).tolist()
        else:
            times_s = [dates_s[row] for row in rows]
        visits = [
            Visit.at_fixed_site(float(time_s), passes[row].T, layout, directions[row])
            for time_s, row in sorted(zip(times_s, rows, strict=True))
        ]
        end_s = None if file.flag("censored") else visits[-1].time_s
        name = ", ".join(filter(None, (path.stem, *kind)))
        lives.append(Life(name, visits, visits[0].time_s, end_s, condition=kind[0], damage=kind[1]))
    if max(len(life.visits) for life in lives) < 2 <= len(lives):
        raise file.error("each pass has a condition or damage of its own. These name a kind of life, such as spalling")
    step_s = interval_s or _usual_gap_s(lives)
    logger.info(
        f"Read {count} passes of {channels} channels and {points} samples, over "
        f"{max(life.span_s for life in lives) / DAY_S:.4g} days in steps of {step_s / DAY_S:.4g}."
    )
    rig = Rig(car=CarSettings().name, layout=layout)
    return Dataset(lives, rig, "simulated" if file.flag("simulated") else "rail", step_s)


def _variables(path: Path) -> dict[str, Array]:
    try:
        if path.suffix.lower() == ".mat":
            stored = load_matlab(path)
        else:
            with np.load(path) as archive:
                stored = dict(archive)
    except NotImplementedError:
        raise RailedgeError(f"{path} is in MATLAB's HDF5 format. Save it again with the option -v7.") from None
    except _UNREADABLE as error:
        raise RailedgeError(
            f"{path} cannot be read: {str(error).partition('. ')[0].rstrip('.')}. "
            "Save plain arrays of numbers and text with numpy.savez, or with MATLAB's save."
        ) from None
    return {name.lower(): np.asarray(value) for name, value in stored.items()}


def _usual_gap_s(lives: list[Life]) -> float:
    """The usual time between passes. If it is about a day or more, it is rounded to whole days."""
    gaps_s = np.concatenate([np.diff(life.ages_s) for life in lives])
    same_visit_s = 3600 if gaps_s.max(initial=0) > DAY_S / 2 else 0  # a run out and back is one visit
    gaps_s = gaps_s[gaps_s > same_visit_s]
    usual_s = float(np.median(gaps_s)) if len(gaps_s) else DAY_S
    return round(usual_s / DAY_S) * DAY_S if usual_s > 0.8 * DAY_S else float(f"{usual_s:.3g}")


@dataclass(frozen=True)
class _File:
    path: Path
    variables: dict[str, Array]

    def error(self, cause: str) -> RailedgeError:
        return RailedgeError(f"{self.path}: {cause}.")

    def passes(self) -> Array:
        unknown = [name for name in self.variables if name not in _NAMES + _FLAGS]
        found = [name for name in unknown if self.variables[name].ndim == 3]
        name = "passes" if "passes" in self.variables or len(found) != 1 else found[0]
        if name not in self.variables:
            raise self.error(f"it holds {', '.join(self.variables) or 'nothing'}. Name the accelerations `passes`")
        if unused := [other for other in unknown if other != name]:
            known = ", ".join(_NAMES + _FLAGS)
            logger.warning(f"{self.path}: not using {', '.join(unused)}. The names that are read: {known}.")
        passes = self.variables[name]
        passes = passes[:, None] if passes.ndim == 2 else passes
        if passes.ndim != 3 or passes.dtype.kind not in "fiu" or not passes.size:
            raise self.error(f"{name} must be real numbers, as pass × channel × sample")
        if passes.shape[1] > _MOST_CHANNELS or passes.shape[2] < max(_FEWEST_SAMPLES, len(passes) / 2):
            raise self.error(
                f"{name} is {' × '.join(map(str, passes.shape))}. Order it as pass × channel × sample, with at most "
                f"{_MOST_CHANNELS} channels and at least {_FEWEST_SAMPLES} samples, and not over twice as many passes "
                "as samples"
            )
        is_valid = (np.abs(passes) < np.float64(1e15)).all(axis=2) & (passes.max(axis=2) > passes.min(axis=2))
        if not is_valid.all():
            number, channel = np.argwhere(~is_valid)[0] + 1
            raise self.error(f"channel {channel} of pass {number} has a gap or never varies. Leave that pass out")
        return passes

    def values(self, name: str, count: int) -> list[Any]:
        """`count` values. The variable may hold that many, or one for all. MATLAB's cells are unwrapped."""
        values = [np.ravel(value) for value in self.variables[name].ravel()]
        if len(values) not in (1, count) or any(len(value) != 1 for value in values):
            for_each = f", or one for each of {count}" if count > 1 else ""
            raise self.error(f"{name} needs one value{for_each}")
        if values[0].dtype.names:
            raise self.error(f"{name} is a MATLAB object. Save it as numbers, or as text with cellstr")
        return [value[0] for value in values] * (count // len(values))

    def labels(self, name: str, count: int, default: str) -> list[str]:
        values = self.values(name, count) if name in self.variables else [np.str_(default)] * count
        return [f"{value:g}" if value.dtype.kind == "f" else str(value.astype(str)).strip() for value in values]

    def positive(self, name: str) -> float | None:
        if name not in self.variables:
            return None
        (value,) = self.values(name, 1)
        if value.dtype.kind not in "fiu" or not 0 < value < np.inf:
            raise self.error(f"{name} must be a positive number, not {value}")
        return float(value)

    def flag(self, name: str) -> bool:
        (text,) = self.labels(name, 1, "0")
        if text.lower() not in ("0", "1", "false", "true"):
            raise self.error(f"{name} must be true or false, not {text!r}")
        return text.lower() in ("1", "true")

    def directions(self, count: int) -> list[int]:
        words = [word.lower() for word in self.labels("direction", count, "")]
        if "direction" in self.variables and (unknown := set(words) - set(_DIRECTIONS)):
            raise self.error(f"direction holds {min(unknown)!r}. Use forward and reverse, or 1 and -1")
        return [_DIRECTIONS.get(word, 0) for word in words]

    def steps(self, directions: list[int]) -> Array:
        """Passes are in time order, unless all of one direction come first. Each block then spans the life."""
        turns = np.flatnonzero(np.diff(directions)) + 1
        if len(turns) != 1 or len(directions) == 2:
            return np.arange(len(directions))
        if 2 * turns[0] != len(directions):
            raise self.error("the directions come in two blocks of unequal length. Add `dates`")
        return np.arange(len(directions)) % (len(directions) // 2)

    def interval_s(self, given_days: float | None) -> float:
        if interval_s := self.positive("interval_s"):
            return interval_s
        if days := self.positive("interval_days") or given_days:
            return days * DAY_S
        raise self.error("it does not say when its passes were made. Add `dates`, or give --interval-days")

    def dates_s(self, count: int) -> list[float]:
        if "dates" not in self.variables:
            return []
        dates = self.values("dates", count)
        if self.variables["dates"].size != count:
            raise self.error(f"dates needs one value for each of {count} passes")
        if dates[0].dtype.kind in "fiu":
            if not all(abs(day) < _LATEST_DAY_NUMBER for day in dates):
                raise self.error("numbers in dates must count days, as MATLAB's datenum does. Or write ISO 8601 text")
            if all(re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])", f"{day:.10g}") for day in dates):
                raise self.error("dates seems to hold years and months. Write ISO 8601 text, such as 2026-03-01")
            return [float(day) * DAY_S for day in dates]
        try:
            return [parse_time(text) for text in self.labels("dates", count, "")]
        except RailedgeError as error:
            raise RailedgeError(f"{self.path}: in dates, {error}") from None
