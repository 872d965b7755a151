"""Tells an ONNX graph's precision from its protobuf fields, because a board has no onnx package."""

_GRAPH, _NODE, _OP_TYPE, _INITIALIZER, _DATA_TYPE, _FLOAT16 = 7, 1, 4, 5, 2, 10


def kind_of(model):
    (graph,) = _values(model, _GRAPH)
    if any(b"QuantizeLinear" in _values(node, _OP_TYPE) for node in _values(graph, _NODE)):
        return "int8"
    return "fp16" if any(_FLOAT16 in _values(each, _DATA_TYPE) for each in _values(graph, _INITIALIZER)) else "fp32"


def _values(message, field):
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 == 0:
            value, at = _varint(message, at)
        else:
            size, at = _varint(message, at) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], at)
            value, at = message[at : at + size], at + size
        if key >> 3 == field:
            yield value


def _varint(message, at):
    value = shift = 0
    while message[at] & 128:
        value, shift, at = value | (message[at] & 127) << shift, shift + 7, at + 1
    return value | message[at] << shift, at + 1
