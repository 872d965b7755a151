"""The life paper's Tables 3 to 6 and 8. Its rail data is not public, so simulated sites are used."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.tables import table
from railedge.train.datasets.life import Dataset, Life
from railedge.train.datasets.load import load_dataset
from railedge.train.evaluation.protocols import SAME_LIFE_LEAK
from railedge.train.evaluation.scores import life_traces, pooled
from railedge.train.fitting.checkpoints import Checkpoint, LifeNotes
from railedge.train.fitting.chi import make_chi
from railedge.train.fitting.life import fit_life
from railedge.train.settings import LifeSettings, changed, preset
from railedge.train.simulation import DamageKind
from railedge.train.simulation.site import simulate_site

# Its wave abrasion, fish scale and stripping, with the samples in a pass of each.
_DAMAGES: dict[DamageKind, int] = {"corrugation": 5000, "head_checks": 3000, "spalling": 2500}
_CHANNELS: list[dict[str, object]] = [{"axis": axis} for axis in ("lateral", "longitudinal", "vertical")]
_LADDER = {"cnn-bilstm": "CNNBiLSTM", "cnn-bilstm-sa": "CNNBiLSTM-SA", "paper": "CNNBiLSTM-RSA"}
# MAE and RMSE in ten-thousandths: by condition, then up the ladder, then by damage.
_CLAIMS = {
    1: [(873, 1133, 947, 1230, 919, 1176), (566, 797, 719, 1030, 714, 967), (456, 647, 546, 773, 507, 711)],
    2: [(919, 1185, 967, 1234, 939, 1247), (721, 907, 851, 1254, 752, 1025), (498, 703, 615, 849, 574, 744)],
    3: [(900, 1173, 958, 1205, 930, 1172), (708, 915, 832, 1179, 739, 947), (497, 665, 589, 790, 562, 758)],
    4: [(897, 1140, 957, 1218, 929, 1172), (689, 960, 739, 947, 723, 1043), (472, 647, 571, 765, 535, 698)],
}
_BEARINGS = ("Bearing1_5", "Bearing2_5")
_TABLE_8 = {
    "cnn": ("CNN", 0.126, 0.139),
    "lstm": ("LSTM", 0.114, 0.121),
    "cnn-lstm": ("CNN-LSTM", 0.911, 0.925),
    "paper": ("CNNBiLSTM-RSA", 0.078, 0.069),
}
_SHORT_POOLING = (4, 4, 4)
_SHORT_EPOCHS = 100
_SHORT_BEARING_EPOCHS = 20


def reproduce_life(
    bearings: Path | None, conditions: list[int], full: bool, epochs: int | None, seed: int
) -> Iterator[str]:
    splits = _bearing_splits(load_dataset([bearings])) if bearings else []
    if not full:
        yield "Shortened: three convolutions that each pool by 4, where the paper has one that pools by 2."
    yield f"Tables 3 to 6 are on SIMULATED sites, after {epochs or _SHORT_EPOCHS} epochs. LEAK. {SAME_LIFE_LEAK}"
    yield "So the last column scores the same network on another site. Each cell is MAE / RMSE."
    errors = []
    for condition in conditions:
        rows = []
        for number, (damage, points) in enumerate(_DAMAGES.items()):
            logger.info(f"Condition {condition}, {damage}")
            site_seed = 100 * seed + 10 * number
            site = simulate_site(_CHANNELS, points, condition, damage, "s_curve", site_seed, both_ways=True)
            other = simulate_site(_CHANNELS, points, condition, damage, "s_curve", site_seed + 1, both_ways=True)
            names = _LADDER | {"default": "railedge's default, with no age"}
            for rung, (name, label) in enumerate(names.items()):
                settings = _settings(name, full, epochs or (None if name == "default" else _SHORT_EPOCHS))
                checkpoint = fit_life(site.in_direction(1), make_chi(site), settings, seed)
                part = "rul_without_age" if name == "default" else "rul"
                scores = [_scores(checkpoint, each.in_direction(-1).lives, part) for each in (site, other)]
                claim = np.array(_CLAIMS[condition][rung][2 * number :][:2]) / 1e4 if name in _LADDER else None
                rows.append([f"{damage}: {label}", *map(_pair, (claim, *(each.get("network") for each in scores)))])
                errors.append([scores[0]["network"][1], np.nan if claim is None else claim[1]])
            rows.append([f"{damage}: a constant 0.5", None, _pair(scores[0]["constant"]), _pair(scores[0]["constant"])])
        yield table(f"Table {condition + 2}: condition {condition}", ["", "claimed", "measured", "another site"], rows)
    measured, claimed = np.array(errors).reshape(-1, len(_LADDER) + 1, 2)[:, : len(_LADDER)].transpose(2, 0, 1)
    yield (
        f"\nBy RMSE, of {len(measured)} cases: RSA reaches its claim in {(measured <= claimed)[:, -1].sum()}, and the "
        f"claimed order of the three networks holds in {(np.diff(measured) < 0).all(axis=1).sum()}."
    )
    yield from _table_8(splits, full, epochs, seed) if splits else ["\nTable 8 needs the folder of PHM 2012 bearings."]


def _table_8(splits: list[tuple[Dataset, Life]], full: bool, epochs: int | None, seed: int) -> Iterator[str]:
    rows = []
    papers_epochs = epochs or (100 if full else _SHORT_BEARING_EPOCHS)
    for name, (label, *claims) in (_TABLE_8 | {"default": ("railedge's default", None, None)}).items():
        logger.info(f"Bearings: {label}")
        settings = _settings(name, full, epochs if name == "default" else papers_epochs)
        scores = [
            _scores(fit_life(training, make_chi(training), settings, seed), [test], "rul") for training, test in splits
        ]
        rows.append([label, claims[0], _rmse(scores[0], "network"), claims[1], _rmse(scores[1], "network")])
    rows += [[name, None, _rmse(scores[0], name), None, _rmse(scores[1], name)] for name in ("constant", "age_alone")]
    title = f"Table 8: RMSE on real bearings, each from the others of its condition, after {papers_epochs} epochs"
    yield table(title, ["", "1_5 claimed", "1_5 measured", "2_5 claimed", "2_5 measured"], rows)
    _, *figures = rows[len(_TABLE_8) - 1]
    claimed, measured = np.array(figures, float).reshape(2, 2).T
    yield f"\nThe paper's network reaches its claim on {(measured <= claimed).sum()} of the 2 bearings."
    yield "Its figures for CNN-LSTM are worse than a constant's, and are probably misprints."


def _bearing_splits(dataset: Dataset) -> list[tuple[Dataset, Life]]:
    splits = []
    for name in _BEARINGS:
        test = next((life for life in dataset.lives if life.name == name), None)
        others = [life for life in dataset.lives if test and life is not test and life.condition == test.condition]
        if test is None or not others:
            raise RailedgeError(f"Table 8 needs {name} and the other bearings of its condition, in one folder.")
        splits.append((dataset.of(others), test))
    return splits


def _settings(name: str, full: bool, epochs: int | None) -> LifeSettings:
    settings = changed(preset(LifeSettings, name), epochs=epochs)
    return settings if full or name == "default" else changed(settings, pooling=_SHORT_POOLING)


def _scores(checkpoint: Checkpoint[LifeNotes], lives: list[Life], wanted: str) -> dict[str, Array]:
    """MAE and RMSE by predictor. No pass is refused here, since the paper refuses none."""
    traces = [trace for part, trace in life_traces(checkpoint, lives, guarded=False) if part == wanted]
    return {by: np.array([each["mae"], each["rmse"]]) for by, each in pooled(traces).items()}


def _pair(errors: Array | None) -> str | None:
    return None if errors is None else "{:.3f} / {:.3f}".format(*errors)


def _rmse(scores: dict[str, Array], by: str) -> float:
    return float(scores[by][1])
