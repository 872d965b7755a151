"""Opening the log and the waveform store, in today's format or an earlier one.

A command that writes to a file upgrades it first, in one transaction. A command that only reads never changes a
file's format, since the car that owns it may still run an earlier release. It upgrades a temporary copy.
"""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from railedge.edge.log.damage import refuse_damaged
from railedge.edge.log.database import AccessError, Database, DatabaseError, connect, temporary_copy
from railedge.edge.log.ownership import has_daemon
from railedge.edge.stored import refuse_newer
from railedge.firmware_bridge.common.messages import RailedgeError, logger

_JOURNAL_BYTES = 1 << 24


class UpgradeFailure(RailedgeError):
    """The file is still as it was."""


@dataclass(frozen=True)
class Format:
    name: str
    application_id: int
    version: int
    schema: str
    migration: str  # the name of the script that leads to a version, with {} for its number

    def open_as_it_is(self, path: Path, *, read_only: bool = False) -> Database:
        """In this format or an earlier one. Creates the tables in a new file, and leaves another program's alone."""
        with ExitStack() as on_failure:
            db = on_failure.enter_context(closing(connect(path, read_only=read_only)))
            try:
                if _is_empty(db) and not read_only:
                    self._create(db)
                if db.value("PRAGMA application_id") != self.application_id and not _is_empty(db):
                    raise DatabaseError("it belongs to another program")
            except AccessError:  # the disk, which the daemon waits for
                raise
            except DatabaseError as error:
                raise RailedgeError(
                    f"cannot use {path} as a railedge {self.name}: {error}. Check the path, or restore a copy."
                ) from error
            refuse_newer(str(path), db.format_version, self.version)
            db.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")  # a long reader lets it grow
            on_failure.pop_all()
        return db

    def upgrade(self, db: Database, *, is_daemon: bool = False) -> None:
        """It cannot be undone, so a command checks its input first. The daemon looks for damage itself."""
        if db.format_version == self.version:
            return
        if not is_daemon:
            if has_daemon(db.path):
                raise RailedgeError(f"a daemon is writing {db.path} in an earlier format. Restart the daemon first.")
            refuse_damaged(db.path)
        logger.info(f"Upgrading {db.path} from format {db.format_version} to {self.version}.")
        self._migrate(db, "Check that its disk has room and can be written.")

    def open_to_write(self, path: Path) -> Database:
        with ExitStack() as on_failure:
            db = on_failure.enter_context(closing(self.open_as_it_is(path)))
            self.upgrade(db)
            on_failure.pop_all()
        return db

    def open_to_read(self, path: Path, *, read_only: bool = False) -> Database:
        db = self.open_as_it_is(path, read_only=read_only)
        if db.format_version == self.version:
            return db
        with closing(db):
            logger.info(f"{path} has format {db.format_version}, and keeps it. Reading an upgraded temporary copy.")
            remedy = "Make room for a copy in the temporary folder, or name another in TMPDIR."
            try:
                copy = temporary_copy(db)
            except AccessError as error:
                raise UpgradeFailure(f"cannot copy {path}: {error}. {remedy}") from error
        self._migrate(copy, remedy)
        return copy

    def _create(self, db: Database) -> None:
        db.execute("PRAGMA journal_mode = WAL")
        with db.transaction():
            if _is_empty(db):  # another process may have been first
                _run_script(db, self.schema)
                db.execute(f"PRAGMA application_id = {self.application_id}")
                db.execute(f"PRAGMA user_version = {self.version}")

    def _migrate(self, db: Database, remedy: str) -> None:
        db.execute("PRAGMA foreign_keys = OFF")  # a script may have to make a table anew
        try:
            with db.transaction():
                for version in range(db.format_version + 1, self.version + 1):
                    _run_script(db, self.migration.format(version))
                    db.execute(f"PRAGMA user_version = {version}")
        except DatabaseError as error:
            raise UpgradeFailure(f"cannot upgrade {db.path}: {error}. It is unchanged. {remedy}") from error
        db.execute("PRAGMA foreign_keys = ON")


LOG = Format("log", int.from_bytes(b"rllg", "big"), 2, "schema.sql", "migrations/log_{}.sql")
WAVEFORM_STORE = Format(
    "waveform store", int.from_bytes(b"rlwv", "big"), 1, "waveforms.sql", "migrations/waveforms_{}.sql"
)


def existing_log(path: Path) -> Path:
    if not (path.exists() and path.stat().st_size):
        raise RailedgeError(f"there is no log at {path}. Run `railedge run` or `analyze` first, or give --log.")
    return path


def _run_script(db: Database, name: str) -> None:
    """`executescript` would end the transaction."""
    for statement in (Path(__file__).parent / name).read_text(encoding="utf-8").split(";\n"):
        db.execute(statement)


def _is_empty(db: Database) -> bool:
    return not db.value("SELECT count(*) FROM sqlite_master")
