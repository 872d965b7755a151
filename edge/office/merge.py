"""A merge: check every log, exchange marks, copy what is new, and derive what that touches.

Each step can be repeated, and what is left of one stays in the queue of its log. No source changes its format.
"""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from railedge.edge.history.catch_up import catch_up
from railedge.edge.log.damage import find_damage, refuse_damaged
from railedge.edge.log.database import AccessError, Database, is_database, is_writable
from railedge.edge.log.formats import LOG
from railedge.edge.log.marks import MarkKey, MarkState, read_marks, take_marks
from railedge.edge.log.merging.cars import has_measured, lines_cut_differently, name_cars, simulated_flags
from railedge.edge.log.merging.copy_passes import PassCopier
from railedge.edge.log.merging.copy_runs import copy_waveforms
from railedge.edge.log.ownership import as_worker, has_worker
from railedge.edge.log.rules import OfficeSettings, has_other_algorithms, office_settings, put_office_settings
from railedge.edge.log.stale import Task, count_stale
from railedge.edge.log.waveforms import ExpendableWaveforms, waveform_path
from railedge.edge.office.config import load_office_config
from railedge.firmware_bridge.common.messages import RailedgeError, logger, progress
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG


def merge_logs(paths: Sequence[Path], office_path: Path, config_path: Path, *, one_way: bool = False) -> None:
    if ".waveforms" in office_path.suffixes:
        raise RailedgeError(f"{office_path} is the name of a waveform store. Give the office log another.")
    config = load_office_config(config_path)
    sources, is_simulated = _check_logs(paths, office_path)
    with closing(LOG.open_to_write(office_path)) as office, as_worker(office_path):
        settings = office_settings(office) or OfficeSettings()
        # A car's config that merely lies in this folder must not replace the office's own limits.
        if config and not (config.sensor and config_path == DEFAULT_CONFIG and settings.limits):
            settings = config.settings
        put_office_settings(office, settings)
        for path in sources:
            if count := take_marks(office, _marks_in(path)):
                logger.info(f"{path}: {count:,} marks taken in, or undone.")
        with closing(ExpendableWaveforms(office_path, settings.waveforms_mb * 1e6)) as waveforms:
            for path in sources:
                if not one_way:
                    _send_marks(path, read_marks(office))
                _copy_log(path, office, waveforms, is_simulated)
        for name in sorted(name_cars(office)):
            logger.warning(f"Several logs are of a car named {name!r}, and are kept apart. Give each its own car.name.")
        for line in lines_cut_differently(office):
            logger.warning(f"Line {line!r} has segments of several lengths, which share no history. Use one segment_m.")
        logger.info(f"Limits: {settings.limits or 'the strictest of the cars that measured each segment'}.")
        segments = count_stale(office, Task.HISTORY)
        catch_up(office)
        logger.info(f"Brought {segments:,} segments of {office_path} up to date.")


def _marks_in(path: Path) -> dict[MarkKey, MarkState]:
    with closing(LOG.open_as_it_is(path, read_only=True)) as db:
        return read_marks(db)


def _send_marks(path: Path, marks: dict[MarkKey, MarkState]) -> None:
    if not is_writable(path):
        theirs = _marks_in(path)
        if count := sum(state.in_force != theirs.get(key, MarkState()).in_force for key, state in marks.items()):
            logger.warning(f"{path} is read-only, so {count:,} of the office's marks did not reach it.")
        return
    try:
        with closing(LOG.open_as_it_is(path)) as db:
            if count := take_marks(db, marks):
                logger.info(f"{path}: {count:,} marks sent to it, or undone.")
            # An earlier release, or a daemon that is running, does the work itself.
            if db.format_version == LOG.version and not has_other_algorithms(db) and not has_worker(path):
                catch_up(db)
    except AccessError as error:
        logger.warning(f"{path} could not take the office's marks ({error}). Merge it again.")


def _copy_log(path: Path, office: Database, waveforms: ExpendableWaveforms, is_simulated: bool) -> None:
    with closing(LOG.open_to_read(path, read_only=True)) as source, source.snapshot():
        copier = PassCopier(source, office, waveforms, is_simulated)
        with progress("Copying passes") as show:
            copier.copy_all(show)
        copy_waveforms(source, office, waveforms)
    counts = copier.counts
    logger.info(f"{path}: {counts['new']:,} passes new, {counts['updated']:,} updated, {counts['removed']:,} removed.")


def _check_logs(paths: Sequence[Path], office: Path) -> tuple[list[Path], bool]:
    """Before anything changes. Gives the logs to merge, each once, and whether the office is of simulated track."""
    sources: dict[Path, set[bool]] = {}
    stores = {waveform_path(path).resolve() for path in (*paths, office)}  # as `*.db` names them
    for path in paths:
        if not path.exists():
            raise RailedgeError(f"there is no log at {path}. Check the path.")
        if office.exists() and path.samefile(office):
            logger.info(f"{path} is the log that is merged into, and is passed over.")
        elif path.resolve() not in stores and not any(path.samefile(other) for other in sources):
            sources[path] = _check_source(path)
    own_flags = _check_office(office)
    is_simulated = all(own_flags or set().union(*sources.values()))
    wanted, other = ("simulated", "real") if is_simulated else ("real", "simulated")
    for path, flags in sources.items():
        if flags and is_simulated not in flags:
            raise RailedgeError(f"{path} is of {other} track, which must not join {wanted}. Give it another --log.")
        if len(flags) > 1:
            logger.warning(f"{path} has both real and simulated passes. The {other} are left out.")
    return list(sources), is_simulated


def _check_source(path: Path) -> set[bool]:
    if not is_database(path):
        raise RailedgeError(f"{path} is not a railedge log. `railedge analyze` makes one of a recording.")
    if damage := find_damage(path):
        raise RailedgeError(f"{path} is damaged ({damage}), so nothing was merged. Copy it again, or leave it out.")
    with closing(LOG.open_as_it_is(path, read_only=True)) as db:
        return simulated_flags(db)


def _check_office(path: Path) -> set[bool]:
    if not path.exists():
        return set()
    refuse_damaged(path)
    with closing(LOG.open_as_it_is(path)) as db:
        if not office_settings(db) and has_measured(db):
            raise RailedgeError(f"{path} is a car's own log. Give --log a new file, and merge this one into it too.")
        return simulated_flags(db)
