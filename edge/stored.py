"""What the stored formats share: versions, identities and atomic replacement."""

import base64
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError

from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.settings_file import describe_invalid

_RESERVE_BYTES = 500e6

# A float32 matrix in JSON, as its number of rows and its bytes in base64. That is exact, and quick to read.
Floats = Annotated[
    Array,
    PlainValidator(lambda pair: np.frombuffer(base64.b64decode(pair[1]), "<f4").reshape(pair[0], -1)),
    PlainSerializer(lambda array: (len(array), base64.b64encode(array.astype("<f4").tobytes()).decode())),
]


class Record(BaseModel):
    """An immutable value that is stored as JSON and named by its content."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(self.model_dump(), sort_keys=True).encode()).hexdigest()[:12]


class VersionedRecord(Record):
    """A subclass gives the version that it writes as the default."""

    version: int


Versioned = TypeVar("Versioned", bound=VersionedRecord)


def refuse_newer(what: str, found: int, known: int) -> None:
    if found > known:
        raise RailedgeError(
            f"{what} has format version {found}, and this railedge reads up to {known}. Upgrade railedge."
        )


def read_record(path: Path, model: type[Versioned], remedy: str) -> Versioned:
    return parse_record(path.read_bytes(), str(path), model, remedy)


def parse_record(text: str | bytes, source: str, model: type[Versioned], remedy: str) -> Versioned:
    try:
        content = json.loads(text)
        if isinstance(content, dict) and isinstance(content.get("version"), int):
            refuse_newer(source, content["version"], model.model_fields["version"].default)
        return model.model_validate(content)
    except ValueError as error:
        cause = describe_invalid(error) if isinstance(error, ValidationError) else str(error)
        raise RailedgeError(f"{source} is damaged ({cause}). {remedy}") from None


def write_record(path: Path, record: Record) -> None:
    replace_file(path, record_bytes(record))


def record_bytes(record: Record) -> bytes:
    return record.model_dump_json(indent=1).encode() + b"\n"


def replace_file(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft to write. After a power cut, `path` is either the old file or the new one."""
    if path.exists() and not path.is_file():
        raise RailedgeError(f"cannot write {path}: it is not a plain file. Name a file.")
    target = path.resolve()  # a link keeps pointing at it
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        yield draft
        sync(draft)
        draft.replace(target)
        sync(target.parent)
    except OSError as error:
        raise RailedgeError(f"cannot write {path}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def spare_bytes(folder: Path) -> float:
    """What may be used of the disk, beyond a reserve that is kept for the log."""
    try:
        disk = shutil.disk_usage(folder)
    except OSError:
        return 0.0
    return disk.free - min(_RESERVE_BYTES, disk.total / 5)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
