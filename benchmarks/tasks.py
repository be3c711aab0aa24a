"""Pose, masks and more beside Ultralytics: how fast each decodes, and whether both give the same answers.

Names of benchmarks as arguments choose among them.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

from harness import MODELS, SCRATCH, TASUKI, configure

os.environ.update(YOLO_CONFIG_DIR=str(SCRATCH), YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")

import cv2
import numpy as np
import peer
import torch
from peer import Array
from PIL import Image
from ultralytics import RTDETR, YOLO

TASKS = MODELS.parent / "tasks"
BUS = TASKS / "images/bus.jpg"
IOU = 0.45


def model_path(name: str) -> str:
    return str(TASKS / f"models/{name}.onnx")


def infer(name: str, picture: Path, lines: str = "") -> Any:
    config = configure("backend = 'onnxruntime'", "source = 'test://'", m=f"file = '{model_path(name)}'\n{lines}")
    return json.loads(subprocess.check_output([TASUKI, "infer", config, "m", str(picture), "--quiet"]))


def time_decoding(decoder: str, name: str) -> None:
    """Ultralytics leaves its masks as bitmaps at the input's size. Ours are outlines at the picture's."""
    model, picture = YOLO(model_path(name), task=decoder), cv2.imread(str(BUS))
    count = len(model(picture, iou=IOU)[0])
    torch.set_num_threads(1)
    tensor = model.predictor.preprocess([picture])
    outputs = peer.session(model_path(name))(tensor.numpy())
    np.concatenate([output.ravel() for output in outputs]).tofile(SCRATCH / "data")
    ours, theirs = [], []
    for _ in range(5):
        command = [str(Path(TASUKI).with_name("examples") / "vision_benchmark"), decoder, str(SCRATCH / "data")]
        ms, found = map(float, subprocess.check_output(command).split())
        assert found == count, (found, count)
        ours.append(ms)
        for _ in range(20):
            # Its post-processing writes into the outputs.
            copies = [torch.from_numpy(output.copy()) for output in outputs]
            start = time.perf_counter()
            with torch.inference_mode():
                model.predictor.postprocess(copies if len(copies) > 1 else copies[0], tensor, [picture])
            theirs.append(1e3 * (time.perf_counter() - start))
    ratio = median(theirs) / median(ours)
    print(f"{decoder}, {count} objects: {median(ours):.3f} ms, peer {median(theirs):.3f} ms: {ratio:.1f} times as fast")


def speed() -> None:
    time_decoding("pose", "yolo11n-pose")
    time_decoding("segment", "yolov8n-seg")


def geometry_of_peer(result: Any, size: int) -> list[tuple[int, float, Array]]:
    """Class, score and points of each detection that has any area within the picture."""
    if result.obb is not None:
        boxes, points = result.obb, result.obb.xyxyxyxy.numpy()
    else:
        boxes, points = result.boxes, result.boxes.xyxy.numpy().clip(0, size).reshape(-1, 2, 2)
    if result.keypoints is not None:
        points = np.concatenate([points, result.keypoints.xy.numpy()], axis=1)
    rows = zip(boxes.cls.tolist(), boxes.conf.tolist(), points, strict=True)
    return [(int(cls), score, its) for cls, score, its in rows if result.obb is not None or (its[1] > its[0]).all()]


def agreement() -> None:
    """Random weights magnify any difference in resizing, so the picture already has the input's size."""
    size, threshold, path = 160, 0.001, SCRATCH / "small.png"
    cv2.imwrite(str(path), peer.letterbox(cv2.imread(str(BUS)), size, centred=True)[0])
    for name in ("yolov8n-obb", "yolov8n-rtdetr", "yolov8n-nms", "yolov8n-pose-nms", "yolo26n-e2e", "yolo26n-seg-e2e"):
        name = f"untrained-{name}"
        model = RTDETR(model_path(name)) if "rtdetr" in name else YOLO(model_path(name))
        theirs = geometry_of_peer(model(str(path), conf=threshold, iou=IOU, imgsz=size, max_det=1000)[0], size)
        ours = infer(name, path, f"threshold = {threshold}\niou = {IOU}")["detections"]

        def points(found: Any) -> Array:
            corners = found.get("corners") or [found["box"][:2], found["box"][2:]]
            return np.array(corners + [point[:2] for point in found.get("keypoints", [])])

        same = sum(
            any(
                found["class_id"] == cls and abs(found["score"] - score) < 1e-3 and abs(points(found) - its).max() < 0.1
                for found in ours
            )
            for cls, score, its in theirs
        )
        print(f"{name}: {len(ours)} detections, peer {len(theirs)}, of which {same} are the same within 0.1 pixel")


def embeddings() -> None:
    name = "osnet_x0_25_msmt17"
    run = peer.session(model_path(name))
    for index, (left, top, right, bottom) in enumerate(
        [(48, 396, 246, 906), (222, 405, 344, 859), (669, 392, 810, 876)]
    ):
        person = cv2.imread(str(BUS))[top:bottom, left:right]
        cv2.imwrite(str(SCRATCH / "person.png"), person)
        pixels = np.asarray(Image.open(SCRATCH / "person.png").resize((128, 256), Image.Resampling.BILINEAR)) / 255
        normalised = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        theirs = run(normalised.transpose(2, 0, 1)[None].astype(np.float32))[0][0]
        ours = infer(name, SCRATCH / "person.png", "decoder = 'embedding'")["embedding"]
        print(f"person {index}: cosine {np.dot(ours, theirs) / np.linalg.norm(theirs):.5f}")


if __name__ == "__main__":
    for benchmark in (speed, agreement, embeddings):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
