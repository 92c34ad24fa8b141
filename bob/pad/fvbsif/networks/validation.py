"""Refusal of ONNX models that could read other files or never finish.

This walks protobuf's wire format and skips the weights, because importing ``onnx`` and parsing
them would delay every start. The field numbers are those of ``onnx.proto``.
"""

from collections.abc import Iterator

from .._utils.varint import read_varint

_VARINT, _LENGTH_DELIMITED = 0, 2
_BYTE_COUNT_BY_WIRE_TYPE = {1: 8, 5: 4}

# For each message, the fields that can lead to a tensor or a graph.
_CHILD_MESSAGES = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor", 15: "sparse tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 10: "tensor", 22: "sparse tensor", 23: "sparse tensor"},
    "sparse tensor": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_SUBGRAPH = "control flow (a subgraph, as of Loop, If or Scan)"
# These are refused unless their value is the integer 0, which is an embedded tensor's location.
_REFUSED_FIELDS = {
    ("model", 20): "a training graph",
    ("model", 25): "a local function",
    ("attribute", 6): _SUBGRAPH,
    ("attribute", 11): _SUBGRAPH,
    ("tensor", 13): "external data",
    ("tensor", 14): "external data",
}


def validate_onnx_graph(content: bytes, name: str) -> None:
    """Raise ValueError about the parameter ``name``, unless it is one self-contained graph."""
    try:
        _validate_message(memoryview(content), "model")
    except ValueError as error:
        raise ValueError(
            f"{name} is not a self-contained ONNX model without control flow: it has {error}."
        ) from None


def _validate_message(content: memoryview, message: str) -> None:
    for number, value in _iter_fields(content):
        if (message, number) in _REFUSED_FIELDS and value != 0:
            raise ValueError(_REFUSED_FIELDS[message, number])
        if number in _CHILD_MESSAGES[message] and isinstance(value, memoryview):
            _validate_message(value, _CHILD_MESSAGES[message][number])


def _iter_fields(content: memoryview) -> Iterator[tuple[int, int | memoryview]]:
    """Yield the number and the value of each field of a protobuf message."""
    offset = 0
    while offset < len(content):
        tag, offset = read_varint(content, offset)
        number, wire_type = divmod(tag, 8)
        # Other parsers truncate a tag to 32 bits, and would see another field.
        if tag >> 32 or wire_type not in (_VARINT, _LENGTH_DELIMITED, *_BYTE_COUNT_BY_WIRE_TYPE):
            raise ValueError("an invalid field")
        if (value := _BYTE_COUNT_BY_WIRE_TYPE.get(wire_type)) is None:
            value, offset = read_varint(content, offset)
        if wire_type == _VARINT:
            yield number, value
        elif (offset := offset + value) <= len(content):
            yield number, content[offset - value : offset]
        else:
            raise ValueError("a truncated field")
