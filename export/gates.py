"""How much accuracy a lower precision may cost, in the figures that users see."""

from dataclasses import dataclass

import numpy as np

from railedge.edge.predictions.life_model import LifeModel
from railedge.edge.predictions.manifest import Precision
from railedge.edge.predictions.trend_model import TrendModel
from railedge.firmware_bridge.blocks import Array
from railedge.train.fitting.samples import Sample

_LIFE_RISE = {"fp16": 0.002, "int8": 0.005}  # of the RMSE of life_left
_FP32_ERROR = 1e-4  # of the largest output, or of 1
_TREND_RISE = 0.02  # as a share of the RMSE, at any step ahead


@dataclass(frozen=True)
class Verdict:
    passed: bool
    rise: str
    allowed: str


def judge(model: LifeModel | TrendModel, precision: Precision, sample: Sample, exact: Array, outputs: Array) -> Verdict:
    """`exact` is PyTorch's. A rounding that happens to lower the error is still charged as if it were noise."""
    if precision == "fp32":
        return Verdict(bool(np.abs(outputs - exact).max() <= _FP32_ERROR * max(1, np.abs(exact).max())), "", "")
    before, after = (_predictions(model, sample, each) for each in (exact, outputs))
    known = np.isfinite(sample.truths)
    error, measured = (_rms(each - sample.truths, known) for each in (before, after))
    rise = np.maximum(measured, np.hypot(error, _rms(after - before, np.ones_like(known)))) - error
    if isinstance(model, LifeModel):
        return Verdict(bool(rise.max() <= _LIFE_RISE[precision]), f"{rise.max():+.5f}", f"{_LIFE_RISE[precision]:g}")
    share = (rise / np.maximum(error, 1e-3))[known.any(axis=0)].max()
    return Verdict(bool(share <= _TREND_RISE), f"{share:+.2%}", f"{_TREND_RISE:.0%}")


def _predictions(model: LifeModel | TrendModel, sample: Sample, outputs: Array) -> Array:
    if isinstance(model, LifeModel):
        return np.asarray(model.estimate_each(outputs, sample.ages_s)[1][:, None])
    return np.asarray(model.estimate(outputs, sample.inputs)[1])


def _rms(errors: Array, counted: Array) -> Array:
    return np.asarray(np.sqrt(np.square(np.where(counted, errors, 0)).sum(axis=0) / counted.sum(axis=0).clip(1)))
