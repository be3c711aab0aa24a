"""Speaks as Frigate's ZeroMQ detector does, and prints a result for each picture and each form of it.

Usage: frigate.py ENDPOINT [PICTURE...]
"""

import json
import sys

import numpy as np
import zmq
from PIL import Image

socket = zmq.Context().socket(zmq.REQ)
socket.setsockopt(zmq.RCVTIMEO, 120_000)
socket.setsockopt(zmq.LINGER, 0)
socket.connect(sys.argv[1])


def ask(header, *rest):
    socket.send_multipart([json.dumps(header).encode(), *rest])
    return socket.recv_multipart()


def detect(tensor, shape=None):
    return ask({"shape": shape or tensor.shape, "dtype": tensor.dtype.name, "model_type": "ssd"}, tensor.tobytes())


[answer] = ask({"model_request": True, "model_name": "../any.onnx"})
assert json.loads(answer) == {"model_available": True, "model_loaded": True}
[answer] = ask({"model_data": True, "model_name": "../any.onnx"}, bytes(40 << 20))
assert json.loads(answer)["model_saved"] is False
assert detect(np.zeros((1, 8, 8, 3), np.uint8), [1, 9, 8, 3])[-1] == bytes(480)

for path in sys.argv[2:]:
    rgb = np.asarray(Image.open(path).convert("RGB"))
    planes = rgb.transpose(2, 0, 1)[None]
    for tensor in (rgb[None], (planes / 255).astype(np.float32), rgb[:, :, None].astype(np.float32)):
        [answer] = detect(tensor)
        rows = np.frombuffer(answer, np.float32).reshape(20, 6).astype(float)
        assert list(rows[:, 1]) == sorted(rows[:, 1], reverse=True)
        height, width = rgb.shape[:2]
        found = [
            {
                "class_id": int(class_id),
                "score": score,
                "box": [left * width, top * height, right * width, bottom * height],
            }
            for class_id, score, top, left, bottom, right in rows
            if score > 0
        ]
        print(json.dumps({"detections": found}))
