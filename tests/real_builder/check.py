"""Puts graphs through the parser of NVIDIA's TensorRT-RTX, and with --build through its builder. Neither needs a GPU.

Each line of standard input names two files: {"graph": what tasuki hands over, "original": the model that it came from}.
Each line of standard output answers one: {"faults": [...], "read_back": the operators compared, "builds": 0 or 1}.
"""

import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import modes
import onnx
import tensorrt_rtx_bindings as trt
from original import Original

ELEMENT_TYPES = {
    onnx.TensorProto.FLOAT: trt.DataType.FLOAT,
    onnx.TensorProto.FLOAT16: trt.DataType.HALF,
    onnx.TensorProto.INT8: trt.DataType.INT8,
    onnx.TensorProto.UINT8: trt.DataType.UINT8,
    onnx.TensorProto.INT32: trt.DataType.INT32,
    onnx.TensorProto.INT64: trt.DataType.INT64,
    onnx.TensorProto.BOOL: trt.DataType.BOOL,
}


@dataclass
class Reply:
    faults: list[str] = field(default_factory=list)
    read_back: list[str] = field(default_factory=list)
    builds: int = 0


class ErrorLog(trt.ILogger):
    def __init__(self) -> None:
        super().__init__()
        self.errors: list[str] = []

    def log(self, severity: trt.ILogger.Severity, message: str) -> None:
        if severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR):
            self.errors.append(message)


class ParsedGraph:
    """Finds the layers that the parser made of each node, by the names of the node's tensors."""

    def __init__(self, network: trt.INetworkDefinition, graph: onnx.GraphProto) -> None:
        self.producers = {
            layer.get_output(index).name: layer for layer in network for index in range(layer.num_outputs)
        }
        self.onnx_names = {name for node in graph.node for name in node.output}

    def layers_of(self, node: onnx.NodeProto) -> list[trt.ILayer]:
        layers = {}
        pending = list(node.output)
        while pending:
            layer = self.producers.get(pending.pop())
            if layer is None or layer.name in layers:
                continue
            layers[layer.name] = layer
            inputs = (layer.get_input(index) for index in range(layer.num_inputs))
            pending += [tensor.name for tensor in inputs if tensor is not None and tensor.name not in self.onnx_names]
        return list(layers.values())


def original_name(name: str) -> str:
    """tasuki adds to a tensor's name when it gives it a type for TensorRT 11, or passes it to the NMS on the CPU."""
    return re.sub(r"(/tasuki_(fp16|fp32|to_cpu))+$", "", name)


def ports_of(network: trt.INetworkDefinition) -> list[trt.ITensor]:
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    return inputs + [network.get_output(index) for index in range(network.num_outputs)]


def port_faults(network: trt.INetworkDefinition, graph: onnx.GraphProto) -> Iterator[str]:
    weights = {tensor.name for tensor in graph.initializer}
    declared = [port for port in graph.input if port.name not in weights] + list(graph.output)
    parsed = {tensor.name: tensor for tensor in ports_of(network)}
    if set(parsed) != {port.name for port in declared}:
        yield f"the inputs and outputs are read as {list(parsed)}, and are {[port.name for port in declared]}"
        return
    for port in declared:
        tensor = parsed[port.name]
        element = ELEMENT_TYPES[port.type.tensor_type.elem_type]
        if tensor.dtype != element:
            yield f"{port.name!r} is read as {tensor.dtype}, and is declared as {element}"
        if -1 in tuple(tensor.shape):
            yield f"{port.name!r} is read with the open shape {tensor.shape}"


def shape_faults(network: trt.INetworkDefinition, original: Original) -> Iterator[str]:
    """Inside the graph, the parser may leave a length for the builder to work out, and gives -1 for it."""
    results = [layer.get_output(index) for layer in network for index in range(layer.num_outputs)]
    for name, read in {tensor.name: tuple(tensor.shape) for tensor in ports_of(network) + results}.items():
        meant = original.shapes.get(original_name(name), read)
        if len(read) != len(meant) or any(length not in (-1, true) for length, true in zip(read, meant, strict=True)):
            yield f"{name!r} is read with the shape {read}, and has {meant} in the original"


