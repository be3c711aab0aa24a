"""The peer: the same work as it is usually written, with OpenCV, numpy and ONNX Runtime.

Usage: peer.py flat-out VIDEO YOLOX.onnx | peer.py two-models VIDEO YOLOV8.onnx FPS RFB.onnx FPS
     | peer.py once VIDEO YOLOX.onnx [DRAWN.mp4]
"""

import json
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np
import onnxruntime

Array = Any
Boxes = list[dict[str, Any]]

cv2.setNumThreads(1)


def session(path: str) -> Callable[[Array], list[Array]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    model = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    name = model.get_inputs()[0].name
    return lambda blob: list(model.run(None, {name: blob}))


def letterbox(picture: Array, side: int, centred: bool) -> tuple[Array, float, tuple[int, int]]:
    zoom = side / max(picture.shape[:2])
    width, height = round(picture.shape[1] * zoom), round(picture.shape[0] * zoom)
    left, top = ((side - width) // 2, (side - height) // 2) if centred else (0, 0)
    resized = cv2.resize(picture, (width, height))
    borders = (top, side - height - top, left, side - width - left)
    return cv2.copyMakeBorder(resized, *borders, cv2.BORDER_CONSTANT, value=(114, 114, 114)), zoom, (left, top)


def suppress(centred: Array, class_scores: Array, zoom: float, origin: tuple[int, int]) -> Boxes:
    scores = class_scores.max(axis=1)
    keep = scores >= 0.25
    centred, scores, classes = centred[keep], scores[keep], class_scores[keep].argmax(axis=1)
    boxes = np.hstack([centred[:, :2] - centred[:, 2:] / 2 - origin, centred[:, 2:]]) / zoom
    # Moved apart, boxes of different classes cannot suppress each other.
    apart = boxes + classes[:, None] * np.array([10_000, 0, 0, 0])
    kept = cv2.dnn.NMSBoxes(apart.tolist(), scores.tolist(), 0.25, 0.45)
    return [{"class_id": int(classes[at]), "score": float(scores[at]), "box": boxes[at].tolist()} for at in kept]


def decode_yolov8(output: Array, zoom: float, origin: tuple[int, int]) -> Boxes:
    return suppress(output[0, :4].T, output[0, 4:].T, zoom, origin)


def decode_yolov8_plainly(output: Array) -> Boxes:
    rows = output[0].T
    classes = rows[:, 4:].argmax(axis=1)
    rows = rows[rows[np.arange(len(rows)), 4 + classes] >= 0.25]
    return suppress(rows[:, :4], rows[:, 4:], 1, (0, 0))


def yolov8(path: str) -> Callable[[Array], Boxes]:
    run = session(path)

    def detect(frame: Array) -> Boxes:
        padded, zoom, origin = letterbox(frame, 640, centred=True)
        return decode_yolov8(run(cv2.dnn.blobFromImage(padded, 1 / 255, swapRB=True))[0], zoom, origin)

    return detect


def yolox(path: str) -> Callable[[Array], Boxes]:
    run = session(path)
    places = [(x, y, stride) for stride in (8, 16, 32) for y in range(416 // stride) for x in range(416 // stride)]
    grid = np.array(places, np.float32)

    def detect(frame: Array) -> Boxes:
        padded, zoom, origin = letterbox(frame, 416, centred=False)
        rows = run(cv2.dnn.blobFromImage(padded))[0][0]
        centred = np.hstack([rows[:, :2] + grid[:, :2], np.exp(rows[:, 2:4])]) * grid[:, 2:]
        return suppress(centred, rows[:, 4:5] * rows[:, 5:], zoom, origin)

    return detect


def rfb(path: str) -> Callable[[Array], Boxes]:
    run = session(path)

    def detect(frame: Array) -> Boxes:
        scores, corners = run(cv2.dnn.blobFromImage(frame, 1 / 128, (320, 240), (127, 127, 127), swapRB=True))
        corners = corners[0] * np.tile(frame.shape[1::-1], 2)
        centred = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
        return suppress(centred, scores[0, :, 1:], 1, (0, 0))

    return detect


def frames(path: str) -> Iterator[Array]:
    while True:
        video = cv2.VideoCapture(path)
        while (read := video.read())[0]:
            yield read[1]


def publish(model: str, boxes: Boxes) -> None:
    sys.stdout.write(json.dumps({"model": model, "detections": boxes}) + "\n")
    sys.stdout.flush()


def ticks(fps: float) -> Iterator[None]:
    due = time.monotonic()
    while True:
        yield
        due = max(due + 1 / fps, time.monotonic())
        time.sleep(max(0, due - time.monotonic()))


def two_models(video: str, heavy: str, heavy_fps: str, light: str, light_fps: str) -> None:
    source = frames(video)
    newest = next(source)

    def keep_running(name: str, detect: Callable[[Array], Boxes], fps: float) -> None:
        for _ in ticks(fps):
            publish(name, detect(newest))

    for arguments in (("heavy", yolov8(heavy), float(heavy_fps)), ("light", rfb(light), float(light_fps))):
        threading.Thread(target=keep_running, args=arguments, daemon=True).start()
    for _ in ticks(cv2.VideoCapture(video).get(cv2.CAP_PROP_FPS)):
        newest = next(source)


def once(path: str, model: str, copy: str | None = None) -> None:
    video, detect = cv2.VideoCapture(path), yolox(model)
    size = int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))
    writer = cv2.VideoWriter(copy, cv2.VideoWriter.fourcc(*"mp4v"), video.get(cv2.CAP_PROP_FPS), size) if copy else None
    while (read := video.read())[0]:
        frame, boxes = read[1], detect(read[1])
        publish("m", boxes)
        if writer:
            for found in boxes:
                left, top, width, height = (int(value) for value in found["box"])
                cv2.rectangle(frame, (left, top, width, height), (10, 214, 255), 2)
                cv2.putText(frame, f"{found['class_id']} {found['score']:.2f}", (left, top), 0, 0.5, (10, 214, 255))
            writer.write(frame)
    if writer:
        writer.release()


if __name__ == "__main__":
    if sys.argv[1] == "once":
        once(*sys.argv[2:])
        sys.exit()
    if sys.argv[1] == "two-models":
        two_models(*sys.argv[2:])
    detector = yolox(sys.argv[3])
    for picture in frames(sys.argv[2]):
        publish("m", detector(picture))
