"""A model before tasuki has changed it, with the shapes and the small values that a run on ONNX Runtime finds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime

Shape = tuple[int, ...]

# Lists of axes, pads and scales are no longer than this.
MAX_KEPT_VALUES = 16


@dataclass
class Node:
    operator: str
    opset: int
    attributes: dict[str, Any]
    outputs: list[str]
    input_shape: Shape
    output_shape: Shape
    # Each input's values, or None for an input that is absent or large.
    inputs: list[list[Any] | None]

    def input(self, index: int) -> list[Any] | None:
        return self.inputs[index] if index < len(self.inputs) else None


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    values = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def every_tensor(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    graph = model.graph
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    inputs = {}
    for port in graph.input:
        tensor = port.type.tensor_type
        element = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        inputs[port.name] = np.ones([axis.dim_value for axis in tensor.shape.dim], element)
    names = [name for node in graph.node for name in node.output if name]
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return weights | inputs | dict(zip(names, session.run(names, inputs), strict=True))


class Original:
    def __init__(self, path: str) -> None:
        model = onnx.load(path)
        opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
        tensors = every_tensor(model)
        values = {name: tensor.ravel().tolist() for name, tensor in tensors.items() if tensor.size <= MAX_KEPT_VALUES}
        self.shapes: dict[str, Shape] = {name: tensor.shape for name, tensor in tensors.items()}
        # Each node is here under the name of each of its outputs.
        self.nodes: dict[str, Node] = {}
        for node in model.graph.node:
            if not node.input or node.input[0] not in tensors or node.output[0] not in tensors:
                continue
            described = Node(
                operator=node.op_type,
                opset=opset,
                attributes=attributes_of(node),
                outputs=list(node.output),
                input_shape=self.shapes[node.input[0]],
                output_shape=self.shapes[node.output[0]],
                inputs=[values.get(name) for name in node.input],
            )
            self.nodes |= dict.fromkeys(node.output, described)
