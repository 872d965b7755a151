"""Dates, positions and fixes that a capture stores between its samples, so that a replay gives the same results."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from railedge.firmware_bridge.blocks import SampleBlock
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.common.times import DatedBy
from railedge.firmware_bridge.gnss import Fix

CAPTURE_VERSION = 1


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Dating(_Frozen):
    start_s: float  # UTC of sample 0, or the board's uptime if the date is unknown
    dated_by: DatedBy
    run: str = ""  # the streams of one run share a clock
    lag_s: float = 0.0  # how far the count of samples has since fallen behind
    wrong_rate_from: int | None = None  # a sample's number


class Place(_Frozen):
    at_m: float | None = None
    line: str | None = None
    facing: Literal[1, -1] | None = None


class Note(_Frozen):
    version: int = CAPTURE_VERSION
    part: int | None = None  # only at the start of a file: how many of this stream's files came before
    series: str = ""  # names those files, since a stream may be captured more than once
    whereabouts: Place | None = None  # where the car then was, for a replay that begins here
    dating: Dating | None = None
    told: Place | None = None
    fixes: tuple[tuple[float, Fix], ...] = ()  # each with the number of its sample

    def body(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()


class _Versioned(BaseModel):
    version: int


def notes_of(block: SampleBlock) -> list[Note]:
    """Firmware may send notes of its own, which are ignored."""
    notes = []
    for body in block.notes if block.stream.acquisition else ():
        try:
            if (version := _Versioned.model_validate_json(body).version) > CAPTURE_VERSION:
                raise RailedgeError(
                    f"the capture has format version {version}, and this railedge reads up to {CAPTURE_VERSION}. "
                    "Upgrade railedge."
                )
            notes.append(Note.model_validate_json(body))
        except ValidationError:
            continue
    return notes
