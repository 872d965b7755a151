"""Entries as deflated arrays of small whole numbers, which page/log.js reads."""

import base64
import json
import math
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from railedge.edge.office.report.entries import Entries
from railedge.edge.office.report.measures import MEASURES
from railedge.firmware_bridge.blocks import Array

_SMALLEST = 0.01  # of any measure. A ratio scale must begin somewhere


class Part(NamedTuple):
    kind: str
    packed: str


def pack_json(content: Any) -> Part:
    """Base64 holds no markup, whatever users have typed."""
    return Part("json", _deflated(json.dumps(content, separators=(",", ":"), allow_nan=False).encode()))


def pack_entries(
    entries: Entries, limits: Mapping[int, Mapping[str, float]], *, is_coarse: bool
) -> tuple[dict[str, Any], dict[str, Part]]:
    """The scales that read the arrays, and the arrays. `limits` are by segment, then by measure."""
    columns = entries.columns
    tick_s = 60 if is_coarse else 1
    ticks = np.where(entries.is_dated, columns["time_s"] // tick_s, 0).astype(np.int64)
    segment_ids, firsts, counts = np.unique(columns["segment_id"], return_index=True, return_counts=True)
    steps = np.diff(ticks, prepend=0)
    steps[firsts] = ticks[firsts]
    arrays = {name: _narrowed(columns[name]) for name in ("state", "life", "count")} | {"ticks": _narrowed(steps)}
    scales = {}
    for name, values in entries.values.items():
        own = np.repeat([limits.get(each, {}).get(name, np.nan) for each in segment_ids.tolist()], counts)
        scales[name], arrays[name] = _coded(values, own, MEASURES[name].is_ratio, "<u1" if is_coarse else "<u2")
    parts = {name: Part(array.dtype.name, _deflated(array.tobytes())) for name, array in arrays.items()}
    return {"tick_s": tick_s, "scales": scales}, parts


def _coded(values: Array, limits: Array, is_ratio: bool, dtype: str) -> tuple[dict[str, float], Array]:
    """Code 0 is no value. Rounding never takes a value across its limit."""
    levels, limit_levels = (np.log(np.maximum(each, _SMALLEST)) if is_ratio else each for each in (values, limits))
    is_known = np.isfinite(levels)
    least = float(levels[is_known].min())
    most = float(levels[is_known].max())
    step = max((most - least) / (np.iinfo(dtype).max - 3), 1e-4)
    low = least - step  # a spare code at each end
    codes = np.rint((levels - low) / step)
    at_limit = (limit_levels - low) / step
    codes = np.where(values >= limits, np.fmax(codes, np.floor(at_limit + 1e-6) + 1), codes)
    codes = np.where(values < limits, np.fmin(codes, np.ceil(at_limit - 1e-6) - 1), codes)
    error = math.expm1(step) if is_ratio else step
    return {"low": low, "step": step, "error": error}, np.where(is_known, codes + 1, 0).astype(dtype)


def _narrowed(numbers: Array) -> Array:
    most = int(numbers.max(initial=0))
    return numbers.astype("<u1" if most < 1 << 8 else "<u2" if most < 1 << 16 else "<u4" if most < 1 << 32 else "<f8")


def _deflated(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 4)).decode()
