"""Writes small graphs into the folder that it is given: modes/ has what the test models lack, and wrong/ has faults.

A build has a cost of its own, so modes share a graph unless some TensorRT would be refused one and given the other.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import onnx

PICTURE = "float[1, 4, 6, 10] x"
GRID = "float[1, 3, 5, 2] grid"
CONSTANTS = {
    "double": np.array([1, 1, 2, 2], np.float32),
    "uneven": np.array([1, 4, 9, 7], np.int64),
    "one_row": np.array([1, 4, 1, 7], np.int64),
    "last_two": np.array([2, 3], np.int64),
    "two_sizes": np.array([12, 20], np.int64),
    "pads": np.array([0, 0, 1, 2, 0, 0, 2, 1], np.int64),
    "other_pads": np.array([0, 0, 2, 1, 0, 0, 1, 2], np.int64),
    "two_pads": np.array([1, 2, 2, 1], np.int64),
    "three": np.array([3], np.int64),
    "many": np.array([5000], np.int64),
    "odd_axes": np.array([1, -1], np.int64),
    "half": np.array(0.5, np.float32),
    "row": np.linspace(1, 2, 10, dtype=np.float32),
    "plane": np.linspace(1, 2, 60, dtype=np.float32).reshape(6, 10),
    "bias": np.linspace(-1, 1, 4, dtype=np.float32),
    "kernel": np.linspace(-1, 1, 144, dtype=np.float32).reshape(4, 4, 3, 3),
    "int8_kernel": np.arange(-72, 72, dtype=np.int8).reshape(4, 4, 3, 3),
    "int32_bias": np.arange(4, dtype=np.int32),
    "step": np.array(0.02, np.float32),
    "steps": np.full(4, 0.01, np.float32),
    "bias_steps": np.full(4, 0.0002, np.float32),
    "int8_zero": np.array(0, np.int8),
    "int8_zeros": np.zeros(4, np.int8),
    "int8_offset": np.array(-128, np.int8),
    "int32_zeros": np.zeros(4, np.int32),
    "uint8_middle": np.array(128, np.uint8),
}


def model(opset: int, nodes: list[str], inputs: str = PICTURE) -> onnx.ModelProto:
    """The nodes are in ONNX's text format. What no node reads is an output, and # stands for the node's number."""
    body = "\n".join(node.replace("#", str(number)) for number, node in enumerate(nodes))
    result = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> small ({inputs}) => () {{{body}}}')
    graph = result.graph
    read = {name for node in graph.node for name in node.input}
    graph.initializer.extend(onnx.numpy_helper.from_array(CONSTANTS[name], name) for name in CONSTANTS if name in read)
    inferred = onnx.shape_inference.infer_shapes(result, strict_mode=True).graph.value_info
    graph.output.extend(value for value in inferred if value.name not in read)
    return result


def grid_samples(opset: int, modes: list[str]) -> onnx.ModelProto:
    """Each padding comes only once, since the rewritten form of one node takes long to build."""
    nodes = [
        f'y# = GridSample <mode = "{mode}", padding_mode = "{padding}", align_corners = {number % 2}> (x, grid)'
        for number, (mode, padding) in enumerate(zip(itertools.cycle(modes), ["zeros", "border", "reflection"]))
    ]
    return model(opset, [*nodes, "y# = GridSample (x, grid)"], f"{PICTURE}, {GRID}")


def resizes() -> dict[str, onnx.ModelProto]:
    def node(mode: str, transformation: str, more: str = "", size: str = ", uneven") -> str:
        return f'y# = Resize <mode = "{mode}", coordinate_transformation_mode = "{transformation}"{more}> (x, , {size})'

    transformations = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    roundings = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
    nearest = [
        node("nearest", transformation, f', nearest_mode = "{rounding}"')
        for transformation, rounding in itertools.product(transformations, roundings)
    ]
    linear = [
        node("linear", transformation, size=size)
        for transformation, size in itertools.product(transformations, [", uneven", ", one_row"])
    ]
    doubling = [
        node("nearest", "half_pixel", size="double"),
        node("nearest", "asymmetric", ', nearest_mode = "floor"', "double"),
        node("linear", "asymmetric", size="double"),
    ]
    cubic = [node("cubic", "half_pixel"), node("cubic", "align_corners", ", cubic_coeff_a = -0.5, exclude_outside = 1")]
    old_modes = ["nearest", "linear"]
    return {
        "resize": model(13, nearest + linear),
        "resize-doubling": model(13, doubling),
        "resize-cubic": model(13, cubic),
        "resize-axes": model(18, [node("linear", "asymmetric", ", axes = [2, 3]", ", two_sizes")]),
        "resize-10": model(10, [f'y# = Resize <mode = "{mode}"> (x, double)' for mode in old_modes]),
        "upsample-9": model(9, [f'y# = Upsample <mode = "{mode}"> (x, double)' for mode in old_modes]),
    }


def windows() -> onnx.ModelProto:
    forms = ["ceil_mode = 0", "ceil_mode = 1", "pads = [1, 1, 1, 1]", "pads = [0, 0, 1, 1]"]
    forms += ['auto_pad = "SAME_UPPER"', 'auto_pad = "SAME_LOWER"']
    pools = ["MaxPool <", "AveragePool <", "AveragePool <count_include_pad = 1, "]
    nodes = [f"y# = {pool}kernel_shape = [3, 3], strides = [2, 2], {form}> (x)" for pool in pools for form in forms]
    nodes += [f"y# = Conv <strides = [2, 2], {form}> (x, kernel)" for form in forms[2:]]
    nodes += ["y# = Conv <dilations = [2, 1]> (x, kernel)", "y# = GlobalMaxPool (x)", "y# = GlobalAveragePool (x)"]
    return model(13, nodes)


def reductions(opset: int) -> onnx.ModelProto:
    nodes = []
    for number, kind in enumerate(["L1", "L2", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]):
        if opset >= (13 if kind == "Sum" else 18):
            nodes.append(f"y# = Reduce{kind} <keepdims = {number % 2}> (x, odd_axes)")
        else:
            nodes.append(f"y# = Reduce{kind} <keepdims = {number % 2}, axes = [1, -1]> (x)")
    return model(opset, [*nodes, "y# = ReduceMean (x)"])


def softmaxes(opset: int) -> onnx.ModelProto:
    axes = ["", "<axis = 1>", "<axis = 2>", "<axis = -1>"]
    return model(opset, [f"y# = {operator} {axis} (x)" for operator in ["Softmax", "LogSoftmax"] for axis in axes])


def quantised(zero: str, weights: list[str]) -> onnx.ModelProto:
    """Two convolutions, so that it can be cut. `weights` makes their kernel `w` and their bias `b`."""

    def rounded(source: str, result: str) -> list[str]:
        return [
            f"{result}_q = QuantizeLinear ({source}, step, {zero})",
            f"{result} = DequantizeLinear ({result}_q, step, {zero})",
        ]

    nodes = [*weights, *rounded("x", "a"), "c = Conv <pads = [1, 1, 1, 1]> (a, w, b)", "r = Relu (c)"]
    return model(13, [*nodes, *rounded("r", "d"), "y = Conv (d, w, b)"])


def modes() -> dict[str, onnx.ModelProto]:
    paddings = [f'y# = Pad <mode = "{mode}"> (x, pads)' for mode in ["constant", "edge", "reflect"]]
    directions = [f"y#, i# = TopK <largest = {side}, axis = {axis}> (x, three)" for side in (0, 1) for axis in (-1, 2)]
    extremes = ["y# = ArgMax <axis = 1> (x)", "y# = ArgMin <axis = -1, keepdims = 0> (x)"]
    normalisations = [
        "y# = LayerNormalization (x, row, row)",
        "y# = LayerNormalization <axis = 2, epsilon = 0.001> (x, plane, plane)",
    ]
    # PyTorch's exports keep the weights as floats, and ONNX Runtime's quantiser stores them as integers.
    float_kernel = [
        "w_q = QuantizeLinear <axis = 0> (kernel, steps, int8_zeros)",
        "w = DequantizeLinear <axis = 0> (w_q, steps, int8_zeros)",
    ]
    integer_kernel = "w = DequantizeLinear <axis = 0> (int8_kernel, steps, int8_zeros)"
    float_bias = "b = Identity (bias)"
    integer_bias = "b = DequantizeLinear <axis = 0> (int32_bias, bias_steps, int32_zeros)"
    return resizes() | {
        "grid-sample-16": grid_samples(16, ["bilinear", "nearest"]),
        "grid-sample-20": grid_samples(20, ["linear", "nearest"]),
        "grid-sample-cubic-16": grid_samples(16, ["bicubic"]),
        "grid-sample-cubic-20": grid_samples(20, ["cubic"]),
        "top-k": model(13, directions),
        "arg-max": model(13, extremes),
        "arg-max-last": model(13, ["y = ArgMax <axis = 1, select_last_index = 1> (x)"]),
        "pad": model(13, [*paddings, "y# = Pad (x, pads, half)"]),
        "pad-axes": model(18, ['y = Pad <mode = "edge"> (x, two_pads, , last_two)']),
        "pad-wrap": model(19, ['y = Pad <mode = "wrap"> (x, pads)']),
        "windows": windows(),
        "reductions-13": reductions(13),
        "reductions-18": reductions(18),
        "softmax-11": softmaxes(11),
        "softmax-13": softmaxes(13),
        "layer-normalization": model(17, normalisations),
        "gelu": model(20, ["y# = Gelu (x)", 'y# = Gelu <approximate = "tanh"> (x)']),
        "quantised-float-kernel": quantised("int8_zero", [*float_kernel, float_bias]),
        "quantised-integer-kernel": quantised("int8_zero", [integer_kernel, float_bias]),
        "quantised-integer-bias": quantised("int8_zero", [integer_kernel, integer_bias]),
        "quantised-offset": quantised("int8_offset", [integer_kernel, float_bias]),
        "quantised-unsigned": quantised("uint8_middle", [integer_kernel, float_bias]),
    }


def wrong() -> dict[str, onnx.ModelProto]:
    inputs = f"{PICTURE}, {GRID}"
    sample = "y = GridSample (x, grid)"
    missing_input = model(16, [sample], inputs)
    missing_input.graph.node[0].input[1] = "absent"
    return {
        "sample": model(16, [sample], inputs),
        "missing-input": missing_input,
        "other-padding": model(16, ['y = GridSample <padding_mode = "border"> (x, grid)'], inputs),
        "other-shape": model(16, [sample], f"{PICTURE}, float[1, 5, 3, 2] grid"),
        "pads": model(13, ["y = Pad (x, pads)"]),
        "other-pads": model(13, ["y = Pad (x, other_pads)"]),
        "new-name": model(20, ['y = GridSample <mode = "linear"> (x, grid)'], inputs),
        "too-many": model(13, ["y, i = TopK (x, many)"], "float[1, 9000] x"),
    }


def main() -> None:
    for kind, models in {"modes": modes(), "wrong": wrong()}.items():
        folder = Path(sys.argv[1], kind)
        folder.mkdir()
        for name, small in models.items():
            onnx.save(small, folder / f"{name}.onnx")


if __name__ == "__main__":
    main()
