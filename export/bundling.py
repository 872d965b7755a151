"""A folder of checkpoints to a bundle."""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn

from railedge.edge.runtimes.bundle import INPUT, MANIFEST, OUTPUT, LifeEntry, Manifest, StoredFile, TrendEntry
from railedge.edge.runtimes.onnx_runner import OnnxRunner
from railedge.edge.runtimes.runner import check_against_reference
from railedge.edge.stored import replace_file, write_record
from railedge.firmware_bridge.blocks import Array
from railedge.train.fitting.checkpoints import load_models
from railedge.train.fitting.loop import predict

_OPSET = 17  # with static shapes, every TensorRT from 10.3 parses it


def export_bundle(checkpoints: Path, out: Path) -> dict[str, tuple[int, float]]:
    """Gives each graph's size and its largest difference from PyTorch."""
    models = load_models(checkpoints)
    chi, life, trend = models.chi, models.life, models.trend
    files: dict[str, bytes] = {}
    report = {}

    def stored(name: str, content: bytes) -> StoredFile:
        files[name] = content
        return StoredFile.of(name, content)

    def entry(name: str, network: nn.Module, examples: Array) -> dict[str, Any]:
        graph, outputs, reference = _to_onnx(network, examples[:1]), predict(network, examples), io.BytesIO()
        report[name] = len(graph), check_against_reference(OnnxRunner(graph), examples, outputs)
        np.savez(reference, input=examples, output=outputs)
        return {
            "graphs": {"fp32": stored(f"{name}.fp32.onnx", graph)},
            "reference": stored(f"{name}.reference.npz", reference.getvalue()),
        }

    life_entry = LifeEntry(**entry("life", life.network, life.examples), model=life.notes.model) if life else None
    trend_entry = (
        TrendEntry(**entry("trend", trend.network, trend.examples), model=trend.notes.model) if trend else None
    )
    out.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        replace_file(out / name, content)
    # The manifest goes last, and its checksums refuse an export that was cut short.
    write_record(out / MANIFEST, Manifest(domain=chi.domain, chi=chi.fit, life=life_entry, trend=trend_entry))
    return report


def _to_onnx(network: nn.Module, example: Array) -> bytes:
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # It warns of its own deprecation and of other batch sizes. The dynamo exporter, which replaces
        # it, takes seconds for each hundred recurrent steps.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (torch.tensor(example),),
            graph,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=[OUTPUT],
            opset_version=_OPSET,
            dynamo=False,
        )
    onnx.checker.check_model(graph.getvalue())
    return graph.getvalue()
