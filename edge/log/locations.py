"""How `railedge locate` reaches the running daemon: through the log that both have open."""

import sqlite3
import time

from railedge.edge.log.database import upsert
from railedge.edge.log.runs import is_running
from railedge.edge.position.locator import Location
from railedge.firmware_bridge.captures.notes import Place
from railedge.firmware_bridge.common.messages import RailedgeError

_PATIENCE_S = 5.0


def tell_daemon(db: sqlite3.Connection, location: Location) -> None:
    if not is_running(db):
        raise RailedgeError("no daemon is running on this log. Start `railedge run`, or give it --start-m.")
    row_id = upsert(db, "locations", {"told_s": time.monotonic(), **vars(location)})
    deadline_s = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline_s:
        if not db.execute("SELECT 1 FROM locations WHERE id = ?", (row_id,)).fetchone():
            return
        time.sleep(0.02)
    if db.execute("DELETE FROM locations WHERE id = ?", (row_id,)).rowcount:
        raise RailedgeError("the daemon did not answer. Check `railedge status`.")


def take_location(db: sqlite3.Connection) -> Place | None:
    """One that has waited long is dropped, since the car may have moved."""
    row = db.execute("SELECT * FROM locations ORDER BY id DESC").fetchone()
    if row is None:
        return None
    db.execute("DELETE FROM locations WHERE id <= ?", (row["id"],))
    is_fresh = 0 <= time.monotonic() - row["told_s"] <= _PATIENCE_S
    return Place(at_m=row["at_m"], line=row["line"], facing=row["facing"]) if is_fresh else None
