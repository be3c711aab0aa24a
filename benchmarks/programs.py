"""A user's own program on a real clock. Names of benchmarks as arguments choose among them."""

import ctypes
import http.client
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from statistics import median

from c_library import ServedModel, embedded_appliance, waiting_messages
from changes import HEAVY, LIGHT, RUNTIME, fps_of
from harness import SCRATCH, percentile

from serving import PORT, configure_serving, serving, time_on_device

PERIOD = 0.1
STALL = 0.5
CAMERA_FPS = 30


def time_after_a_pause(work: Callable[[], object]) -> float:
    """The pause is that of a program at 10 FPS, and leaves the threads asleep and the caches as cold as they get."""
    time.sleep(PERIOD)
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def copier(sizes: list[int]) -> Callable[[], None]:
    """Copies a block of each size once, into memory that is already mapped."""
    blocks = [(b"\x3e" * size, ctypes.create_string_buffer(b"\x3f" * size)) for size in sizes]

    def copy() -> None:
        for source, destination in blocks:
            ctypes.memmove(destination, source, len(source))

    return copy


def report_the_cost_of_a_call(model: ServedModel, name: str) -> None:
    sizes = model.input_sizes() + model.infer()
    copy = copier(sizes)
    turns, copies, excesses = [], [], []
    for _ in range(60):
        copies.append(time_after_a_pause(copy))
        whole = time_after_a_pause(model.infer)
        # The turn is reported by another thread, which may not have run yet.
        time.sleep(0.01)
        turns.append(time_on_device(name))
        excesses.append(whole - turns[-1] - copies[-1])
    print(
        f"{name}, with {sum(sizes) / 1e3:.0f} kB of tensors: a call costs {1e3 * median(excesses):.2f} ms "
        f"(p90 {1e3 * percentile(excesses, 0.9):.2f}) beyond its turn of {1e3 * median(turns):.2f} "
        f"and copies of {1e3 * median(copies):.2f}"
    )


def tensors() -> None:
    """What `tasuki_infer` and `tasuki_free` take beyond the model's turn and one copy of each input and output."""
    subprocess.run([sys.executable, Path(__file__).parents[1] / "tests/c/write_models.py", SCRATCH], check=True)
    files = {"tiny": "file = 'small.onnx'\n", "RFB-320": LIGHT, "YOLOv8n": HEAVY}
    tables = "".join(f"[models.{name}]\n{file}camera = []\nslices = 1\nserve = {{}}\n" for name, file in files.items())
    with embedded_appliance(configure_serving(f"{RUNTIME}\nfallback = false", tables)) as handle:
        for name in files:
            report_the_cost_of_a_call(ServedModel(handle, name), name)


def ask_on_ticks(ask: Callable[[], object], seconds: float, stalled_tick: int) -> list[float]:
    """Asks once for each tick, also for those that a stall has made it miss. Returns how late each answer was."""
    start = time.monotonic()
    lateness = []
    for tick in range(round(seconds / PERIOD)):
        due = start + tick * PERIOD
        time.sleep(max(0, due - time.monotonic()))
        if tick == stalled_tick:
            time.sleep(STALL)
        ask()
        lateness.append(time.monotonic() - due)
    return lateness


def report_a_stall(way: str, ask: Callable[[], object]) -> None:
    stalled_tick = 30
    lateness = ask_on_ticks(ask, 12, stalled_tick)
    stall_end = stalled_tick * PERIOD + STALL
    before, later = lateness[:stalled_tick], lateness[round((stall_end + 3) / PERIOD) :]
    last_late_tick = max(tick for tick, seconds in enumerate(lateness) if seconds > 0.05)
    last_late_answer = last_late_tick * PERIOD + lateness[last_late_tick]
    print(f"{way}: answers came at most {1e3 * max(before):.1f} ms after their ticks before the stall, ", end="")
    print(f"and at most {1e3 * max(later):.1f} ms from 3 s after it")
    print(f"  the last that was over 50 ms late came {last_late_answer - stall_end:.2f} s after the stall")


def stall() -> None:
    """A client at 10 Hz with a budget of 10 stalls for 0.5 s. Its model takes 20 ms, and a camera's takes 8 ms."""
    models = f"[models.seen]\nsim_ms = 8\nfps = {CAMERA_FPS}\n[models.m]\nsim_ms = 20\ncamera = []\nserve.fps = 10"

    with embedded_appliance(configure_serving("", models)) as handle:
        time.sleep(2)
        list(waiting_messages(handle))
        report_a_stall("the C library", ServedModel(handle, "m").infer)
        results = [message for message in waiting_messages(handle) if message["type"] == "result"]
        times = [datetime.fromisoformat(result["time"]).timestamp() for result in results if result["model"] == "seen"]
    print(f"  the camera's model had {fps_of(times):.3f} of {CAMERA_FPS} FPS")

    connection = http.client.HTTPConnection("127.0.0.1", PORT)

    def ask_over_http() -> None:
        connection.request("POST", "/v2/models/m/infer", '{"inputs": []}')
        answer = connection.getresponse()
        body = answer.read()
        assert answer.status == 200, body

    with serving("", models) as running:
        start = time.monotonic()
        report_a_stall("HTTP", ask_over_http)
        times = running.times("seen", start)
    print(f"  the camera's model had {fps_of(times):.3f} of {CAMERA_FPS} FPS")


if __name__ == "__main__":
    for benchmark in (tensors, stall):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
