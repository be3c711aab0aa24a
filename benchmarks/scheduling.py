"""The scheduler on a real clock. Names of benchmarks as arguments choose among them."""

import json
import subprocess
import sys
import threading
import time
from datetime import datetime
from itertools import pairwise
from statistics import median

from harness import (
    CLIP,
    LOOPING_CLIP,
    SCRATCH,
    TASUKI,
    WARM_UP,
    configure,
    model_file,
    percentile,
    report,
    run_command,
    watch,
)

PATTERN = "source = 'test://'\nwidth = 768\nheight = 576\n"


def rates() -> None:
    config = configure("", PATTERN, heavy="sim_ms = 70\nfps = 10", light="sim_ms = 20\nfps = 10")
    run = watch(run_command(config), 30)
    for model in ("heavy", "light"):
        print(f"sim {model}: {run.fps(model):.3f} of 10 FPS, jitter {run.jitter_ms(model, 10):.2f} ms")


def semaphore_gaps(turns: int) -> list[float]:
    """The peer: two Python threads that hand a semaphore back and forth."""
    batons = [threading.Semaphore(1), threading.Semaphore(0)]
    spans: list[tuple[float, float]] = []

    def take_turns(me: int) -> None:
        for _ in range(turns // 2):
            batons[me].acquire()
            start = time.perf_counter()
            time.sleep(0.002)
            spans.append((start, time.perf_counter()))
            batons[1 - me].release()

    threads = [threading.Thread(target=take_turns, args=(me,)) for me in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return [1e6 * (after[0] - before[1]) for before, after in pairwise(spans)]


def handover() -> None:
    # With no fps and frames to spare, the other model is always waiting.
    config = configure("", PATTERN + "fps = 500", a="sim_ms = 2", b="sim_ms = 2")
    trace = SCRATCH / "trace.json"
    subprocess.run([TASUKI, "run", config, "--quiet", "--duration", "10", "--trace", str(trace)], check=True)
    turns = sorted(
        (event for event in json.loads(trace.read_text()) if event["ph"] == "X"), key=lambda turn: turn["ts"]
    )
    gaps = [after["ts"] - before["ts"] - before["dur"] for before, after in pairwise(turns)]
    for name, values in (("tasuki", gaps), ("Python semaphores", semaphore_gaps(len(gaps)))):
        print(f"hand-over, {name}: median {median(values):.0f} µs, 99th percentile {percentile(values, 0.99):.0f} µs")


def slices() -> None:
    models = {name: model_file(name) for name in ("yolox_nano", "yolov8n_float", "version-RFB-320")}
    models |= {name: f"catalog = '{name}'\n" for name in ("resnet18", "detr-resnet-50")}
    for name, lines in models.items():
        costs: dict[int, list[float]] = {1: [], 8: []}
        for count in (1, 8) * 3:
            config = configure(
                "backend = 'cpu'\nthreads = 1", PATTERN + "realtime = false", m=f"{lines}slices = {count}"
            )
            run = watch(run_command(config), 2)
            costs[count].append(1e3 * run.cpu_seconds / (len(run.times["m"]) - 1))
        whole, cut = median(costs[1]), median(costs[8])
        print(f"{name}: {whole:.1f} ms of CPU whole, {cut:.1f} ms in 8 slices ({cut / whole - 1:+.1%})")


def steadiness() -> None:
    models = {"heavy": model_file("yolov8n_float") + "fps = 1.5", "light": model_file("version-RFB-320") + "fps = 10"}
    for policy in ("paced", "round-robin"):
        config = configure(f"backend = 'cpu'\nthreads = 1\npolicy = '{policy}'", LOOPING_CLIP, **models)
        plan = report("plan", config)["modes"][policy]["models"]
        run = watch(run_command(config), 30)
        for model, fps in (("heavy", 1.5), ("light", 10)):
            print(
                f"{policy}, {model} in {plan[model]['slices']} slices: {run.fps(model):.3f} of {fps} FPS "
                f"(plan: {plan[model]['fps']:.3f}), jitter {run.jitter_ms(model, fps):.1f} ms "
                f"(plan: {plan[model]['jitter_p99_ms']:.1f})"
            )


def lent_time() -> None:
    """The cases "one busy" and "storm" of the simulator, on eight videos at 15 FPS."""
    # The quiet video is one frame with a sensor's noise.
    filters = {"busy": "null", "quiet": "trim=end_frame=1,loop=-1:1,setpts=N/15/TB,noise=alls=8:allf=t"}
    for name, chain in filters.items():
        arguments = ["-i", CLIP, "-vf", f"scale=384:288,setpts=N/15/TB,{chain}", "-r", "15", "-t", "50"]
        subprocess.run(["ffmpeg", "-v", "error", "-y", *arguments, str(SCRATCH / f"{name}.mp4")], check=True)
    names = [f"c{index}" for index in range(8)]
    detector = f"sim_ms = 45\ncamera = {names}\nfps = 1\nmax_fps = 15"
    for case, busy_cameras in (("one busy", 1), ("storm", 8)):
        videos = ["busy" if index < busy_cameras else "quiet" for index in range(8)]
        cameras = "".join(
            f"[cameras.{name}]\nsource = '{video}.mp4'\n" for name, video in zip(names, videos, strict=True)
        )
        fast = {"fast": "sim_ms = 8\ncamera = 'c'\nfps = 30"} if case == "storm" else {}
        config = configure("", PATTERN + cameras, detector=detector, **fast)
        trace = SCRATCH / "trace.json"
        command = [*run_command(config), "--duration", "44", "--trace", str(trace)]
        lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
        messages = [json.loads(line) for line in lines]
        times: dict[str, list[float]] = {}
        for result in (message for message in messages if message["type"] == "result"):
            times.setdefault(result["camera"], []).append(datetime.fromisoformat(result["time"]).timestamp())
        start = max(own[0] for own in times.values()) + WARM_UP
        fps = {
            camera: round(sum(start <= at < start + 40 for at in own) / 40, 2) for camera, own in sorted(times.items())
        }
        turns = [event for event in json.loads(trace.read_text()) if event["ph"] == "X"]
        span = max(turn["ts"] + turn["dur"] for turn in turns) - min(turn["ts"] for turn in turns)
        warnings = [message["event"] for message in messages if message.get("event", "").startswith("rate_")]
        print(f"{case}: FPS {fps}; {sum(turn['dur'] for turn in turns) / span:.1%} of the device; events {warnings}")


if __name__ == "__main__":
    for benchmark in (rates, handover, slices, steadiness, lent_time):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
