"""Any mix of logs, captures, array files and bearing folders as one data set."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from railedge.edge.log.database import is_database
from railedge.edge.passes.sensor_check import SensorCheck
from railedge.edge.rig import ANY_CAR, PassLayout, Rig
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG
from railedge.firmware_bridge.recordings import phm2012
from railedge.firmware_bridge.settings import Channel
from railedge.train.datasets.arrays import SUFFIXES, read_arrays
from railedge.train.datasets.captures import is_capture, read_captures
from railedge.train.datasets.life import Dataset, Life, Visit
from railedge.train.datasets.logs import read_lives

_STEP_TOLERANCE = 0.11  # months differ by this much

# Both of the rig's accelerometers measure across the rolling contact, as a vertical one does on rail.
# So both take a channel's default axis, and both are fused.
_LAYOUT = PassLayout(
    rate_hz=phm2012.RATE_HZ,
    points=phm2012.WINDOW_SAMPLES,
    spacing_mm=None,
    axes=("vertical", "vertical"),
    mounts=("axle_box", "axle_box"),
)
_CHECK = SensorCheck([Channel(column=name) for name in phm2012.CHANNELS], phm2012.RATE_HZ)
_NAME = re.compile(r"Bearing(\d+)_\d+", re.IGNORECASE)


def load_dataset(
    paths: Sequence[Path], interval_days: float | None = None, config: Path = DEFAULT_CONFIG, *, waveforms: bool = False
) -> Dataset:
    """A log's waveforms are large, and are read only on request."""
    captures = [path for path in paths if is_capture(path)]
    sources = [*dict.fromkeys(each for path in paths if path not in captures for each in _sources(path)), *captures[:1]]
    parts = []
    for source in sources:
        logger.info(f"Reading {source}")
        if source in captures:
            parts.append(read_captures(captures, config, with_waveforms=waveforms))
        elif source.is_dir():
            parts.append(read_bearing(source))
        elif source.suffix.lower() in SUFFIXES:
            parts.append(read_arrays(source, interval_days))
        else:
            parts.append(read_lives(source, with_waveforms=waveforms))
        if parts[-1].kind != parts[0].kind:
            raise RailedgeError(
                f"{source} ({parts[-1].kind}) does not go with {sources[0]} ({parts[0].kind}). Train on them apart."
            )
        if abs(parts[-1].step_s / parts[0].step_s - 1) > _STEP_TOLERANCE:
            raise RailedgeError(
                f"{source} has steps of {parts[-1].step_s:g} s, and {sources[0]} of {parts[0].step_s:g} s. Train on "
                "them apart, or for logs give each the same track.step_days and `railedge recompute`."
            )
    lives = _each_once([(source, life) for source, part in zip(sources, parts, strict=True) for life in part.lives])
    uses = Counter(life.name for _, life in lives)
    return parts[0].of(
        [replace(life, name=f"{source}: {life.name}") if uses[life.name] > 1 else life for source, life in lives]
    )


def _sources(path: Path) -> list[Path]:
    if not path.exists():
        raise RailedgeError(f"{path} does not exist.")
    if path.is_dir():
        folders = [path, *sorted(child for child in path.iterdir() if child.is_dir())]
        if bearings := [folder for folder in folders if phm2012.snapshots(folder)]:
            return bearings
        raise RailedgeError(
            f"{path} holds no acc_N.csv files. Give logs, captures, array files or PHM 2012 bearing folders."
        )
    if path.suffix.lower() not in SUFFIXES and not is_database(path):
        raise RailedgeError(
            f"{path} is not a log, nor an .npz or .mat file. Unpack an archive, or `railedge analyze` a recording."
        )
    return [path]


def _each_once(lives: list[tuple[Path, Life]]) -> list[tuple[Path, Life]]:
    """A life that was given twice, or that two cars measured, must not fall on both sides of a split."""
    kept: dict[int, tuple[Path, Life]] = {}
    by_clue: dict[int | str, set[int]] = defaultdict(set)
    for number, (source, life) in enumerate(lives):
        identity = life.identity
        for other in sorted({other for clue in identity.clues for other in by_clue[clue]} & kept.keys()):
            if identity.is_of(kept[other][1].identity):
                life = _joined(kept.pop(other)[1], life)
        kept[number] = source, life
        for clue in life.identity.clues:
            by_clue[clue].add(number)
    return list(kept.values())


def _joined(one: Life, other: Life) -> Life:
    if one.place is None:
        return max(one, other, key=lambda life: len(life.visits))
    visits = sorted({v.key: v for v in one.visits + other.visits}.values(), key=lambda v: v.time_s)
    starts_s = {life.start_s for life in (one, other) if life.start_s is not None}
    start_s = max(starts_s, default=None)
    if len(starts_s) > 1 or (start_s is not None and visits[0].time_s < start_s):
        raise RailedgeError(
            f"two logs disagree on when {one.place} was ground or renewed. Enter the same marks in each with "
            "`railedge mark`."
        )
    ended = min((life for life in (one, other) if life.end_s is not None), key=lambda x: x.end_s or 0, default=one)
    return replace(ended, visits=visits, start_s=start_s)


def read_bearing(folder: Path) -> Dataset:
    """The folder's last file is taken for the end of life. A file with a sensor fault is left out."""
    snapshots = phm2012.snapshots(folder)
    name = folder.resolve().name
    windows = ((snapshot.age_s, snapshot.read()) for snapshot in snapshots)
    visits = [Visit.at_fixed_site(age_s, accel, _LAYOUT) for age_s, accel in windows if not any(_CHECK.faults(accel.T))]
    if not visits:
        raise RailedgeError(f"every file in {folder} has a clipped, stuck or dead channel. Leave this bearing out.")
    condition = match[1] if (match := _NAME.fullmatch(name)) else ""
    life = Life(name, visits, start_s=0.0, end_s=snapshots[-1].age_s, condition=condition)
    return Dataset([life], Rig(car=ANY_CAR, layout=_LAYOUT), "bearings", phm2012.interval_s(snapshots))
