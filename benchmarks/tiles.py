"""Far people in a 1080p frame: how many YOLOX-nano finds in the whole frame, in a region and in tiles, beside SAHI.

The clip of pedestrians is put into a grey frame, and every 25th frame is compared with PETS09-S2L1's ground truth. That
leaves out some far walkers, which lowers every precision.
"""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from harness import CLIP, MODELS, SCRATCH, TASUKI, configure, model_file
from peer import yolox
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction
from tracking_truth import read_sequence

Array = Any
Box = list[float]

WIDTH, HEIGHT = 1920, 1080
CLIP_WIDTH, CLIP_HEIGHT = 768, 576
GREY = 114
FRAME_STEP = 25
MIN_IOU = 0.5
THRESHOLD = 0.25
PERSON = 0
# These are the sizes of tasuki's 3 by 2 tiles.
TILE_WIDTH, TILE_HEIGHT = 739, 600


@dataclass(frozen=True)
class Placement:
    left: int
    top: int
    zoom: float = 1.0

    def size(self) -> tuple[int, int]:
        return round(CLIP_WIDTH * self.zoom), round(CLIP_HEIGHT * self.zoom)

    def region(self) -> Box:
        width, height = self.size()
        return [self.left / WIDTH, self.top / HEIGHT, (self.left + width) / WIDTH, (self.top + height) / HEIGHT]


# The targets are for the first. The others put the seams elsewhere, and the last has people taller than tiles overlap.
PLACEMENTS = {
    "trial": Placement(900, 300),
    "left": Placement(240, 200),
    "middle": Placement(576, 252),
    "corner": Placement(1152, 504),
    "large": Placement(240, 0, 1.875),
}


class Yolox(DetectionModel):  # type: ignore[misc]
    """Lets SAHI run the model through ONNX Runtime."""

    def load_model(self) -> None:
        self.model = yolox(str(MODELS / "yolox_nano.onnx"))

    def perform_inference(self, image: Array) -> None:
        self._original_predictions = self.model(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        self.size = image.shape[1::-1]

    def _create_object_prediction_list_from_original_predictions(
        self, shift_amount_list: Any = None, full_shape_list: Any = None
    ) -> None:
        predictions = []
        for found in self._original_predictions:
            left, top, width, height = found["box"]
            corners = np.clip([left, top, left + width, top + height], 0, self.size * 2).tolist()
            if found["class_id"] == PERSON and corners[0] < corners[2] and corners[1] < corners[3]:
                shift = np.ravel(shift_amount_list).tolist()
                shape = np.ravel(full_shape_list).tolist()
                predictions.append(ObjectPrediction(corners, PERSON, "person", None, found["score"], shift, shape))
        self._object_prediction_list_per_image = [predictions]


def write_frames(folder: Path, placement: Placement) -> list[list[Box]]:
    """Returns the true boxes of each frame."""
    folder.mkdir()
    clip = cv2.VideoCapture(CLIP)
    width, height = placement.size()
    truth = []
    for number, boxes in enumerate(read_sequence("PETS09-S2L1").truth):
        _, picture = clip.read()
        if number % FRAME_STEP == 0:
            frame = np.full((HEIGHT, WIDTH, 3), GREY, np.uint8)
            frame[placement.top :, placement.left :][:height, :width] = cv2.resize(picture, (width, height))
            cv2.imwrite(str(folder / f"{number:04}.bmp"), frame)
            truth.append((boxes.corners * placement.zoom + [placement.left, placement.top] * 2).tolist())
    return truth


def by_tasuki(folder: Path, keys: str) -> list[list[Box]]:
    model = model_file("yolox_nano") + f"classes = ['person']\nthreshold = {THRESHOLD}\n{keys}"
    config = configure("backend = 'onnxruntime'", "source = 'test://'", m=model)
    lines = subprocess.check_output([TASUKI, "infer", "--quiet", config, folder]).splitlines()
    return [[found["box"] for found in json.loads(line)["detections"]] for line in lines]


def by_sahi(folder: Path) -> list[list[Box]]:
    model = Yolox(confidence_threshold=THRESHOLD)
    frames = []
    for path in sorted(folder.iterdir()):
        result = get_sliced_prediction(str(path), model, TILE_HEIGHT, TILE_WIDTH, verbose=0)
        best_first = sorted(result.object_prediction_list, key=lambda found: -found.score.value)
        frames.append([found.bbox.to_xyxy() for found in best_first])
    return frames


def iou(a: Box, b: Box) -> float:
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def report(title: str, frames: list[list[Box]], truth: list[list[Box]]) -> None:
    """Each box, best first, takes the true box that it overlaps most, if that is still free."""
    hits = 0
    for boxes, true_boxes in zip(frames, truth, strict=True):
        free = list(true_boxes)
        for box in boxes:
            overlaps = [iou(box, true_box) for true_box in free]
            if max(overlaps, default=0) >= MIN_IOU:
                free.pop(overlaps.index(max(overlaps)))
                hits += 1
    recall, precision = hits / sum(map(len, truth)), hits / sum(map(len, frames))
    print(f"  {title:<24} recall {recall:.3f}, precision {precision:.3f}")


def measure(name: str) -> None:
    placement = PLACEMENTS[name]
    folder = SCRATCH / name
    truth = write_frames(folder, placement)
    print(f"{name}: the clip at ({placement.left}, {placement.top}), {placement.zoom} times its size")
    report("the whole frame", by_tasuki(folder, ""), truth)
    report("a region", by_tasuki(folder, f"region = {placement.region()}"), truth)
    report("3 by 2 tiles", by_tasuki(folder, "tiles = [3, 2]"), truth)
    report("the same tiles in SAHI", by_sahi(folder), truth)


if __name__ == "__main__":
    names = sys.argv[1:] or list(PLACEMENTS)
    for name in names:
        if name not in PLACEMENTS:
            raise SystemExit(f"there is no placement called {name}. They are: {', '.join(PLACEMENTS)}")
    print("Targets in the trial: a region 0.9 at a precision of 0.75, and tiles 0.88 at 0.64")
    for name in names:
        measure(name)
