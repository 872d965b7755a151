"""`mark` and `recompute`."""

import math
from contextlib import closing
from enum import Enum
from typing import Annotated

import typer

from railedge.edge.commands.options import DEFAULT_LOG, LogOption
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG, ConfigOption


class Work(str, Enum):
    GROUND = "ground"
    RENEWED = "renewed"
    FAILED = "failed"


class RailChoice(str, Enum):
    LEFT = "left"
    RIGHT = "right"
    BOTH = "both"


def mark(
    kind: Annotated[Work, typer.Argument(help="Grinding and renewal begin a life. A failure ends one.")],
    from_m: Annotated[float, typer.Option(help="Chainage of one end.")],
    to_m: Annotated[float, typer.Option(help="Chainage of the other end.")],
    time: Annotated[str, typer.Option(help="When it happened, in ISO 8601.")],
    line: Annotated[str | None, typer.Option(help="Default: track.line.")] = None,
    rail: Annotated[RailChoice, typer.Option(help="Looking toward higher chainage.")] = RailChoice.BOTH,
    note: Annotated[str | None, typer.Option(help="Any text. It replaces the note that this mark had.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Remove the mark that these same options made.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
    log: LogOption = DEFAULT_LOG,
) -> None:
    """Record grinding, renewal or failure, however late, and rebuild the histories that it touches."""
    from railedge.edge.config import load_config
    from railedge.edge.log.database import open_log
    from railedge.edge.log.marks import doubts_about, enter_mark
    from railedge.edge.log.waveforms import existing_waveforms
    from railedge.edge.measurements.pass_facts import Mark
    from railedge.edge.office.fleet.office import default_line, is_office_log
    from railedge.firmware_bridge.common.times import parse_time
    from railedge.firmware_bridge.settings import RAILS

    if from_m == to_m or not math.isfinite(from_m - to_m):
        raise RailedgeError("--from-m and --to-m must be two different chainages.")
    entry, span_m = Mark(parse_time(time), kind.value), (min(from_m, to_m), max(from_m, to_m))
    line = line or (default_line(log, config) if is_office_log(log) else load_config(config).track.line)
    rails = RAILS if rail is RailChoice.BOTH else (rail.value,)
    if not log.exists() and not undo:
        logger.info(f"There is no log at {log}, so a new one is begun.")
    with closing(open_log(log, create=not undo)) as db, existing_waveforms(log) as waveforms:
        touched = enter_mark(db, entry, line, rails, span_m, waveforms, note=note, undo=undo)
        doubts = [] if undo else doubts_about(db, entry, line, span_m)
    logger.info(
        f"{'Removed' if undo else 'Recorded'} the mark, which touches {touched} measured segments of line {line!r}."
    )
    for doubt in doubts:
        logger.warning(f"{doubt} If that is wrong, repeat this with --undo.")


def recompute(
    since: Annotated[
        str | None, typer.Option(help="The car has been as it now is since this time, in ISO 8601.")
    ] = None,
    config: ConfigOption = DEFAULT_CONFIG,
    log: LogOption = DEFAULT_LOG,
) -> None:
    """Apply the present calibration and limits to the whole log."""
    from railedge.edge.log.database import open_log
    from railedge.edge.log.derived import Deriver
    from railedge.edge.log.facts import FactStore
    from railedge.edge.log.waveforms import existing_waveforms
    from railedge.edge.office.fleet.office import is_office_log, recompute_office
    from railedge.edge.pipeline.installation import load_installation
    from railedge.firmware_bridge.common.times import parse_time

    if is_office_log(log):
        if since is not None:
            raise RailedgeError("--since is about one car. Give it on that car's own log, and merge again.")
        logger.info(f"Rebuilt the histories of {recompute_office(log, config):,} segments.")
        return
    rules, since_s = load_installation(config, None).rules, math.inf if since is None else parse_time(since)
    with closing(open_log(log)) as db, existing_waveforms(log) as waveforms:
        deriver = Deriver(FactStore(db), rules, waveforms, same_car_since_s=since_s)
        logger.info(f"Rebuilt the histories of {deriver.rebuild_all():,} segments.")
    if deriver.kept_earlier_response:
        logger.warning(
            f"{deriver.kept_earlier_response:,} passes keep their earlier response, which describes another car. "
            "If the car changed before them, or that response was wrong, say from when with --since."
        )
