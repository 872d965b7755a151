"""A merge: check every log, exchange marks, copy what is new, and derive what that touches.

Each step can be repeated, and what is left of one is kept in the log that it is due in. So a merge that was
killed is finished by the next.
"""

import math
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from railedge.edge.log.database import open_log
from railedge.edge.log.marks import MarkKey, MarkState, catch_up, read_marks, take_marks
from railedge.edge.log.versions import log_id
from railedge.edge.log.waveforms import ExpendableWaveforms, existing_waveforms
from railedge.edge.office.fleet.belongings import copy_records, copy_runs, copy_waveforms
from railedge.edge.office.fleet.histories import catch_up_office
from railedge.edge.office.fleet.office import apply_config, name_cars
from railedge.edge.office.fleet.passes import PassCopier
from railedge.edge.office.fleet.settings import OfficeSettings, load_office_config
from railedge.edge.office.fleet.sources import check_sources, is_writable, open_source
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG

_CUT_DIFFERENTLY = "SELECT line FROM segments GROUP BY line HAVING count(DISTINCT round(end_m - start_m, 3)) > 1"


def merge_logs(paths: Sequence[Path], office_path: Path, config_path: Path, *, one_way: bool = False) -> None:
    if ".waveforms" in office_path.suffixes:
        raise RailedgeError(f"{office_path} is the name of a waveform store. Give the office log another.")
    config = load_office_config(config_path)
    sources, is_simulated = check_sources(paths, office_path)
    with closing(open_log(office_path, create=True)) as office:
        # A car's config that merely lies in this folder must not replace the office's own limits.
        is_stray = config and config.sensor and config_path == DEFAULT_CONFIG and OfficeSettings.of_log(office).limits
        settings = apply_config(office, None if is_stray else config)
        for path in sources:
            with closing(open_source(path)) as source:
                if count := take_marks(office, read_marks(source)):
                    logger.info(f"{path}: {count:,} marks taken in, or undone.")
        marks = read_marks(office)
        with closing(ExpendableWaveforms(office_path, settings.waveforms_mb * 1e6)) as waveforms:
            for path in sources:
                if not one_way:  # first, since a mark may change what the car makes of its passes
                    _send_marks(path, marks)
                _copy_log(path, office, waveforms, marks, is_simulated)
        for name in sorted(name_cars(office)):
            logger.warning(
                f"Several logs are of a car named {name!r}, and are kept apart. Give each car its own car.name."
            )
        for (line,) in office.execute(_CUT_DIFFERENTLY):
            logger.warning(
                f"Line {line!r} has segments of several lengths, which share no history. Use one track.segment_m."
            )
        logger.info(f"Limits: {settings.limits or 'the strictest of the cars that measured each segment'}.")
        logger.info(f"Brought {catch_up_office(office):,} segments of {office_path} up to date.")


def _send_marks(path: Path, marks: dict[MarkKey, MarkState]) -> None:
    if not is_writable(path):
        with closing(open_source(path)) as source:
            if count := len(_unknown_to(source, marks)):
                logger.warning(f"{path} is read-only, so {count:,} of the office's marks did not reach it.")
        return
    try:
        with closing(open_log(path)) as db:
            if count := take_marks(db, marks):
                logger.info(f"{path}: {count:,} marks sent to it, or undone.")
            if db.execute("SELECT 1 FROM due_segments").fetchone():
                with existing_waveforms(path) as waveforms:
                    catch_up(db, waveforms)
    except sqlite3.OperationalError as error:
        logger.warning(f"{path} could not take the office's marks ({error}). Merge it again.")


def _unknown_to(source: sqlite3.Connection, marks: dict[MarkKey, MarkState]) -> list[MarkKey]:
    theirs = read_marks(source)
    return [key for key, state in marks.items() if state.in_force != theirs.get(key, MarkState()).in_force]


def _copy_log(
    path: Path,
    office: sqlite3.Connection,
    waveforms: ExpendableWaveforms,
    marks: dict[MarkKey, MarkState],
    is_simulated: bool,
) -> None:
    with closing(open_source(path)) as source:
        source.execute("BEGIN")  # one view of a log that a daemon may be writing
        source_id = log_id(source)
        copy_records(source, office)
        run_ids = copy_runs(source, source_id, office)
        since_s = min((key.time_s for key in _unknown_to(source, marks)), default=math.inf)
        copier = PassCopier(source, office, waveforms, run_ids, is_simulated=is_simulated, review_since_s=since_s)
        copier.copy_all()
    copy_waveforms(path, source_id, office, waveforms)
    counts = copier.counts
    logger.info(f"{path}: {counts['new']:,} passes new, {counts['updated']:,} updated, {counts['removed']:,} removed.")
