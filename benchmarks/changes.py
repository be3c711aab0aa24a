"""Reloads, overload and uneven cameras on a real clock. Names of benchmarks as arguments choose among them."""

import json
import random
import resource
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import cv2
from harness import CLIP, LOOPING_CLIP, MODELS, SCRATCH, configure, model_file, percentile, report, run_command, watch

PATTERN = "source = 'test://'\nwidth = 768\nheight = 576\n"
SMALL = "source = 'test://'\nwidth = 64\nheight = 48\n"
RUNTIME = "backend = 'onnxruntime'\nthreads = 1"
ONE_CORE = ["taskset", "-c", "0"]
HEAVY, LIGHT = model_file("yolov8n_float"), model_file("version-RFB-320")


class Appliance:
    """A running appliance, with the time at which each of its messages came."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self.process = process
        self.messages: list[tuple[float, Any]] = []
        self.reloaded = threading.Semaphore(0)
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()
        while not self.messages:
            time.sleep(0.05)

    def read(self) -> None:
        assert self.process.stdout is not None
        for line in self.process.stdout:
            message = json.loads(line)
            self.messages.append((time.monotonic(), message))
            assert message.get("event") != "reload_failed", message
            if message.get("event") == "reloaded":
                self.reloaded.release()

    def reload(self) -> None:
        self.process.send_signal(signal.SIGHUP)
        assert self.reloaded.acquire(timeout=60)

    def times(self, model: str, since: float) -> list[float]:
        of_model = (it for it in self.messages if it[1]["type"] == "result" and it[1]["model"] == model)
        return [at for at, result in of_model if at >= since and result["camera"] == "c"]

    def resources(self) -> str:
        folder = Path(f"/proc/{self.process.pid}")
        status = dict(line.split(":\t") for line in (folder / "status").read_text().splitlines() if ":\t" in line)
        descriptors = len(list((folder / "fd").iterdir()))
        return f"{int(status['RssAnon'].split()[0]) / 1024:.1f} MiB, {status['Threads']} threads, {descriptors} descriptors"


@contextmanager
def appliance(config: str) -> Iterator[Appliance]:
    with subprocess.Popen(run_command(config), stdout=subprocess.PIPE) as process:
        running = Appliance(process)
        try:
            yield running
        finally:
            process.terminate()
            running.reader.join()


def fps_of(times: list[float]) -> float:
    return (len(times) - 1) / (times[-1] - times[0])


def swaps() -> None:
    """A camera is added and a model is swapped in the middle of 20 s."""
    swapped = SCRATCH / "swapped.onnx"
    sets = {
        "onnxruntime": (RUNTIME, f"{LIGHT}fps = 20", [f"file = '{swapped}'\nfps = 2"] * 2, 20, 2),
        "sim": ("", "sim_ms = 8\nfps = 30", [f"sim_ms = {ms}\nfps = 2.5" for ms in (120, 110)], 30, 2.5),
    }
    for name, (runtime, steady, versions, steady_fps, swapped_fps) in sets.items():
        shutil.copy(MODELS / "yolov8n_float.onnx", swapped)
        steady += "\ncamera = 'c'"
        with appliance(configure(runtime, PATTERN, steady=steady, swapped=versions[0])) as running:
            time.sleep(2)
            start = time.monotonic()
            time.sleep(5)
            # An added field makes it another file.
            swapped.write_bytes(swapped.read_bytes() + b"\x32\x01x")
            configure(
                runtime, f"{PATTERN}[cameras.d]\n{PATTERN}", steady=steady, swapped=f"{versions[1]}\ncamera = 'all'"
            )
            running.reload()
            took = time.monotonic() - start - 5
            time.sleep(max(2, 15 - took))
            others, its = running.times("steady", start), running.times("swapped", start)
        missed = round((its[-1] - its[0]) * swapped_fps) + 1 - len(its)
        print(
            f"{name}: the reload took {took:.1f} s; the other model had {fps_of(others):.3f} of {steady_fps} FPS, ",
            end="",
        )
        print(f"and the swapped one missed {missed} results")


def reloads() -> None:
    """Each of 500 reloads swaps a model, and adds or removes a camera, a model and a line."""
    shutil.copy(MODELS / "version-RFB-320.onnx", SCRATCH / "other.onnx")

    def write(number: int) -> str:
        if number % 2 == 0:
            return configure(RUNTIME, SMALL, m=f"{LIGHT}fps = 5\ntrack = true")
        line = "[models.m.lines.l]\ncamera = 'd'\nfrom = [0, 0]\nto = [1, 1]"
        swapped = f"file = 'other.onnx'\nfps = 5\ncamera = 'all'\n{line}"
        return configure(RUNTIME, f"{SMALL}[cameras.d]\n{SMALL}", m=swapped, n="sim_ms = 1\nfps = 5\ncamera = 'd'")

    with appliance(write(0)) as running:
        for number in range(1, 501):
            write(number)
            running.reload()
            if number in (20, 100, 300, 500):
                time.sleep(1)
                print(f"after {number} reloads: {running.resources()}")


def overload() -> None:
    """On one core, the heavy model asks for what would bring the load to 108%."""
    alone = [
        report("plan", configure(RUNTIME, PATTERN, m=f"{model}fps = 1"))["utilization"] for model in (HEAVY, LIGHT)
    ]
    heavy_fps = round((1.08 - 30 * alone[1]) / alone[0], 2)
    sets = {
        "onnxruntime": (RUNTIME, f"{HEAVY}fps = {heavy_fps}", LIGHT, alone),
        "sim": ("", "sim_ms = 120\nfps = 7", "sim_ms = 8\n", [0.12, 0.008]),
    }
    for name, (runtime, heavy, light, costs) in sets.items():
        config = configure(runtime, PATTERN, heavy=heavy, light=f"{light}fps = 30\npriority = 'high'")
        run = watch([*ONE_CORE, *run_command(config)], 15)
        useful = run.fps("heavy") * costs[0] + run.fps("light") * costs[1]
        print(
            f"priority on {name}: light {run.fps('light'):.2f} of 30 FPS, jitter {run.jitter_ms('light', 30):.1f} ms; ",
            end="",
        )
        print(f"heavy {run.fps('heavy'):.2f} FPS; {useful:.0%} of the time went into results")


def gaps() -> None:
    """A real model with no rate runs beside a fast one."""
    config = configure(RUNTIME, PATTERN, heavy=HEAVY, light="sim_ms = 2\nfps = 30")
    plan = report("plan", config)["modes"]["paced"]["models"]["heavy"]
    run = watch(run_command(config), 15)
    silence = max(after - before for before, after in pairwise(run.times["heavy"]))
    print(
        f"no fps: {run.fps('heavy'):.2f} FPS in {plan['slices']} slices, {run.fps('heavy') / plan['fps']:.2f} of plan's; ",
        end="",
    )
    print(f"at most {silence:.2f} s between two results; the other had {run.fps('light'):.2f} of 30 FPS")


def mjpeg_camera(due: Callable[[int], float]) -> str:
    """Sends frame n of an endless stream at `due(n)` seconds."""
    jpeg = cv2.imencode(".jpg", cv2.resize(cv2.VideoCapture(CLIP).read()[1], (320, 240)))[1].tobytes()
    part = b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
    server = socket.create_server(("127.0.0.1", 0))

    def stream() -> None:
        with server, server.accept()[0] as client, suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.recv(4096)
            client.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=b\r\n\r\n")
            opened = time.monotonic()
            for number in count():
                time.sleep(max(0, opened + due(number) - time.monotonic()))
                client.sendall(part)

    threading.Thread(target=stream, daemon=True).start()
    return f"source = 'http://127.0.0.1:{server.getsockname()[1]}/'\n"


def uneven() -> None:
    """RFB-320 runs on cameras whose frames come unevenly."""
    chance = random.Random(1)
    first_camera = f"[cameras.even]\n{SMALL}[models.first]\nsim_ms = 1\nfps = 30\ncamera = 'even'\n"
    cases: list[tuple[str, int, Callable[[int], float], str]] = [
        ("in threes", 30, lambda number: (number - number % 3) / 30, ""),
        ("80 ms of jitter", 25, lambda number: number / 25 + 0.08 * chance.random(), ""),
        ("the same as a second camera", 25, lambda number: number / 25 + 0.08 * chance.random(), first_camera),
    ]
    for name, fps, due, more in cases:
        camera = f"{mjpeg_camera(due)}fps = {fps}\n{more}"
        with appliance(configure(RUNTIME, camera, m=f"{LIGHT}fps = {fps}\ncamera = 'c'")) as running:
            start = time.monotonic() + 2
            time.sleep(17)
            times = running.times("m", start)
            latencies = [it["latency_ms"] for at, it in running.messages if at > start and "latency_ms" in it]
        jitter = 1e3 * percentile([abs(after - before - 1 / fps) for before, after in pairwise(times)], 0.99)
        print(
            f"{name}: {fps_of(times):.2f} of {fps} FPS, jitter {jitter:.1f} ms, latency {percentile(latencies, 0.99):.0f} ms"
        )


def planning() -> None:
    """Measures the CPU time that `plan` takes."""
    cameras = "".join(f"[cameras.c{number}]\n{SMALL}" for number in range(7))
    sets = {
        "1000 FPS beside 0.001": (
            f"{SMALL}fps = 1000",
            {"a": "sim_ms = 0.1\nfps = 1000", "b": "sim_ms = 50\nfps = 0.001"},
        ),
        "256 tasks": (SMALL + cameras, {f"m{number}": "sim_ms = 0.4\nfps = 5\ncamera = 'all'" for number in range(32)}),
        "256 tasks, overloaded": (
            SMALL + cameras,
            {f"m{number}": f"sim_ms = {1 + number}\nfps = {1 + number % 7}\ncamera = 'all'" for number in range(32)},
        ),
    }
    for name, (camera, models) in sets.items():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        report("plan", configure("", camera, **models))
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(f"plan for {name}: {after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime:.2f} s of CPU")


def memory() -> None:
    """What `memory` says of separate processes, beside what `bench` measures."""
    for name, camera in (("a video", LOOPING_CLIP), ("the test pattern", PATTERN)):
        config = configure(RUNTIME, camera, heavy=f"{HEAVY}fps = 2", light=f"{LIGHT}fps = 10")
        said, modes = report("memory", config), report("bench", config, "--duration", "1")["modes"]
        print(f"on {name}, separate processes: {said['separate_processes_mb']:.0f} MiB by `memory`, ", end="")
        print(
            f"{modes['processes']['memory_mb']:.0f} by `bench`; one: {said['process']['rss_mb']:.0f} and {modes['paced']['memory_mb']:.0f}"
        )


if __name__ == "__main__":
    for benchmark in (swaps, reloads, overload, gaps, uneven, planning, memory):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
