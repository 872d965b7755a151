"""Recording work on the rail, and replaying the histories that it touches."""

import time
from collections.abc import Sequence

from railedge.edge.config import DAY_S
from railedge.edge.history.catch_up import catch_up
from railedge.edge.log.database import Database
from railedge.edge.log.formats import LOG
from railedge.edge.log.marks import MarkKey, count_passes_within, enter_marks, those_in_force
from railedge.edge.log.selection import lines_in
from railedge.firmware_bridge.common.messages import RailedgeError, logger


def record_marks(db: Database, keys: Sequence[MarkKey], *, note: str | None = None, undo: bool = False) -> None:
    """One mark, with a key for each of its rails."""
    if undo and not (keys := those_in_force(db, keys)):
        raise RailedgeError("the log has no such mark. Give the same kind, line, chainages and time as it has.")
    LOG.upgrade(db)
    touched = enter_marks(db, keys, note=note, undo=undo)
    action = "Removed" if undo else "Recorded"
    logger.info(f"{action} the mark, which touches {touched} measured segments of line {keys[0].line!r}.")
    for doubt in [] if undo else _doubts_about(db, keys[0]):
        logger.warning(f"{doubt} If that is wrong, repeat this with --undo.")
    catch_up(db)


def _doubts_about(db: Database, key: MarkKey) -> list[str]:
    """What looks like a slip in typing it."""
    doubts = []
    lines = lines_in(db)
    if lines and key.line not in lines:
        doubts.append(f"The log has no pass on that line, only on {', '.join(map(repr, lines[:20]))}.")
    if key.time_s > time.time() + DAY_S:
        doubts.append("It is dated in the future, so the grinding list ignores it until then.")
    if key.time_s % DAY_S == 0 and (same_day := count_passes_within(db, key, DAY_S)):
        doubts.append(f"With no time of day it counts from midnight, so that day's {same_day} passes come after it.")
    return doubts
