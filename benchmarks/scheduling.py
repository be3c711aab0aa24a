"""The scheduler on a real clock. Names of benchmarks as arguments choose among them."""

import json
import subprocess
import sys
import threading
import time
from itertools import pairwise
from statistics import median

from harness import LOOPING_CLIP, SCRATCH, TASUKI, configure, model_file, percentile, report, run_command, watch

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


if __name__ == "__main__":
    for benchmark in (rates, handover, slices, steadiness):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
