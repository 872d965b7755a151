import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from torch import nn

from railedge.edge.runtimes.bundle import load_bundle
from railedge.edge.runtimes.onnx_runner import OnnxRunner
from railedge.export import graphs
from railedge.export.bundling import export_bundle
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.datasets.load import load_dataset
from railedge.train.fitting.checkpoints import load_models


@pytest.mark.parametrize("network", ["life", "trend"])
def test_graphs_keep_to_tensorrts_rules(trained, network):
    bundle = load_bundle(trained / "bundle")
    fp16, int8 = (onnx.load_from_string(bundle.graph(network, precision)) for precision in ("fp16", "int8"))
    for model, half in ((fp16, TensorProto.FLOAT16), (int8, None)):
        assert (model.ir_version, [each.version for each in model.opset_import]) == (8, [17])
        stored = {each.name: each for each in model.graph.initializer}
        made_by = {name: node.op_type for node in model.graph.node for name in node.output}
        for node in model.graph.node:
            if node.op_type == "Conv" and half:
                assert stored[node.input[1]].data_type == half
            elif node.op_type == "Conv":
                assert [made_by[name] for name in node.input[:2]] == ["DequantizeLinear"] * 2
                assert stored[node.input[2]].data_type == TensorProto.FLOAT
            elif node.op_type == "QuantizeLinear":
                zero = numpy_helper.to_array(stored[node.input[2]])
                assert (zero.dtype, zero.any()) == (np.int8, False)
            elif node.op_type in ("LSTM", "GRU"):
                assert (stored[node.input[1]].data_type, node.input[4]) == (TensorProto.FLOAT, "")
                assert node.input[5] in stored


def test_the_gate_sees_the_rounding_of_activations_and_not_only_of_weights():
    layer = nn.Linear(1, 1)
    nn.init.ones_(layer.weight), nn.init.zeros_(layer.bias)
    example = np.float32([1 + 2**-12])
    fp32 = graphs.to_fp32(layer, example)
    assert OnnxRunner(graphs.to_fp16(fp32), as_written=True).run(example) == 1
    assert OnnxRunner(graphs.to_int8(fp32, np.float32([[12.7]])), as_written=True).run(
        np.float32([0.26])
    ) == pytest.approx(0.3)


def test_a_precision_that_fails_the_gate_is_left_out_and_says_so(rig, trained, monkeypatch, capsys):
    to_int8 = graphs.to_int8
    monkeypatch.setattr(graphs, "to_int8", lambda fp32, examples: to_int8(fp32, examples[:4] * 1e6))
    shown = export_bundle(load_models(trained / "checkpoints"), rig / "bundle")
    assert "trend network is left out in INT8" in capsys.readouterr().err
    assert shown.count("LEFT OUT") == 2
    assert load_bundle(rig / "bundle").precisions("trend") == ["fp32", "fp16"]
    assert not list((rig / "bundle").glob("*int8*"))  # nor is that of the earlier export left behind


def test_training_lives_are_not_taken_for_held_out(trained, tmp_path):
    with pytest.raises(RailedgeError, match="never saw"):
        export_bundle(load_models(trained / "checkpoints"), tmp_path, load_dataset([trained / "lives"]))


def test_a_graph_that_is_not_the_network_is_never_exported(trained, tmp_path, monkeypatch):
    class Shifted(nn.Sequential):
        def forward(self, inputs):
            return super().forward(inputs) + 0.001

    to_fp32 = graphs.to_fp32
    monkeypatch.setattr(graphs, "to_fp32", lambda network, example: to_fp32(Shifted(network).eval(), example))
    with pytest.raises(RailedgeError, match=r"off by 0\.001 from PyTorch"):
        export_bundle(load_models(trained / "checkpoints"), tmp_path)
    assert not list(tmp_path.iterdir())
