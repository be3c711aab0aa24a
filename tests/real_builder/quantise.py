"""quantise.py MODEL FOLDER writes the model with Q/DQ nodes, as ONNX Runtime's own quantiser makes them."""

import logging
import sys
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, quantize_static

SETTINGS = {
    # TensorRT can keep this in INT8.
    "symmetric": {"per_channel": True, "extra_options": {"ActivationSymmetric": True}},
    # The defaults give zero points that no TensorRT takes.
    "asymmetric": {},
}


class Noise(CalibrationDataReader):
    """One random picture is enough, since no value is compared."""

    def __init__(self, port: onnx.ValueInfoProto) -> None:
        shape = [axis.dim_value for axis in port.type.tensor_type.shape.dim]
        self.batches = iter([{port.name: np.random.default_rng(0).random(shape, np.float32)}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.batches, None)


def main() -> None:
    source, folder = map(Path, sys.argv[1:])
    # The quantiser warns of every model that its own tool has not prepared.
    logging.disable(logging.WARNING)
    for name, settings in SETTINGS.items():
        # Given a path, the quantiser would write a file beside it.
        model = onnx.load(source)
        quantize_static(model, folder / f"{source.stem}_{name}.onnx", Noise(model.graph.input[0]), **settings)


if __name__ == "__main__":
    main()
