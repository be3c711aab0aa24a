"""From pixels to boxes, beside `peer.py`. Names of benchmarks as arguments choose among them."""

import subprocess
import sys
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import peer
from harness import CLIP, LOOPING_CLIP, MODELS, SCRATCH, TASUKI, configure, model_file, report, run_command, watch
from peer import Array

PEER = [sys.executable, str(Path(__file__).with_name("peer.py"))]
RUNTIME = "backend = 'onnxruntime'\nthreads = 1"
ONE_CORE = ["taskset", "-c", "0"]


def median_ms(work: Callable[[Array], object], data: Array) -> float:
    times = []
    for _ in range(100):
        start = time.perf_counter()
        work(data)
        times.append(time.perf_counter() - start)
    return 1e3 * median(times)


def compare(name: str, data: Array, work: Callable[[Array], Array], check: Callable[[Array], float]) -> None:
    """Both sides must arrive at the same check value, or they did not do the same work."""
    data.tofile(SCRATCH / "data")
    ours, theirs = [], []
    for _ in range(5):
        command = [str(Path(TASUKI).with_name("examples") / "vision_benchmark"), name, str(SCRATCH / "data")]
        ms, value = map(float, subprocess.check_output(command).split())
        assert abs(value - check(work(data))) < 0.002, (value, check(work(data)))
        ours.append(ms)
        theirs.append(median_ms(work, data))
    print(
        f"{name}: {median(ours):.3f} ms, peer {median(theirs):.3f} ms: {median(theirs) / median(ours):.2f} times as fast"
    )


def to_tensor(conversion: int) -> Callable[[Array], Array]:
    return lambda data: cv2.dnn.blobFromImage(peer.letterbox(cv2.cvtColor(data, conversion), 640, True)[0], 1 / 255)


def preprocessing() -> None:
    picture = cv2.resize(next(peer.frames(CLIP)), (1920, 1080))
    planar = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)
    nv12 = np.vstack([planar[:1080], planar[1080:].reshape(2, -1).T.reshape(540, 1920)])
    for name, data, conversion in (
        ("nv12", nv12, cv2.COLOR_YUV2RGB_NV12),
        ("yuyv", cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_YUYV), cv2.COLOR_YUV2RGB_YUYV),
        ("bgrx", cv2.cvtColor(picture, cv2.COLOR_BGR2BGRA), cv2.COLOR_BGRA2RGB),
    ):
        compare(name, data, to_tensor(conversion), lambda tensor: float(tensor.mean()))


def decoding() -> None:
    padded = peer.letterbox(next(islice(peer.frames(CLIP), 200, None)), 640, centred=True)[0]
    output = peer.session(str(MODELS / "yolov8n_float.onnx"))(cv2.dnn.blobFromImage(padded, 1 / 255, swapRB=True))[0]
    print("The peer first drops candidates by their highest score:")
    compare("yolov8", output, lambda data: peer.decode_yolov8(data, 1, (0, 0)), len)
    print("The peer first finds every candidate's best class:")
    compare("yolov8", output, peer.decode_yolov8_plainly, len)


def flat_out() -> None:
    config = configure(RUNTIME, f"{LOOPING_CLIP}\nrealtime = false", m=model_file("yolox_nano"))
    commands = run_command(config), [*PEER, "flat-out", CLIP, str(MODELS / "yolox_nano.onnx")]
    rounds = [[watch([*ONE_CORE, *command], 6).fps("m") for command in commands] for _ in range(3)]
    ours, theirs = (median(rates) for rates in zip(*rounds, strict=True))
    print(f"video to JSON on one core: {ours:.1f} FPS, peer {theirs:.1f} FPS: {ours / theirs:.2f} times")


def two_models() -> None:
    video = str(SCRATCH / "30fps.avi")
    writer = cv2.VideoWriter(video, cv2.VideoWriter.fourcc(*"FMP4"), 30, (768, 576))
    for frame in islice(peer.frames(CLIP), 795):
        writer.write(frame)
    writer.release()
    heavy, light = "yolov8n_float", "version-RFB-320"
    peer_command = [*PEER, "two-models", video, f"{MODELS / heavy}.onnx", "3", f"{MODELS / light}.onnx", "20"]
    camera = f"source = '{video}'\nloop = true"
    config = configure(RUNTIME, camera, heavy=f"{model_file(heavy)}fps = 3", light=f"{model_file(light)}fps = 20")
    predicted = report("plan", config)["modes"]["paced"]["models"]["light"]["jitter_p99_ms"]
    print(f"two models: plan predicts a light jitter of {predicted:.1f} ms")
    for cores, prefix in (("one core", ONE_CORE), ("all cores", [])):
        # A 99th percentile of 400 results moves a good deal, so the two sides take turns.
        rounds = [[watch([*prefix, *command], 20) for command in (run_command(config), peer_command)] for _ in range(5)]
        for name, runs in zip(("tasuki", "peer"), zip(*rounds, strict=True), strict=True):
            rates = " and ".join(f"{min(run.fps(model) for run in runs):.2f}" for model in ("heavy", "light"))
            jitters = [run.jitter_ms("light", 20) for run in runs]
            print(
                f"two models on {cores}, {name}: at least {rates} FPS, light jitter {median(jitters):.1f} ms "
                f"({min(jitters):.1f} to {max(jitters):.1f}), {median(run.memory_mb for run in runs):.0f} MiB"
            )


if __name__ == "__main__":
    for benchmark in (preprocessing, decoding, flat_out, two_models):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
