"""What it costs to look for change in a 1080p frame, beside OpenCV on one core.

INTER_AREA is the peer, since it is OpenCV's one resize that averages noise away. The others are there for scale.
"""

import subprocess
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import peer
from harness import CLIP, SCRATCH, TASUKI
from peer import Array

VISION_BENCHMARK = Path(TASUKI).with_name("examples") / "vision_benchmark"
WIDTH, HEIGHT = 1920, 1080
# Both sides go round this many frames, which are too many for the caches, as a camera's frames are.
FRAMES = 40
THUMBNAIL_SIZE = (160, 96)
THRESHOLD = 30

# It takes a frame's luma, and returns whether that has changed.
Look = Callable[[Array], bool]


def resize_and_difference(interpolation: int) -> Look:
    last: Array = np.zeros(THUMBNAIL_SIZE[::-1], np.uint8)

    def look(luma: Array) -> bool:
        nonlocal last
        small = cv2.resize(luma, THUMBNAIL_SIZE, interpolation=interpolation)
        changed = cv2.threshold(cv2.absdiff(small, last), THRESHOLD, 255, cv2.THRESH_BINARY)[1]
        last = small
        return bool(cv2.countNonZero(changed) > 0)

    return look


def as_frigate(stretches_contrast: bool) -> Look:
    """The steps of Frigate's motion detector, with OpenCV's blur in place of SciPy's."""
    rows = 100
    size = (rows * WIDTH // HEIGHT, rows)
    background = np.zeros(size[::-1], np.float32)
    neighbours = np.ones((3, 3), np.uint8)

    def look(luma: Array) -> bool:
        small = cv2.resize(luma, size, interpolation=cv2.INTER_NEAREST)
        if stretches_contrast:
            dark, bright = np.percentile(small, [4, 96])
            small = ((small.clip(dark, bright) - dark) * (255 / (bright - dark))).astype(np.uint8)
        small = cv2.GaussianBlur(small, (3, 3), 1)
        if not background[0, 0]:
            background[:] = small
        difference = cv2.absdiff(small, cv2.convertScaleAbs(background))
        changed = cv2.dilate(cv2.threshold(difference, THRESHOLD, 255, cv2.THRESH_BINARY)[1], neighbours)
        blobs = cv2.findContours(changed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.accumulateWeighted(small, background, 0.01)
        return any(cv2.contourArea(blob) > 10 for blob in blobs)

    return look


def median_ms(look: Look, lumas: list[Array]) -> float:
    times = []
    for luma in islice(cycle(lumas), 100):
        start = time.perf_counter()
        has_changed = look(luma)
        times.append(time.perf_counter() - start)
        assert has_changed or len(times) == 1
    return 1e3 * median(times)


def looking() -> None:
    """People walk in every frame, so each side must find change in each."""
    cv2.setNumThreads(1)
    pictures = (cv2.resize(picture, (WIDTH, HEIGHT)) for picture in islice(peer.frames(CLIP), FRAMES))
    frames = np.stack([cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420) for picture in pictures])
    frames.tofile(SCRATCH / "frames")
    lumas = [frame[:HEIGHT] for frame in frames]
    peers = {
        "OpenCV's INTER_AREA and difference": resize_and_difference(cv2.INTER_AREA),
        "OpenCV's INTER_LINEAR and difference": resize_and_difference(cv2.INTER_LINEAR),
        "Frigate's steps": as_frigate(stretches_contrast=True),
        "Frigate's steps without the stretching of contrast": as_frigate(stretches_contrast=False),
    }
    ours = []
    theirs: dict[str, list[float]] = {name: [] for name in peers}
    for _ in range(5):
        ms, share_changed = map(
            float, subprocess.check_output([VISION_BENCHMARK, "change", SCRATCH / "frames"]).split()
        )
        assert share_changed == 1
        ours.append(ms)
        for name, look in peers.items():
            theirs[name].append(median_ms(look, lumas))
    print(f"Looking for change in a 1080p frame: {median(ours):.3f} ms (target: under 0.2)")
    for name, times in theirs.items():
        print(f"  {name}: {median(times):.3f} ms, {median(times) / median(ours):.1f} times as long")
