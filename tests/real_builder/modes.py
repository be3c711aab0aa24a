"""For each operator whose mode can be mistaken: what the ONNX node means, beside what its parsed layers say."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import tensorrt_rtx_bindings as trt
from original import Node

HALF = Fraction(1, 2)
LAYER_CLASSES = {
    "ACTIVATION": trt.IActivationLayer,
    "CONVOLUTION": trt.IConvolutionLayer,
    "GRID_SAMPLE": trt.IGridSampleLayer,
    "NORMALIZATION": trt.INormalizationLayer,
    "POOLING": trt.IPoolingLayer,
    "REDUCE": trt.IReduceLayer,
    "RESIZE": trt.IResizeLayer,
    "SLICE": trt.ISliceLayer,
    "SOFTMAX": trt.ISoftMaxLayer,
    "TOPK": trt.ITopKLayer,
}
REDUCTIONS = {
    "GlobalAveragePool": "AVG",
    "GlobalMaxPool": "MAX",
    "ReduceL1": "SUM",
    "ReduceL2": "SUM",
    "ReduceMax": "MAX",
    "ReduceMean": "AVG",
    "ReduceMin": "MIN",
    "ReduceProd": "PROD",
    "ReduceSum": "SUM",
    "ReduceSumSquare": "SUM",
}
ROUNDINGS: dict[str, Callable[[Fraction], int]] = {
    "FLOOR": math.floor,
    "CEIL": math.ceil,
    "HALF_DOWN": lambda position: math.ceil(position - HALF),
    "HALF_UP": lambda position: math.floor(position + HALF),
}


@dataclass
class Mode:
    name: str
    meant: Any
    read: Any


@dataclass
class Layers:
    """What the parser made of one node, from the last layer to the first."""

    layers: list[trt.ILayer]
    # A rewrite finds the smallest values as the largest of their negatives, so its TopK has an output of its own.
    is_negated: bool

    def find(self, kind: str) -> Any:
        layer = next((layer for layer in self.layers if layer.type.name == kind), None)
        if layer is not None:
            # The bindings have no other way to get at a layer's own settings.
            layer.__class__ = LAYER_CLASSES[kind]
        return layer

    def get(self, kind: str) -> Any:
        layer = self.find(kind)
        if layer is None:
            raise LookupError(f"there is no {kind} among {[layer.name for layer in self.layers]}")
        return layer


def axes_in(mask: int) -> list[int]:
    return [axis for axis in range(mask.bit_length()) if mask >> axis & 1]


def grid_sample(node: Node, layers: Layers) -> Iterator[Mode]:
    layer = layers.get("GRID_SAMPLE")
    interpolation = node.attributes.get("mode", "linear").removeprefix("bi").upper()
    yield Mode("interpolation", interpolation, layer.interpolation_mode.name)
    paddings = {"zeros": "FILL", "border": "CLAMP", "reflection": "REFLECT"}
    yield Mode("padding", paddings[node.attributes.get("padding_mode", "zeros")], layer.sample_mode.name)
    yield Mode("align_corners", bool(node.attributes.get("align_corners", 0)), layer.align_corners)


def source_positions(node: Node, transformation: str, single_is_first: bool, rounding: str | None) -> list[str]:
    """Where each output pixel comes from, along each axis. A rewrite may get there by modes of other names."""
    axes = []
    for length, resized in zip(node.input_shape, node.output_shape, strict=True):
        step = Fraction(length, resized)
        if resized == 1 and (single_is_first or transformation == "ALIGN_CORNERS"):
            positions = [Fraction(0)]
        elif transformation == "ALIGN_CORNERS":
            positions = [index * Fraction(length - 1, resized - 1) for index in range(resized)]
        elif transformation == "HALF_PIXEL":
            positions = [(index + HALF) * step - HALF for index in range(resized)]
        else:
            positions = [index * step for index in range(resized)]
        if rounding is not None:
            positions = [min(max(ROUNDINGS[rounding](position), 0), length - 1) for position in positions]
        if length != resized:
            axes.append(" ".join(map(str, positions)))
    return axes


def resize(node: Node, layers: Layers) -> Iterator[Mode]:
    layer = layers.get("RESIZE")
    interpolation = node.attributes.get("mode", "nearest").upper()
    yield Mode("interpolation", interpolation, layer.resize_mode.name)
    is_old = node.opset < 11
    transformation = node.attributes.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    roundings = {"floor": "FLOOR", "ceil": "CEIL", "round_prefer_floor": "HALF_DOWN", "round_prefer_ceil": "HALF_UP"}
    rounding = roundings[node.attributes.get("nearest_mode", "floor" if is_old else "round_prefer_floor")]
    is_nearest = interpolation == "NEAREST"
    meant = source_positions(
        node,
        transformation.removeprefix("pytorch_").upper(),
        single_is_first=transformation == "pytorch_half_pixel",
        rounding=rounding if is_nearest else None,
    )
    read = source_positions(
        node,
        layer.coordinate_transformation.name,
        single_is_first=layer.selector_for_single_pixel.name == "UPPER",
        rounding=layer.nearest_rounding.name if is_nearest else None,
    )
    yield Mode("choice of pixels", meant, read)
    if interpolation == "CUBIC":
        yield Mode("cubic_coeff_a", node.attributes.get("cubic_coeff_a", -0.75), layer.cubic_coeff)
        yield Mode("exclude_outside", bool(node.attributes.get("exclude_outside", 0)), bool(layer.exclude_outside))


def top_k(node: Node, layers: Layers) -> Iterator[Mode]:
    layer = layers.get("TOPK")
    takes_largest = (layer.op.name == "MAX") != layers.is_negated
    yield Mode("largest", bool(node.attributes.get("largest", 1)), takes_largest)
    yield Mode("axis", [node.attributes.get("axis", -1) % len(node.input_shape)], axes_in(layer.axes))


def arg_extreme(node: Node, layers: Layers) -> Iterator[Mode]:
    layer = layers.get("TOPK")
    yield Mode("direction", node.operator.removeprefix("Arg").upper(), layer.op.name)
    yield Mode("axis", [node.attributes.get("axis", 0) % len(node.input_shape)], axes_in(layer.axes))
    # The parser finds the last of equal values by reversing the input with a slice.
    is_reversed = layers.find("SLICE") is not None
    yield Mode("select_last_index", bool(node.attributes.get("select_last_index", 0)), is_reversed)


def pad(node: Node, layers: Layers) -> Iterator[Mode]:
    """The parser pads with a slice that starts outside its input. The shape of the result gives the trailing pads."""
    paddings = {"constant": "FILL", "edge": "CLAMP", "reflect": "REFLECT", "wrap": "WRAP"}
    layer = layers.get("SLICE")
    yield Mode("mode", paddings[node.attributes.get("mode", "constant")], layer.mode.name)
    # Pads that the graph computes are an input of the layer, whose values only the builder works out.
    if layer.num_inputs == 1 or layer.get_input(1) is None:
        rank = len(node.input_shape)
        axes = [axis % rank for axis in node.input(3) or range(rank)]
        meant = dict(zip(axes, node.attributes.get("pads") or node.input(1), strict=False))
        # A rewrite gives pads for every axis, where the original may have named only some.
        read_axes = range(rank) if len(layer.start) == rank else axes
        yield Mode("leading padding", [meant.get(axis, 0) for axis in read_axes], [-start for start in layer.start])


def window(node: Node, layer: Any) -> Iterator[Mode]:
    """The parser gives a window of one dimension a second one, which is left out here."""
    rank = len(node.input_shape) - 2
    yield Mode("strides", node.attributes.get("strides", [1] * rank), list(layer.stride_nd)[:rank])
    auto_pad = node.attributes.get("auto_pad", "NOTSET")
    if auto_pad.startswith("SAME"):
        yield Mode("auto_pad", auto_pad, layer.padding_mode.name)
        return
    rounding = "EXPLICIT_ROUND_UP" if node.attributes.get("ceil_mode", 0) else "EXPLICIT_ROUND_DOWN"
    yield Mode("rounding", rounding, layer.padding_mode.name)
    pads = list(layer.pre_padding)[:rank] + list(layer.post_padding)[:rank]
    yield Mode("pads", node.attributes.get("pads", [0] * 2 * rank), pads)


def convolution(node: Node, layers: Layers) -> Iterator[Mode]:
    layer = layers.get("CONVOLUTION")
    rank = len(node.input_shape) - 2
    yield from window(node, layer)
    yield Mode("dilations", node.attributes.get("dilations", [1] * rank), list(layer.dilation_nd)[:rank])
    yield Mode("group", node.attributes.get("group", 1), layer.num_groups)


def pool(node: Node, layers: Layers) -> Iterator[Mode]:
    layer = layers.get("POOLING")
    kernel = node.attributes["kernel_shape"]
    yield from window(node, layer)
    yield Mode("kind", node.operator.removesuffix("Pool").upper(), layer.type.name)
    yield Mode("kernel_shape", kernel, list(layer.window_size_nd)[: len(kernel)])
    if node.operator == "AveragePool":
        counts_padding = bool(node.attributes.get("count_include_pad", 0))
        yield Mode("count_include_pad", counts_padding, not layer.average_count_excludes_padding)


def reduction(node: Node, layers: Layers) -> Iterator[Mode]:
    rank = len(node.input_shape)
    axes = node.attributes.get("axes") or node.input(1)
    if node.operator.startswith("Global"):
        axes = range(2, rank)
    elif not axes:
        axes = [] if node.attributes.get("noop_with_empty_axes", 0) else range(rank)
    layer = layers.find("REDUCE")
    yield Mode("axes", sorted(axis % rank for axis in axes), [] if layer is None else axes_in(layer.axes))
    if layer is not None:
        yield Mode("operation", REDUCTIONS[node.operator], layer.op.name)
        yield Mode("keepdims", bool(node.attributes.get("keepdims", 1)), layer.keep_dims)


def softmax(node: Node, layers: Layers) -> Iterator[Mode]:
    """Before opset 13 it takes every axis from its own to the last together, so the parser reshapes its input."""
    layer = layers.get("SOFTMAX")
    is_old = node.opset < 13
    first = node.attributes.get("axis", 1 if is_old else -1) % len(node.input_shape)
    end = len(node.input_shape) if is_old else first + 1
    [axis] = axes_in(layer.axes)
    shape = tuple(layer.get_input(0).shape)
    yield Mode("number of values", math.prod(node.input_shape[first:end]), shape[axis])
    yield Mode("stride", math.prod(node.input_shape[end:]), math.prod(shape[axis + 1 :]))


def layer_normalization(node: Node, layers: Layers) -> Iterator[Mode]:
    layer = layers.get("NORMALIZATION")
    rank = len(node.input_shape)
    yield Mode("axes", list(range(node.attributes.get("axis", -1) % rank, rank)), axes_in(layer.axes))
    yield Mode("epsilon", np.float32(node.attributes.get("epsilon", 1e-5)), np.float32(layer.epsilon))


def gelu(node: Node, layers: Layers) -> Iterator[Mode]:
    curves = {"none": "GELU_ERF", "tanh": "GELU_TANH"}
    yield Mode("curve", curves[node.attributes.get("approximate", "none")], layers.get("ACTIVATION").type.name)


READERS: dict[str, Callable[[Node, Layers], Iterator[Mode]]] = dict.fromkeys(REDUCTIONS, reduction) | {
    "ArgMax": arg_extreme,
    "ArgMin": arg_extreme,
    "AveragePool": pool,
    "Conv": convolution,
    "Gelu": gelu,
    "GridSample": grid_sample,
    "LayerNormalization": layer_normalization,
    "LogSoftmax": softmax,
    "MaxPool": pool,
    "Pad": pad,
    "Resize": resize,
    "Softmax": softmax,
    "TopK": top_k,
    "Upsample": resize,
}
