"""Writes the tiny ONNX files that the tests of the C library run. Usage: write_models.py FOLDER

It encodes them itself, so that those tests need only Python's standard library. The fields' numbers are onnx.proto's.
"""

import sys
from pathlib import Path

FLOAT32, UINT8, INT32, INT64, BOOL, FLOAT16 = 1, 2, 6, 7, 9, 10


def varint(number: int) -> bytes:
    if number < 128:
        return bytes([number])
    return bytes([number % 128 + 128]) + varint(number // 128)


def field(number: int, content: int | str | bytes) -> bytes:
    if isinstance(content, int):
        return varint(number << 3) + varint(content)
    if isinstance(content, str):
        content = content.encode()
    return varint(number << 3 | 2) + varint(len(content)) + content


def port(name: str, element: int, shape: list[int]) -> bytes:
    axes = b"".join(field(1, field(1, extent)) for extent in shape)
    tensor_type = field(1, element) + field(2, axes)
    return field(1, name) + field(2, field(1, tensor_type))


def node(operator: str, inputs: list[str], output: str) -> bytes:
    return b"".join(field(1, name) for name in inputs) + field(2, output) + field(3, output) + field(4, operator)


def cast(source: str, output: str, element: int) -> bytes:
    integer_attribute = 2
    attribute = field(1, "to") + field(3, element) + field(20, integer_attribute)
    return node("Cast", [source], output) + field(5, attribute)


def model(inputs: list[bytes], nodes: list[bytes], outputs: list[bytes]) -> bytes:
    graph = b"".join(field(1, each) for each in nodes) + field(2, "test")
    graph += b"".join(field(11, each) for each in inputs)
    graph += b"".join(field(12, each) for each in outputs)
    ir_version, opset = 7, 13
    return field(1, ir_version) + field(7, graph) + field(8, field(2, opset))


def mean_colour(side: int) -> bytes:
    """Gives the mean of each of a picture's three channels."""
    nodes = [node("GlobalAveragePool", ["image"], "pooled"), node("Flatten", ["pooled"], "mean")]
    return model([port("image", FLOAT32, [1, 3, side, side])], nodes, [port("mean", FLOAT32, [1, 3])])


def sums() -> bytes:
    """Takes six types of input. It gives the sum of the two of floats, and the sum of the other four."""
    types = {"floats": FLOAT32, "halves": FLOAT16, "longs": INT64, "ints": INT32, "bytes": UINT8, "flags": BOOL}
    nodes = [
        cast("halves", "wide_halves", FLOAT32),
        node("Add", ["floats", "wide_halves"], "float_sum"),
        cast("ints", "wide_ints", INT64),
        cast("bytes", "wide_bytes", INT64),
        cast("flags", "wide_flags", INT64),
        node("Add", ["longs", "wide_ints"], "first_two"),
        node("Add", ["wide_bytes", "wide_flags"], "last_two"),
        node("Add", ["first_two", "last_two"], "integer_sum"),
    ]
    inputs = [port(name, element, [1, 3]) for name, element in types.items()]
    return model(inputs, nodes, [port("float_sum", FLOAT32, [1, 3]), port("integer_sum", INT64, [1, 3])])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "small.onnx").write_bytes(mean_colour(16))
    (folder / "large.onnx").write_bytes(mean_colour(320))
    (folder / "sums.onnx").write_bytes(sums())
