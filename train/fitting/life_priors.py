"""What the training lives say with no network: the share left at each age, and which passes are familiar."""

import numpy as np
from scipy.spatial.distance import cdist

from railedge.edge.predictions.life_model import Curve, Familiar
from railedge.firmware_bridge.blocks import Array
from railedge.train.datasets.life import Life

_AGES = 200
_SPANNING_SIGNATURES, _MOST_SIGNATURES = 64, 20_000
_LEAST_REACH = 0.9  # as the RMS over a signature's logarithms: 8 dB
_REACH_MARGIN = 1.5


def share_by_age(lives: list[Life], blur: float = 0.0) -> Curve:
    """The mean share left among lives that reach each age, by Kaplan and Meier's estimate of their lengths.

    `blur` spreads each length by up to that logarithm, for lives that are not quite like these.
    """
    ordered = sorted(lives, key=lambda life: (life.span_s, not life.is_whole))
    hazards = np.array([life.is_whole for life in ordered]) / np.arange(len(ordered), 0, -1)
    surviving = np.cumprod(np.append(1, 1 - hazards))
    # Those that outlast the record are given three times its length.
    lengths_s = np.array([*(life.span_s for life in ordered), 3 * ordered[-1].span_s])
    masses = np.repeat(np.append(-np.diff(surviving), surviving[-1]), 9)
    lengths_s = np.outer(lengths_s, np.exp(np.linspace(-blur, blur, 9))).ravel()[masses > 0]
    ages_s = np.linspace(0, lengths_s.max(), _AGES)
    shares = np.maximum(1 - ages_s[:, None] / lengths_s, 0)
    means = shares @ masses[masses > 0] / np.maximum((shares > 0) @ masses[masses > 0], 1e-12)
    return Curve(at=tuple(ages_s.round(3)), values=tuple(means.round(5)))


def familiar_signatures(lives: list[Life]) -> Familiar:
    """The reach is set by how far each half of the lives lies from the other."""
    signatures = np.array([visit.signature.ravel() for life in lives for visit in life.visits], np.float64)
    signatures = signatures[:: -(-len(signatures) // _MOST_SIGNATURES)]
    one, other = np.array_split(signatures, 2)
    apart = np.concatenate([cdist(a, _spanning(b)).min(axis=1) for a, b in ((one, other), (other, one))])
    spanning, varying = _spanning(signatures), int(np.ptp(signatures, axis=0).astype(bool).sum())
    own = cdist(signatures, spanning).min(axis=1).max()
    reach = max(_LEAST_REACH * max(varying, 1) ** 0.5, _REACH_MARGIN * max(np.percentile(apart, 90), own))
    return Familiar(signatures=tuple(map(tuple, spanning.round(3))), reach=float(reach))


def _spanning(signatures: Array) -> Array:
    """Each is the farthest from those before it, so that rare states are covered too."""
    chosen, distances = [0], np.full(len(signatures), np.inf)
    while len(chosen) < min(_SPANNING_SIGNATURES, len(signatures)):
        distances = np.minimum(distances, cdist(signatures, signatures[chosen[-1:]])[:, 0])
        chosen.append(int(distances.argmax()))
    return np.asarray(signatures[chosen])
