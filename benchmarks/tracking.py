"""Tracks and line counts against MOT15's ground truth, beside two ByteTracks on the same boxes."""

import json
import math
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import motmetrics
import numpy as np
import supervision as sv
from harness import MODELS, SCRATCH, TASUKI

# It would otherwise look for the internet, and keep its settings in the home folder.
os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=str(SCRATCH))

SEQUENCE = MODELS.parent / "tasks/tracking/TUD-Stadtmitte"
THRESHOLD, (WIDTH, HEIGHT) = 0.4, (640, 480)
# Upright, across the whole frame.
LINES = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]

Array = Any
# For each frame, rows of left, top, right, bottom, and then a score or an id.
Frames = list[Array]


@dataclass
class Tracked:
    frames: Frames
    ms: float
    # Only tasuki counts by itself.
    crossings: list[int] | None = None


def read(name: str, last_column: int) -> Frames:
    rows = np.loadtxt(SEQUENCE / name, delimiter=",")
    rows[:, 4:6] += rows[:, 2:4]
    return [rows[rows[:, 0] == frame][:, [2, 3, 4, 5, last_column]] for frame in range(1, int(rows[:, 0].max()) + 1)]


def tasuki(frames: Frames, fps: float) -> Tracked:
    lines = [[[x, 1], [x, 0]] for x in LINES]
    boxes = [frame.tolist() for frame in frames]
    scene = {"size": [WIDTH, HEIGHT], "fps": fps, "threshold": THRESHOLD, "lines": lines, "frames": boxes}
    (SCRATCH / "scene.json").write_text(json.dumps(scene))
    program = Path(TASUKI).parent / "examples/tracking_benchmark"
    answer = json.loads(subprocess.check_output([program, SCRATCH / "scene.json"]))
    # The peers too leave out a track until it counts.
    rows = [[[*it["box"], it["track_id"]] for it in frame if "tentative" not in it] for frame in answer["frames"]]
    crossings = [count for line in answer["counts"] for count in (line["in"], line["out"])]
    return Tracked([np.reshape(frame, (-1, 5)) for frame in rows], answer["ms"], crossings)


def timed(update: Callable[[Any], Any], inputs: list[Any]) -> tuple[list[Any], float]:
    start = time.perf_counter()
    outputs = [update(detections) for detections in inputs]
    return outputs, 1e3 * (time.perf_counter() - start) / len(inputs)


def supervision(frames: Frames, fps: float) -> Tracked:
    # It starts tracks 0.1 above its threshold, and counts its buffer in thirtieths of a second.
    tracker = sv.ByteTrack(track_activation_threshold=THRESHOLD - 0.1, lost_track_buffer=45, frame_rate=math.ceil(fps))
    inputs = [sv.Detections(xyxy=frame[:, :4], confidence=frame[:, 4]) for frame in frames]
    outputs, ms = timed(tracker.update_with_detections, inputs)
    return Tracked([np.column_stack([output.xyxy, output.tracker_id]) for output in outputs], ms)


def ultralytics(frames: Frames, _fps: float) -> Tracked:
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers.byte_tracker import BYTETracker
    from ultralytics.utils import ROOT, YAML, IterableSimpleNamespace

    tracker = BYTETracker(IterableSimpleNamespace(**YAML.load(ROOT / "cfg/trackers/bytetrack.yaml")))
    inputs = [Boxes(np.column_stack([frame, np.zeros(len(frame))]), (HEIGHT, WIDTH)) for frame in frames]
    outputs, ms = timed(tracker.update, inputs)
    return Tracked([np.reshape(output, (-1, 8))[:, :5] for output in outputs], ms)


def crossings(frames: Frames) -> list[int]:
    """In and out for each line, by tasuki's rule, so that the tracks are all that differs."""
    rows, counts = np.vstack(frames), []
    tracks = [rows[rows[:, 4] == track] for track in np.unique(rows[:, 4])]
    for x in LINES:
        steps = []
        for left, top, right, bottom, _ in (track.T for track in tracks):
            offsets = (left + right) / 2 - x * WIDTH
            settled = [offsets[0], *offsets[abs(offsets) > (bottom - top) / 4], offsets[-1]]
            steps += list(pairwise(offset > 0 for offset in settled))
        counts += [steps.count((False, True)), steps.count((True, False))]
    return counts


def judge(truth: Frames, tracked: Tracked) -> list[float]:
    """MOTA, IDF1, identity switches, crossings counted, and the sum of each count's error."""
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for real, found in zip(truth, tracked.frames, strict=True):
        distances = 1 - sv.box_iou_batch(real[:, :4], found[:, :4])
        accumulator.update(real[:, 4], found[:, 4], np.where(distances > 0.5, np.nan, distances))
    names = ["mota", "idf1", "num_switches"]
    mota, idf1, switches = motmetrics.metrics.create().compute(accumulator, metrics=names).iloc[0][names]
    counts = tracked.crossings or crossings(tracked.frames)
    return [100 * mota, 100 * idf1, switches, sum(counts), abs(np.subtract(counts, crossings(truth))).sum()]


if __name__ == "__main__":
    boxes, truth = read("det.txt", 6), read("gt.txt", 1)
    # One swap of two people moves IDF1 by several points, so 5 FPS is also cut in every way that it can be.
    all_cuts = [slice(first, None, 5) for first in range(5)] + [slice(-1 - last, None, -5) for last in range(5)]
    for title, fps, cuts in [
        ("25 FPS", 25, [slice(None)]),
        ("5 FPS", 5, all_cuts[:1]),
        ("5 FPS, 10 cuts", 5, all_cuts),
    ]:
        print(f"{title}: {np.mean([sum(crossings(truth[cut])) for cut in cuts]):g} true crossings")
        for tracker in (tasuki, supervision, ultralytics):
            runs = [tracker(boxes[cut], fps) for cut in cuts]
            figures = np.mean([judge(truth[cut], run) for cut, run in zip(cuts, runs, strict=True)], axis=0)
            line = "MOTA {:.1f}, IDF1 {:.1f}, {:g} switches, {:g} crossings with {:g} errors".format(*figures)
            print(f"  {tracker.__name__:12} {line}; {1e3 * np.mean([run.ms for run in runs]):.1f} µs a frame")
