"""Fitting the CHI on whole lives. The fit is then frozen, so no pass is judged by its own future."""

from pathlib import Path

import numpy as np

from railedge.edge.measurements.chi_fit import ANY_SIDE, ChiFit, fit_chi, usual_speed_range, without_wheel
from railedge.edge.predictions.manifest import Domain
from railedge.edge.stored import VersionedRecord, read_record, write_record
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.train.datasets.life import Dataset, Identity, unseen_lives
from railedge.train.fitting.screening import Scores, screen

CHI_FILE = "chi.json"
_HEALTHY_PASSES = 5
_YOUNG_STEPS, _YOUNG_SHARE = 5, 0.1
_FEWEST_PASSES = 10


class ChiCheckpoint(VersionedRecord):
    version: int = 2
    domain: Domain
    fit: ChiFit
    scores: dict[str, Scores]
    lives: tuple[Identity, ...]

    def select(self, dataset: Dataset) -> Dataset:
        """The passes that this fit, and the networks beside it, can serve."""
        is_same_signal = dataset.domain == self.domain and dataset.shortest_mm == self.fit.shortest_mm
        if not is_same_signal or not self.fit.serves(dataset.rig, ANY_SIDE):
            raise RailedgeError(
                f"the data ({dataset.kind}) is not what this folder's models were made on "
                f"({self.domain}, {self.fit.signal}, {self.fit.rig.layout}). Use another folder."
            )
        return dataset.within(self.fit.speed_range_mps)


def make_chi(dataset: Dataset) -> ChiCheckpoint:
    speeds = usual_speed_range([visit.speed_mps for life in dataset.lives for visit in life.visits])
    speeds = None if dataset.shortest_mm else speeds
    lives = [life for life in dataset.within(speeds).lives if life.start_s is not None]
    lives = [life for life in lives if len(life.visits) >= _FEWEST_PASSES]
    if not lives:
        raise RailedgeError(
            f"the CHI needs a life with a known start and {_FEWEST_PASSES} passes at one speed, and there is none. "
            "Record each start with `railedge mark ground` or `renewed`."
        )
    # Where some lives reached their end, those that merely stayed healthy would only blur the scores.
    worn = [life for life in lives if life.end_s is not None] or lives
    scores, directions = screen([life.features for life in worn])
    young = (life.ages_s <= max(_YOUNG_STEPS * dataset.step_s, _YOUNG_SHARE * life.span_s) for life in lives)
    healthy = np.concatenate([life.features[rows][:_HEALTHY_PASSES] for life, rows in zip(lives, young, strict=True)])
    if not len(healthy):
        raise RailedgeError(
            f"the CHI measures from healthy rail, and no life has a pass within {_YOUNG_STEPS} steps of its start. "
            "Log some runs over rail that has just been ground or renewed, and mark it."
        )
    whole_lives = np.concatenate([life.features for life in worn])
    fit = fit_chi({ANY_SIDE: healthy}, directions, dataset.rig, speeds, dataset.shortest_mm, whole_lives)
    if not dataset.shortest_mm:
        fit = without_wheel(fit, [visit.wheel_gain for life in lives for visit in life.visits])
    return ChiCheckpoint(domain=dataset.domain, fit=fit, scores=scores, lives=tuple(life.identity for life in lives))


def save_chi(checkpoint: ChiCheckpoint, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_record(folder / CHI_FILE, checkpoint)


def load_chi(folder: Path) -> ChiCheckpoint:
    if not (folder / CHI_FILE).is_file():
        raise RailedgeError(f"{folder} has no {CHI_FILE}. Give the folder that `railedge train` wrote.")
    return read_record(folder / CHI_FILE, ChiCheckpoint, "Run `railedge train chi` again.")


def chi_for(dataset: Dataset, folder: Path) -> ChiCheckpoint:
    """The folder's fit, or else a new one, which is not yet saved."""
    if not (folder / CHI_FILE).exists():
        logger.info(f"{folder} has no CHI fit yet, so one is made from the same lives.")
        return make_chi(dataset)
    checkpoint = load_chi(folder)
    shared = len(dataset.lives) - len(unseen_lives(dataset.lives, checkpoint.lives))
    logger.info(
        f"Keeping {folder / CHI_FILE}, fitted on {shared} of these {len(dataset.lives)} lives. `train chi` renews it."
    )
    return checkpoint
