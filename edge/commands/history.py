"""`mark`, `recompute` and `merge`."""

import math
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from railedge.edge.commands.options import DEFAULT_LOG, LogOption
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG, ConfigOption

if TYPE_CHECKING:
    from railedge.edge.log.database import Database

MarkKind = Literal["ground", "renewed", "failed"]


def mark(
    kind: Annotated[MarkKind, typer.Argument(help="Grinding and renewal begin a life. A failure ends one.")],
    from_m: Annotated[float, typer.Option(help="Chainage of one end.")],
    to_m: Annotated[float, typer.Option(help="Chainage of the other end.")],
    time: Annotated[str, typer.Option(help="When it happened, in ISO 8601.")],
    line: Annotated[str | None, typer.Option(help="Default: track.line.")] = None,
    rail: Annotated[Literal["left", "right", "both"], typer.Option(help="Looking toward higher chainage.")] = "both",
    note: Annotated[str | None, typer.Option(help="Any text. It replaces the note that this mark had.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Remove the mark that these same options made.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
    log: LogOption = DEFAULT_LOG,
) -> None:
    """Record grinding, renewal or failure, however late, and rebuild the histories that it touches."""
    from railedge.edge.config import load_config
    from railedge.edge.history.marks import record_marks
    from railedge.edge.log.formats import LOG, existing_log
    from railedge.edge.log.marks import MarkKey
    from railedge.firmware_bridge.common.times import parse_time
    from railedge.firmware_bridge.settings import RAILS

    if from_m == to_m or not math.isfinite(from_m - to_m):
        raise RailedgeError("--from-m and --to-m must be two different chainages.")
    time_s = parse_time(time)
    if not log.exists() and not undo:
        line = line or load_config(config).track.line
        logger.info(f"There is no log at {log}, so a new one is begun.")
    with closing(LOG.open_as_it_is(existing_log(log) if undo else log)) as db:
        line = line or _default_line(db, config)
        rails = RAILS if rail == "both" else (rail,)
        keys = [MarkKey(line, each, min(from_m, to_m), max(from_m, to_m), time_s, kind) for each in rails]
        record_marks(db, keys, note=note, undo=undo)


def _default_line(db: "Database", config_path: Path) -> str:
    from railedge.edge.config import load_config
    from railedge.edge.log.rules import office_settings
    from railedge.edge.log.selection import lines_in
    from railedge.edge.office.config import load_office_config

    if not office_settings(db):
        return load_config(config_path).track.line
    config = load_office_config(config_path)
    if config and "line" in config.track.model_fields_set:
        return config.track.line
    if len(lines := lines_in(db)) != 1:
        raise RailedgeError(f"give --line. The office log has {', '.join(map(repr, lines)) or 'none yet'}.")
    return lines[0]


def recompute(
    since: Annotated[
        str | None, typer.Option(help="The car has been as it now is since this time, in ISO 8601.")
    ] = None,
    config: ConfigOption = DEFAULT_CONFIG,
    log: LogOption = DEFAULT_LOG,
) -> None:
    """Derive the whole log again, under the present calibration and limits."""
    from railedge.edge.history.catch_up import catch_up
    from railedge.edge.history.recalibration import apply_rules
    from railedge.edge.log.formats import LOG, existing_log
    from railedge.edge.log.rules import make_everything_stale, office_settings, put_office_settings, rules_by_line
    from railedge.edge.log.stale import Task, count_stale
    from railedge.edge.office.config import load_office_config
    from railedge.edge.pipeline.installation import load_installation
    from railedge.firmware_bridge.common.times import parse_time

    since_s = None if since is None else parse_time(since)
    with closing(LOG.open_as_it_is(existing_log(log))) as db:
        if not office_settings(db):
            rules = load_installation(config, None).rules
            LOG.upgrade(db)
            apply_rules(db, dict.fromkeys(rules_by_line(db), rules), since_s)
        elif since is not None:
            raise RailedgeError("--since is about one car. Give it on that car's own log, and merge again.")
        else:
            office_config = load_office_config(config)
            LOG.upgrade(db)
            if office_config:
                put_office_settings(db, office_config.settings)
        make_everything_stale(db)
        segments = count_stale(db, Task.HISTORY)
        catch_up(db)
    logger.info(f"Rebuilt the histories of {segments:,} segments.")


def merge(
    logs: Annotated[list[Path], typer.Argument(help="Cars' logs, or other offices'.")],
    log: Annotated[Path, typer.Option("--log", "--out", "--into", help="The office log.")] = DEFAULT_LOG,
    one_way: Annotated[bool, typer.Option("--one-way", help="Send no marks to those logs.")] = False,
    config: Annotated[Path, typer.Option(help="The office's limits. It needs no sensors.")] = DEFAULT_CONFIG,
) -> None:
    """Join cars' logs into an office log, and carry marks both ways. It is safe to repeat."""
    from railedge.edge.office.merge import merge_logs

    merge_logs(logs, log, config, one_way=one_way)
