"""What the calibration commands share."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from railedge.firmware_bridge.common.messages import RailedgeError, logger

PortOption = Annotated[str | None, typer.Option(help="Measure live from this serial port.")]
LogOption = Annotated[
    Path, typer.Option("--log", help="The car's log. If it exists, the calibration is applied to it.")
]
# Scripts pass every command the same options.
UnusedLog = Annotated[Path | None, typer.Option("--log", hidden=True)]


def require_one(sources: str, *given: object) -> None:
    if sum(map(bool, given)) != 1:
        raise RailedgeError(f"give one of: {sources}.")


def save(config: Path, **parts: object) -> None:
    from railedge.edge.calibration.calibration_file import update_calibration

    logger.info(f"Wrote {update_calibration(config, **parts)}.")


def apply_to_log(config: Path, log: Path) -> None:
    """Each line keeps its own limits. The calibration is saved already, so a failure here only delays this."""
    from railedge.edge.history.catch_up import catch_up
    from railedge.edge.history.recalibration import apply_calibration
    from railedge.edge.log.database import DatabaseError, is_database
    from railedge.edge.log.formats import LOG
    from railedge.edge.log.rules import has_record, office_settings
    from railedge.edge.pipeline.installation import load_installation

    if not is_database(log):
        return
    try:
        installation = load_installation(config, None)
        with closing(LOG.open_as_it_is(log)) as db:
            if office_settings(db) or not has_record(db, installation.site.config.rig):
                logger.info(f"{log} has no run of this car's own, so the calibration is not applied to it.")
                return
            LOG.upgrade(db)
            apply_calibration(db, installation.rules)
            catch_up(db)
        logger.info(f"Applied it to {log}.")
    except (RailedgeError, DatabaseError) as error:
        logger.warning(f"It could not be applied to {log} yet: {error}")
