"""Which of a segment's passes share a history, and what each history is derived under.

A car's own log has one history for each bundle. It takes every pass, and gives the rows of that bundle's passes. An
office has the same for each car, except that the roughness of several calibrated cars shares one history.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from railedge.edge.config import Band, Limits
from railedge.edge.log.database import Database
from railedge.edge.log.rules import logged_graphs, logged_record
from railedge.edge.predictions.context import DerivationContext, Rules, RunNetwork
from railedge.edge.predictions.manifest import Manifest


class Kind(NamedTuple):
    """Passes of one kind are derived alike."""

    rules_id: str
    bundle_id: str
    car: str = ""  # in an office: its log and its name, since two cars may share either
    signal: str = ""  # in an office: "roughness", "acceleration", or "" if it could not be measured


@dataclass
class Plan:
    """A history is named by its contexts."""

    takes: dict[str, dict[Kind, DerivationContext]] = field(default_factory=dict)  # by history
    giver: dict[Kind, str] = field(default_factory=dict)  # the history that gives each kind its rows
    current: set[str] = field(default_factory=set)  # those that gave each car's latest pass, and so may give its next


class Planner:
    def __init__(self, db: Database, networks: Mapping[str, RunNetwork]) -> None:
        """`networks` are those that are loaded, by bundle. Any others come from the log's own copy."""
        self._db = db
        self._networks = dict(networks)
        self._plans: dict[tuple[tuple[Kind, ...], str], Plan] = {}

    def plan(self, kinds: Sequence[Kind], office_limits: Limits | None) -> Plan:
        """The kinds come in the order of their latest passes."""
        key = (tuple(kinds), str(office_limits) if office_limits else "")
        if key not in self._plans:
            self._plans[key] = self._make_plan(kinds, office_limits)
        return self._plans[key]

    def _make_plan(self, kinds: Sequence[Kind], office_limits: Limits | None) -> Plan:
        latest = {kind.car: kind for kind in kinds}
        limits = {car: logged_record(self._db, kind.rules_id, Rules).limits for car, kind in sorted(latest.items())}
        plan = Plan()
        for takes, gives, read_as in _histories(sorted(kinds)):
            is_calibrated = len(read_as) > 1 or any(kind.signal == "roughness" for kind in gives)
            contexts = {}
            for car, kind in sorted(read_as.items()):
                others = [each for other, each in limits.items() if is_calibrated and other != car]
                contexts[car] = self._context(kind, others, office_limits)
            name = " ".join(context.id for context in contexts.values())
            plan.takes[name] = {kind: contexts[kind.car] for kind in takes}
            plan.giver |= dict.fromkeys(gives, name)
        plan.current = {plan.giver[kind] for kind in latest.values()}
        return plan

    def _context(self, kind: Kind, others: Sequence[Limits], office_limits: Limits | None) -> DerivationContext:
        rules = logged_record(self._db, kind.rules_id, Rules)
        if (limits := _limits_for(rules.limits, others, office_limits)) != rules.limits:
            rules = rules.changed(limits=limits)
        if not kind.bundle_id:
            return DerivationContext(rules, car=kind.car)
        if kind.bundle_id not in self._networks:
            from railedge.edge.runtimes.onnx_runner import OnnxRunner  # slow to import, and seldom needed

            runners = {name: OnnxRunner(graph) for name, graph in logged_graphs(self._db, kind.bundle_id).items()}
            self._networks[kind.bundle_id] = lambda name, example: runners[name].run(example)
        manifest = logged_record(self._db, kind.bundle_id, Manifest)
        return DerivationContext(rules, manifest, self._networks[kind.bundle_id], kind.car)


class _History(NamedTuple):
    takes: list[Kind]
    gives: list[Kind]
    read_as: dict[str, Kind]  # whose rules and bundle all of each car's passes are read under


def _histories(kinds: list[Kind]) -> list[_History]:
    """Calibrated passes share a history. Every other row comes from its car's passes alone, as in its own log."""
    calibrated = {kind.car for kind in kinds if kind.signal == "roughness"}
    joint = [kind for kind in kinds if len(calibrated) > 1 and kind.car in calibrated and kind.signal != "acceleration"]
    histories = _one_for_each_scale(joint, joint)
    for car in {kind.car for kind in kinds}:
        own = [kind for kind in kinds if kind.car == car]
        histories += _one_for_each_scale(own, [kind for kind in own if kind not in joint])
    return histories


def _one_for_each_scale(takes: list[Kind], gives: list[Kind]) -> list[_History]:
    """A car's passes are all read under one fit at a time, so that two scales are never smoothed together."""
    scales: dict[str, dict[tuple[str, str], list[Kind]]] = defaultdict(lambda: defaultdict(list))
    for kind in gives:
        scales[kind.car][kind.rules_id, kind.bundle_id].append(kind)
    histories = []
    for turn in range(max(map(len, scales.values()), default=0)):
        history = _History(takes, [], {})
        for car, by_scale in scales.items():
            groups = list(by_scale.values())
            history.read_as[car] = groups[min(turn, len(groups) - 1)][0]
            if turn < len(groups):
                history.gives.extend(groups[turn])
        histories.append(history)
    return histories


def _limits_for(own: Limits, others: Sequence[Limits], office: Limits | None) -> Limits:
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