def read_back(network: trt.INetworkDefinition, graph: onnx.GraphProto, original: Original, reply: Reply) -> None:
    """A node that a rewrite has made of other operators has no layer to compare. Rewrites are proved on the CPU."""
    parsed = ParsedGraph(network, graph)
    for node in graph.node:
        if node.op_type not in modes.READERS:
            continue
        names = [original_name(name) for name in node.output]
        source = next((original.nodes[name] for name in names if name in original.nodes), None)
        if source is None or source.operator != node.op_type:
            continue
        layers = modes.Layers(parsed.layers_of(node), is_negated=names[0] != source.outputs[0])
        reply.read_back.append(node.op_type)
        reply.faults += [
            f"the {node.op_type} that makes {names[0]!r}: its {mode.name} is read as {mode.read}, and means {mode.meant}"
            for mode in modes.READERS[node.op_type](source, layers)
            if mode.read != mode.meant
        ]


def outline(network: trt.INetworkDefinition) -> str:
    """Each layer's kind, with the names, types and shapes of the tensors that it reads and makes."""

    def described(tensor: trt.ITensor) -> str:
        return f"{tensor.name} {tensor.dtype} {tensor.shape}"

    lines = [described(port) for port in ports_of(network)]
    for layer in network:
        inputs = [layer.get_input(index) for index in range(layer.num_inputs)]
        outputs = [described(layer.get_output(index)) for index in range(layer.num_outputs)]
        lines.append(f"{layer.type} {[tensor and tensor.name for tensor in inputs]} {outputs}")
    return "\n".join(lines)


def can_build(builder: trt.Builder, network: trt.INetworkDefinition) -> bool:
    # The shim asks for the same layout.
    for tensor in ports_of(network):
        tensor.allowed_formats = 1 << int(trt.TensorFormat.LINEAR)
    config = builder.create_builder_config()
    config.max_aux_streams = 0
    # Of the GPUs that this builder knows, this is the nearest to an Orin's 8.7.
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM86, 0)
    return builder.build_serialized_network(network, config) is not None


def check(builder: trt.Builder, log: ErrorLog, data: bytes, original: Original, built: set[str] | None) -> Reply:
    """`built` has the outlines of this model's networks that have been built. With None, nothing is built."""
    log.errors.clear()
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, log)
    if not parser.parse(data):
        errors = [str(parser.get_error(index)).replace("\n", " ") for index in range(parser.num_errors)]
        return Reply([f"the parser refuses it: {' '.join(errors)}"])
    graph = onnx.load_from_string(data).graph
    reply = Reply([*port_faults(network, graph), *shape_faults(network, original)])
    read_back(network, graph, original, reply)
    if built is None:
        return reply
    # The files for two versions often differ only in what the parser drops, and a build takes up to several seconds.
    layers = outline(network)
    if layers in built:
        return reply
    reply.builds = 1
    if can_build(builder, network):
        built.add(layers)
    else:
        reply.faults.append(f"the builder refuses it: {' '.join(log.errors)}")
    return reply


def main() -> None:
    # What the libraries print must not get among the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    log = ErrorLog()
    builder = trt.Builder(log)
    original_path = None
    for line in sys.stdin:
        request = json.loads(line)
        if request["original"] != original_path:
            original_path = request["original"]
            original = Original(original_path)
            built = set() if "--build" in sys.argv else None
        reply = check(builder, log, Path(request["graph"]).read_bytes(), original, built)
        reply.faults = [f"TensorRT-RTX {trt.__version__}: {fault}" for fault in reply.faults]
        print(json.dumps(asdict(reply)), file=replies, flush=True)


if __name__ == "__main__":
    main()
