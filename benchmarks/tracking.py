"""Line counts and speed beside supervision's ByteTrack, on the same boxes from the clip of pedestrians."""

import json
import math
import subprocess
import time
from pathlib import Path

import numpy as np
import supervision as sv
from harness import CLIP, SCRATCH, TASUKI, configure, model_file, run_command

FRAMES, FPS, THRESHOLD, (WIDTH, HEIGHT) = 795, 10, 0.4, (768, 576)
# Upright, across the whole frame, so that `in` is from left to right.
LINES = [0.3, 0.4, 0.5, 0.6, 0.7, 0.8]
Boxes = list[list[float]]


def detect() -> list[Boxes]:
    model = model_file("yolox_nano") + "threshold = 0.1\nclasses = ['person']"
    config = configure("backend = 'onnxruntime'", f"source = '{CLIP}'\nrealtime = false", m=model)
    with subprocess.Popen(run_command(config), stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        results = [json.loads(process.stdout.readline()) for _ in range(FRAMES)]
        process.terminate()
    return [[[*found["box"], found["score"]] for found in result["detections"]] for result in results]


def crossings(tracks: dict[int, Boxes], x: float) -> int:
    """tasuki's rule for a line, so that the trackers are all that differs."""
    count = 0
    for boxes in tracks.values():
        offsets = [((left + right) / 2 - x, (bottom - top) / 4) for left, top, right, bottom in boxes]
        settled = [offsets[0][0], *(offset for offset, margin in offsets if abs(offset) > margin), offsets[-1][0]]
        count += sum((before > 0) != (after > 0) for before, after in zip(settled, settled[1:], strict=False))
    return count


def peer(frames: list[Boxes], fps: float) -> tuple[list[int], float]:
    # It starts tracks 0.1 above its threshold, and counts its buffer in thirtieths of a second.
    tracker = sv.ByteTrack(track_activation_threshold=THRESHOLD - 0.1, lost_track_buffer=45, frame_rate=math.ceil(fps))
    arrays = [np.array(boxes).reshape(-1, 5) for boxes in frames]
    inputs = [sv.Detections(xyxy=array[:, :4], confidence=array[:, 4]) for array in arrays]
    start = time.perf_counter()
    outputs = [tracker.update_with_detections(detections) for detections in inputs]
    ms = 1e3 * (time.perf_counter() - start) / len(frames)
    tracks: dict[int, Boxes] = {}
    for output in outputs:
        for corners, track in zip(output.xyxy, output.tracker_id, strict=True):
            tracks.setdefault(int(track), []).append(corners.tolist())
    return [crossings(tracks, x * WIDTH) for x in LINES], ms


def ours(frames: list[Boxes], fps: float) -> tuple[list[int], float]:
    lines = [[[x, 1], [x, 0]] for x in LINES]
    scene = {"size": [WIDTH, HEIGHT], "fps": fps, "threshold": THRESHOLD, "lines": lines, "frames": frames}
    (SCRATCH / "scene.json").write_text(json.dumps(scene))
    program = Path(TASUKI).parent / "examples/tracking_benchmark"
    answer = json.loads(subprocess.check_output([program, SCRATCH / "scene.json"]))
    return [counts["in"] + counts["out"] for counts in answer["counts"]], answer["ms"]


if __name__ == "__main__":
    all_frames = detect()
    for every in (1, 2, 10):
        (counts, ms), (expected, peer_ms) = (side(all_frames[::every], FPS / every) for side in (ours, peer))
        print(
            f"at {FPS / every:g} FPS: {sum(counts)} crossings {counts}, ByteTrack {sum(expected)} {expected}; "
            f"{1e3 * ms:.1f} µs a frame, {peer_ms / ms:.0f} times as fast"
        )
