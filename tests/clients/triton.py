"""Triton's own client against a running appliance, with ONNX Runtime as the judge.

Usage: triton.py ADDRESS TOLERANCE NAME=FILE...
"""

import sys

import numpy as np
import onnxruntime
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

client = triton.InferenceServerClient(sys.argv[1])
tolerance = float(sys.argv[2])
files = dict(argument.split("=", 1) for argument in sys.argv[3:])
random = np.random.default_rng(1)


def made_up(port):
    kind = triton_to_np_dtype(port["datatype"])
    if np.issubdtype(kind, np.floating):
        return random.random(port["shape"]).astype(kind)
    return random.integers(0, 2 if kind is bool else 200, port["shape"]).astype(kind)


def as_inputs(ports, arrays, binary=True):
    inputs = [triton.InferInput(it["name"], list(arrays[it["name"]].shape), it["datatype"]) for it in ports]
    return [it.set_data_from_numpy(arrays[it.name()], binary_data=binary) for it in inputs]


def assert_refused(words, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except InferenceServerException as error:
        assert words in error.message(), error
    else:
        raise AssertionError(f"not refused: {words}")


assert client.is_server_live() and client.is_server_ready()
assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
assert {it["name"]: it["state"] for it in client.get_model_repository_index()} == dict.fromkeys(files, "READY")
assert not client.is_model_ready("absent")
assert_refused("shared memory", client.register_system_shared_memory, "region", "/key", 64)
assert_refused("cannot load", client.load_model, "absent")

for name, file in files.items():
    assert client.is_model_ready(name) and client.is_model_ready(name, "1") and not client.is_model_ready(name, "2")
    session = onnxruntime.InferenceSession(file)
    ports, names = client.get_model_metadata(name)["inputs"], [it.name for it in session.get_outputs()]
    assert [it["name"] for it in ports] == [it.name for it in session.get_inputs()]
    assert [it["name"] for it in client.get_model_config(name)["output"]] == names

    as_text = [triton.InferRequestedOutput(output, binary_data=False) for output in reversed(names)]
    for binary, options in [
        (True, {}),
        (False, {"outputs": as_text, "request_compression_algorithm": "deflate"}),
        (True, {"model_version": "1", "request_compression_algorithm": "gzip", "timeout": 60_000_000}),
    ]:
        arrays = {port["name"]: made_up(port) for port in ports}
        answer = client.infer(name, as_inputs(ports, arrays, binary), request_id="ours", **options)
        assert answer.get_response()["id"] == "ours"
        for output, expected in zip(names, session.run(None, arrays), strict=True):
            got = answer.as_numpy(output)
            assert (got.dtype, got.shape) == (expected.dtype, expected.shape), (name, output, got.dtype, got.shape)
            allowed = tolerance if np.issubdtype(got.dtype, np.floating) else 0
            np.testing.assert_allclose(got.astype(float), expected.astype(float), rtol=allowed, atol=allowed)

    items = [{port["name"]: made_up(port) for port in ports} for _ in range(2)]
    batch = {key: np.concatenate([item[key] for item in items]) for key in arrays}
    answer = client.infer(name, as_inputs(ports, batch))
    alone = [client.infer(name, as_inputs(ports, item)) for item in items]
    for output in names:
        expected = np.concatenate([single.as_numpy(output) for single in alone])
        np.testing.assert_array_equal(answer.as_numpy(output), expected, strict=True)

    first = ports[0]["name"]
    assert_refused("its shape is", client.infer, name, as_inputs(ports, arrays | {first: arrays[first][None]}))
    assert_refused("is missing", client.infer, name, as_inputs(ports[1:], arrays))
    assert_refused("time-out", client.infer, name, as_inputs(ports, arrays), timeout=1)
    in_shared_memory = as_inputs(ports, arrays)
    in_shared_memory[0].set_shared_memory("region", 64)
    assert_refused("shared memory", client.infer, name, in_shared_memory)
