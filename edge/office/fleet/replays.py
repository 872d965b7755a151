"""Which of a segment's passes share a history in the office, and under what limits."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from railedge.edge.config import Band, Limits


class Kind(NamedTuple):
    """Passes of one kind are derived alike."""

    car: str  # its log and its name, since two cars may share either
    rules_id: str
    bundle_id: str
    signal: str  # "roughness", "acceleration", or "" if it could not be measured


class Replay(NamedTuple):
    """One history through some of the passes, which gives the rows of some of those."""

    takes: list[Kind]
    gives: list[Kind]
    views: dict[str, tuple[str, str]]  # the rules and the bundle that each car's passes are read under


def plan_replays(kinds: Iterable[Kind]) -> list[Replay]:
    """Calibrated passes share a history. Every other row comes from its car's passes alone, as in its own log."""
    kinds = sorted(kinds)
    calibrated = {kind.car for kind in kinds if kind.signal == "roughness"}
    joint = [kind for kind in kinds if len(calibrated) > 1 and kind.car in calibrated and kind.signal != "acceleration"]
    replays = _by_view(joint, joint)
    for car in dict.fromkeys(kind.car for kind in kinds):
        own = [kind for kind in kinds if kind.car == car]
        replays += _by_view(own, [kind for kind in own if kind not in joint])
    return replays


def _by_view(takes: list[Kind], gives: list[Kind]) -> list[Replay]:
    """A car's passes are all read under one fit at a time, so that two scales are never smoothed together."""
    views = defaultdict(list)
    for car, rules_id, bundle_id in dict.fromkeys(kind[:3] for kind in gives):
        views[car].append((rules_id, bundle_id))
    return [
        Replay(
            takes,
            [kind for kind in gives if views[kind.car].index(kind[1:3]) == turn],
            {car: own[min(turn, len(own) - 1)] for car, own in views.items()},
        )
        for turn in range(max(map(len, views.values()), default=0))
    ]


def limits_for(own: Limits, others: Sequence[Limits], office: Limits | None) -> Limits:
    """The office's, or else the strictest in µm. A car's limit on its CHI is on its own scale, and binds no other."""
    if office:
        return office.model_copy(update={"chi": office.chi or own.chi})
    return Limits(
        chi=own.chi,
        rms_um=_strictest([each.rms_um for each in (own, *others)]),
        depth_um=_strictest([each.depth_um for each in (own, *others)]),
    )


def _strictest(limits: list[dict[Band, float]]) -> dict[Band, float]:
    return {band: min(each[band] for each in limits if band in each) for by_band in limits for band in by_band}
