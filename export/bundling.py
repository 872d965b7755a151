"""A folder of checkpoints to a bundle. A lower precision is kept only if it costs little accuracy."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from railedge.edge.predictions.life_model import LifeModel
from railedge.edge.predictions.manifest import PRECISIONS, Graph, Manifest, Precision, StoredFile
from railedge.edge.predictions.trend_model import TrendModel
from railedge.edge.runtimes.bundle import INPUT, OUTPUT, write_bundle
from railedge.edge.runtimes.onnx_runner import OnnxRunner
from railedge.edge.runtimes.runner import latencies_ms, rms
from railedge.export import graphs
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.tables import table
from railedge.train.datasets.life import Dataset, labelled, unseen_lives
from railedge.train.fitting.checkpoints import Checkpoint, LifeNotes, Models, TrendNotes
from railedge.train.fitting.examples import Sample, life_sample, origins_of, trend_sample
from railedge.train.fitting.loop import predict

_REFERENCE_EXAMPLES = 16
# What an engine may add to its graph's own RMS error, as a share of the outputs' size. A GPU sums in another order.
_SLACK = {"fp32": 2e-4, "fp16": 1e-3, "int8": 1e-3}
_HEADINGS = ("network", "precision", "kB", "largest error", "RMSE rise", "allowed", "CPU ms", "")

_LIFE_RISE = {"fp16": 0.002, "int8": 0.005}  # of the RMSE of life_left
_FP32_ERROR = 1e-4  # of the largest output, or of 1
_TREND_RISE = 0.02  # as a share of the RMSE, at any step ahead


def export_bundle(models: Models, out: Path, held_out: Dataset | None = None) -> str:
    """Gives the table of what was tried. Without held-out lives, the gate takes passes that calibration did not."""
    samples = _unseen_samples(models, held_out) if held_out else {}
    packer = _Packer()
    entries = {
        name: packer.pack(name, checkpoint, samples.get(name))
        for name, checkpoint in (("life", models.life), ("trend", models.trend))
        if checkpoint
    }
    manifest = Manifest.model_validate({"domain": models.chi.domain, "chi": models.chi.fit, **entries})
    write_bundle(out, manifest, packer.files)
    source = "held-out lives" if held_out else "training passes that did not calibrate INT8"
    title = f"Against PyTorch, on {source}. Times are this machine's, with ONNX Runtime on one core"
    return table(title, _HEADINGS, packer.rows) if entries else "The bundle has the CHI fit, and no network."


@dataclass
class _Packer:
    files: dict[str, bytes] = field(default_factory=dict)
    rows: list[list[object]] = field(default_factory=list)

    def pack(
        self, name: str, checkpoint: Checkpoint[LifeNotes] | Checkpoint[TrendNotes], unseen: Sample | None
    ) -> dict[str, Any]:
        notes, own = checkpoint.notes, checkpoint.sample
        calibration, checked = (own, unseen) if unseen else (own.part(slice(0, None, 2)), own.part(slice(1, None, 2)))
        exact = predict(checkpoint.network, checked.inputs)
        fp32 = graphs.to_fp32(checkpoint.network, own.inputs[0])
        lowered = fp32, graphs.to_fp16(fp32), graphs.to_int8(fp32, calibration.inputs)
        shown = np.unique(np.linspace(0, len(exact) - 1, _REFERENCE_EXAMPLES).astype(int))
        scale = max(1.0, rms(exact[shown]))
        kept = {}
        for precision, graph in zip(PRECISIONS, lowered, strict=True):
            runner = OnnxRunner(graph, as_written=precision != "fp32")
            outputs = np.array([runner.run(example) for example in checked.inputs])
            verdict = judge(notes.model, precision, checked, exact, outputs)
            error = float(np.abs(outputs - exact).max())
            if verdict.passed:
                stored = self._stored(f"{name}.{precision}.onnx", graph)
                tolerance = 1.5 * rms((outputs - exact)[shown]) + _SLACK[precision] * scale
                kept[precision] = Graph(**dict(stored), tolerance=tolerance)
            elif precision == "fp32":
                raise RailedgeError(f"the {name} graph is off by {error:.3g} from PyTorch. Export with another torch.")
            else:
                logger.warning(
                    f"The {name} network is left out in {precision.upper()}: its RMSE changes by {verdict.rise}, "
                    f"over the {verdict.allowed} allowed."
                )
            taken_ms = float(np.median(latencies_ms(OnnxRunner(graph), checked.inputs[shown])))
            figures = round(len(graph) / 1000), f"{error:.1e}", verdict.rise, verdict.allowed, taken_ms
            self.rows.append([name, precision.upper(), *figures, "kept" if verdict.passed else "LEFT OUT"])
        reference = io.BytesIO()
        np.savez(reference, **{INPUT: checked.inputs[shown], OUTPUT: exact[shown]})
        return {
            "graphs": kept,
            "reference": self._stored(f"{name}.reference.npz", reference.getvalue()),
            "origin": {
                "lives": len(notes.lives),
                "settings": notes.settings.model_dump(mode="json"),
                "checked_on_held_out": bool(unseen),
            },
            "model": notes.model,
        }

    def _stored(self, name: str, content: bytes) -> StoredFile:
        self.files[name] = content
        return StoredFile.of(name, content)


def _unseen_samples(models: Models, dataset: Dataset) -> dict[str, Sample]:
    lives = unseen_lives(models.chi.select(dataset).lives, models.seen)
    samples = {}
    remedy = "Give --held-out other lives, or leave it out."
    if models.life:
        model = models.life.notes.model
        started = labelled(lives, need_waveforms=model.input == "waveform")
        if not any(life.is_whole for life in started):
            raise RailedgeError(f"the held-out data has no whole life that the models never saw. {remedy}")
        samples["life"] = life_sample(model, started)
    if models.trend:
        notes = models.trend.notes
        if not (origins := origins_of(lives, models.chi.fit, notes.model.step_s, notes.settings)):
            raise RailedgeError(f"the held-out data has no life of several steps that the models never saw. {remedy}")
        samples["trend"] = trend_sample(origins)
    return samples


@dataclass(frozen=True)
class Verdict:
    passed: bool
    rise: str
    allowed: str


def judge(model: LifeModel | TrendModel, precision: Precision, sample: Sample, exact: Array, outputs: Array) -> Verdict:
    """`exact` is PyTorch's. If rounding happens to lower the error, it still counts as added noise."""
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
