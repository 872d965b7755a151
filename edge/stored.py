"""What the stored formats share: versions, identities and atomic replacement."""

import base64
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError, model_validator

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


# The same for a vector of float64.
Vector = Annotated[
    Array,
    PlainValidator(lambda text: np.frombuffer(base64.b64decode(text), "<f8")),
    PlainSerializer(lambda array: base64.b64encode(array.astype("<f8").tobytes()).decode()),
]

# The first release hashed every field. These had a default then, so they count in an id even while they hold it.
_ALWAYS_IN_ID = {
    "Calibration": {"sensor", "wheel", "responses", "baseline", "healthy_passes"},
    "ChiFit": {"threshold"},
    "LifeModel": {"errors_with_age", "errors_without_age", "dating_zones"},
    "Limits": {"chi", "rms_um", "depth_um"},
    "Manifest": {"life", "trend"},
    "TrendModel": {"errors"},
}


class Record(BaseModel):
    """An immutable value that is stored as JSON and named by its content.

    A field that holds its default is no part of the id. So a class may gain a field, and stored ids still name the
    same records, as long as its default means what those records meant.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(self, sort_keys=True, default=_identifying_fields).encode()).hexdigest()[:12]

    def changed(self: "AnyRecord", **fields: object) -> "AnyRecord":
        """Unlike `model_copy`, it does not carry over the id, or anything else that was cached."""
        return self.model_validate({name: getattr(self, name) for name in type(self).model_fields} | fields)


AnyRecord = TypeVar("AnyRecord", bound=Record)


def _identifying_fields(model: BaseModel) -> dict[str, Any]:
    always = _ALWAYS_IN_ID.get(type(model).__name__, set())
    fields = {}
    for name, field in type(model).model_fields.items():
        value = getattr(model, name)
        if name in always or value != field.get_default(call_default_factory=True):
            fields[name] = value
    if isinstance(model, VersionedRecord):
        fields["version"] = 1  # an upgrade does not make it another record
    return fields


class VersionedRecord(Record):
    """A subclass gives the version that it writes as the default. An earlier one is upgraded as it is read."""

    version: int
    # By version: what turns its content into that of the next. A version that only adds defaults needs none.
    upgrades: ClassVar[Mapping[int, Callable[[dict[str, Any]], dict[str, Any]]]] = {}

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, content: Any) -> Any:
        if isinstance(content, dict) and isinstance(content.get("version"), int) and content["version"] > 0:
            for version in range(content["version"], cls.model_fields["version"].default):
                upgrade = cls.upgrades.get(version, dict)
                content = upgrade(content) | {"version": version + 1}
        return content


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
