"""`tasuki infer` on a whole video, beside the same work in Python, and its memory on a video ten times as long."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from harness import CLIP, MODELS, SCRATCH, TASUKI, configure, model_file

FRAMES = 795


@dataclass
class Run:
    """From the program's start to its end."""

    fps: float
    cpu_ms_a_frame: float
    most_mib: float

    def __str__(self) -> str:
        return f"{self.fps:.1f} FPS, {self.cpu_ms_a_frame:.1f} ms of CPU a frame, {self.most_mib:.1f} MiB"


def measure(*command: str | Path) -> Run:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        results = sum(b'"detections"' in line for line in process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0 and results % FRAMES == 0, (status, results)
    seconds, cpu_seconds = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return Run(results / seconds, 1e3 * cpu_seconds / results, usage.ru_maxrss / 1024)


def infer(model: str, video: str | Path, *more: str | Path) -> Run:
    config = configure("backend = 'onnxruntime'\nthreads = 1", "source = 'test://'", m=model)
    return measure(TASUKI, "infer", "--quiet", config, "m", video, *more)


def speed() -> None:
    peer = [sys.executable, str(Path(__file__).with_name("peer.py")), "once", CLIP, str(MODELS / "yolox_nano.onnx")]
    for title, copy in [("results only", []), ("with a drawn copy", [str(SCRATCH / "copy.mp4")])]:
        ours = infer(model_file("yolox_nano"), CLIP, *(f"--draw={path}" for path in copy))
        theirs = measure(*peer, *copy)
        print(f"{title}: {ours}; Python {theirs}; {ours.fps / theirs.fps:.2f} times as fast")


def memory() -> None:
    for rounds in (1, 10):
        video = SCRATCH / f"{rounds}.avi"
        subprocess.run(
            ["ffmpeg", "-v", "error", "-stream_loop", str(rounds - 1), "-i", CLIP, "-c", "copy", video], check=True
        )
        run = infer(model_file("version-RFB-320") + "track = true", video, "--draw", SCRATCH / "copy.mp4")
        print(f"{rounds * FRAMES} frames, tracked and drawn: {run}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["speed", "memory"]:
        {"speed": speed, "memory": memory}[name]()
