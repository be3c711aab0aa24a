"""Puts a scene's boxes through tasuki's tracker, or through one of the package `trackers`."""

import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import supervision as sv
import trackers
from harness import SCRATCH, TASUKI
from tracking_truth import LINES, ZONES, Counts, Scene, TrackedBoxes, count

THRESHOLD = 0.4
PEERS = {
    "SORT": trackers.SORTTracker,
    "ByteTrack": trackers.ByteTrackTracker,
    "OC-SORT": trackers.OCSORTTracker,
    "BoT-SORT": trackers.BoTSORTTracker,
}


@dataclass(frozen=True)
class Tracked:
    # Every tracker leaves out the boxes of tracks that it has not confirmed yet.
    frames: list[TrackedBoxes]
    counts: Counts
    frame_ms: list[float]


def run_example(command: str, scene: Scene) -> Any:
    """Runs `tracking.rs`, and returns the JSON that it prints."""
    frames = [
        [
            {"corners": corners, "score": score}
            for corners, score in zip(frame.corners.tolist(), frame.scores.tolist(), strict=True)
        ]
        for frame in scene.frames
    ]
    description = {
        "size": [scene.width, scene.height],
        "fps": scene.fps,
        "threshold": THRESHOLD,
        "lines": [{"from": [x, 1], "to": [x, 0]} for x in LINES],
        "zones": [zone.polygon() for zone in ZONES],
        "frames": frames,
    }
    path = SCRATCH / "scene.json"
    path.write_text(json.dumps(description))
    return json.loads(subprocess.check_output([Path(TASUKI).parent / "examples/tracking_benchmark", command, path]))


def run_tasuki(scene: Scene) -> Tracked:
    """The counts are those of tasuki's own counter, and the times include the counting."""
    answer = run_example("count", scene)
    frames = []
    for detections in answer["frames"]:
        confirmed = [detection for detection in detections if "track_id" in detection and "tentative" not in detection]
        corners = np.reshape([detection["box"] for detection in confirmed], (-1, 4))
        frames.append(TrackedBoxes(corners, np.array([detection["track_id"] for detection in confirmed], dtype=int)))
    counts = Counts(
        crossings=[line[direction] for line in answer["lines"] for direction in ("in", "out")],
        entries=[zone["in"] for zone in answer["zones"]],
    )
    return Tracked(frames, counts, answer["frame_ms"])


def run_peer(name: str, scene: Scene) -> Tracked:
    """The peer has its defaults but for the frame rate. It gets no pictures, so BoT-SORT takes the camera as fixed."""
    tracker = PEERS[name](frame_rate=scene.fps)
    frames = []
    frame_ms = []
    for frame in scene.frames:
        detections = sv.Detections(xyxy=frame.corners, confidence=frame.scores)
        start = time.perf_counter()
        output = tracker.update(detections)
        frame_ms.append(1e3 * (time.perf_counter() - start))
        is_confirmed = output.tracker_id >= 0
        frames.append(TrackedBoxes(output.xyxy[is_confirmed], output.tracker_id[is_confirmed]))
    return Tracked(frames, count(scene, frames), frame_ms)
