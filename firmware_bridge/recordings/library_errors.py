"""One message for whatever a format's library raises on a damaged file."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from railedge.firmware_bridge.common.messages import RailedgeError

Part = TypeVar("Part")


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Each library has its own errors, and a panic in one written in Rust is not even an Exception."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (RailedgeError, ImportError):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        if "pickle" in str(error) or "Python objects" in str(error):
            raise RailedgeError("it holds Python objects, which are never unpickled. Save plain arrays.") from None
        raise damaged(kind, " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__) from None


def damaged(kind: str, cause: str) -> RailedgeError:
    return RailedgeError(
        f"it cannot be read as {kind} ({cause}). If it is damaged or cut short, copy or save it again."
    )


def guarded(kind: str, parts: Iterator[Part]) -> Iterator[Part]:
    """Guards each step alone, so that the caller's work between them is not taken for the library's."""
    while True:
        with reading(kind):
            part = next(parts, None)
        if part is None:
            return
        yield part
