"""Other programs' requests on a real clock. Names of benchmarks as arguments choose among them."""

import http.client
import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from statistics import linear_regression, mean, median
from typing import Any

import numpy as np
from changes import HEAVY, LIGHT, PATTERN, RUNTIME, Appliance, appliance, fps_of
from harness import MODELS, SCRATCH, memory_mb

PORT = 18420
INPUT = np.random.default_rng(1).random((1, 3, 640, 640), np.float32).tobytes()
PORTS = {"name": "images", "shape": [1, 3, 640, 640], "datatype": "FP32"}
HEADER = json.dumps(
    {"inputs": [PORTS | {"parameters": {"binary_data_size": len(INPUT)}}], "parameters": {"binary_data_output": True}}
).encode()
BODY = HEADER + INPUT

# Each program runs both models a few times, says so, and stays until its input is closed.
ON_ITS_OWN = """
import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads, options.log_severity_level = 1, 3
sessions = [onnxruntime.InferenceSession(file, options) for file in sys.argv[1:]]
for session in sessions * 5:
    session.run(None, {it.name: numpy.ones(it.shape, "float32") for it in session.get_inputs()})
print(flush=True), sys.stdin.read()
"""
AS_A_CLIENT = """
import sys, numpy, tritonclient.http as triton
client = triton.InferenceServerClient(sys.argv[1])
for model in sys.argv[2:] * 5:
    [port] = client.get_model_metadata(model)["inputs"]
    tensor = triton.InferInput(port["name"], port["shape"], "FP32")
    client.infer(model, [tensor.set_data_from_numpy(numpy.ones(port["shape"], "float32"))])
print(flush=True), sys.stdin.read()
"""


def configure_serving(runtime: str, models: str) -> str:
    path = SCRATCH / "serving.toml"
    # The first result of `beat` shows that it has started.
    beat = "[models.beat]\nsim_ms = 0.01\nfps = 0.5\n"
    outlets = f"state_dir = 'state'\n[http]\nlisten = '127.0.0.1:{PORT}'\n"
    path.write_text(f"{outlets}[runtime]\n{runtime}\n[cameras.c]\n{PATTERN}{beat}{models}")
    return str(path)


@contextmanager
def serving(runtime: str, models: str) -> Iterator[Appliance]:
    with appliance(configure_serving(runtime, models)) as running:
        time.sleep(2)
        yield running


def post(connection: http.client.HTTPConnection, model: str) -> int:
    connection.request("POST", f"/v2/models/{model}/infer", BODY, {"Inference-Header-Content-Length": str(len(HEADER))})
    answer = connection.getresponse()
    answer.read()
    return answer.status


def flood_for(seconds: float, model: str) -> Counter[int]:
    """32 clients that ask again at once, whatever they are told. They stand for other machines, so they give way."""
    statuses: list[int] = []
    end = time.monotonic() + seconds

    def ask() -> None:
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 10)
        connection = http.client.HTTPConnection("127.0.0.1", PORT)
        while time.monotonic() < end:
            statuses.append(post(connection, model))

    clients = [threading.Thread(target=ask) for _ in range(32)]
    for client in clients:
        client.start()
    for client in clients:
        client.join()
    return Counter(statuses)


def flood() -> None:
    """Two models on a camera, the heavy one of which is also served."""
    sets = {
        "sim": ("", "sim_ms = 8\nfps = 30", "sim_ms = 60\nfps = 5"),
        "onnxruntime": (RUNTIME, f"{LIGHT}fps = 20", f"{HEAVY}fps = 2"),
    }
    for name, (runtime, light, heavy) in sets.items():
        with serving(runtime, f"[models.light]\n{light}\n[models.heavy]\n{heavy}\n[models.heavy.serve]") as running:
            start, statuses, sizes = time.monotonic(), Counter[int](), []
            for _ in range(6):
                statuses += flood_for(8, "heavy")
                sizes.append(running.resources().split()[0])
            rates = ", ".join(f"{model} {fps_of(running.times(model, start)):.3f} FPS" for model in ("light", "heavy"))
            print(f"{name}: {rates}; {statuses[200]} answered and {statuses[429]} refused of {statuses.total()}")
            print(f"  anonymous MiB after each 8 s: {', '.join(sizes)}")


def flood_with_a_budget() -> None:
    """As `flood`, but the clients have a budget. They are idle before each flood, so they have some to catch up on."""
    sets = {
        "sim": ("", "sim_ms = 8", 30, "sim_ms = 60", 5, 4),
        "onnxruntime": (RUNTIME, LIGHT, 20, HEAVY, 2, 1),
    }
    for name, (runtime, light, light_fps, heavy, heavy_fps, budget) in sets.items():
        models = f"[models.light]\n{light}\nfps = {light_fps}\n[models.heavy]\n{heavy}\nfps = {heavy_fps}\n"
        with serving(runtime, f"{models}serve.fps = {budget}") as running:
            start, answered = time.monotonic(), 0
            # Only the floods count, since the idle time would hide what they cost.
            floods: dict[str, list[list[float]]] = {"light": [], "heavy": []}
            for _ in range(4):
                time.sleep(6)
                flood_start = time.monotonic()
                answered += flood_for(6, "heavy")[200]
                for model, of_model in floods.items():
                    of_model.append(running.times(model, flood_start))
            seconds = time.monotonic() - start
        print(f"{name}: {answered} answered in {seconds:.0f} s, with a budget of {budget} a second")
        for model, target in (("light", light_fps), ("heavy", heavy_fps)):
            # In so short a time, one late result at either end would move `fps_of` by as much as the limit of 1%.
            fps = mean(linear_regression(times, range(len(times))).slope for times in floods[model])
            gap = max(later - earlier for times in floods[model] for earlier, later in pairwise(times))
            print(f"  {model}: {fps:.3f} of {target} FPS in the floods ({fps / target - 1:+.2%}), ", end="")
            print(f"and at most {1e3 * gap:.0f} ms between results")


def answer_barely(server: socket.socket) -> None:
    """Reads each request into one buffer. It answers with no body, or for the model `echo` with one of YOLOv8n's size."""
    buffer, outputs = memoryview(bytearray(len(BODY))), bytes(84 * 8400 * 4)
    with server, server.accept()[0] as client, client.makefile("rb") as stream:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while request := stream.readline():
            while stream.readline().strip():
                pass
            stream.readinto(buffer)
            body = outputs if b"echo" in request else b""
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body))
            client.sendall(body)


def time_on_device(name: str) -> float:
    """The length of that model's last turn."""
    connection = http.client.HTTPConnection("127.0.0.1", PORT)
    connection.request("GET", "/api/recent")
    recent: Any = json.loads(connection.getresponse().read())
    return float([start - end for model, start, end in recent["turns"] if recent["names"][model] == name][-1]) / 1e3


def time_of_post(connection: http.client.HTTPConnection, model: str) -> float:
    """After a pause, so that every side starts with cold caches."""
    time.sleep(0.11)
    start = time.perf_counter()
    assert post(connection, model) == 200
    return time.perf_counter() - start


def overhead() -> None:
    """A request for YOLOv8n: 4.9 MB up and 2.8 MB down. The inference itself is that request's own turn."""
    server = socket.create_server(("127.0.0.1", 0))
    bare, served = (http.client.HTTPConnection("127.0.0.1", port) for port in (server.getsockname()[1], PORT))
    threading.Thread(target=answer_barely, args=[server], daemon=True).start()
    rounds = []
    with serving(RUNTIME, f"[models.m]\n{HEAVY}camera = []\nslices = 1\n[models.m.serve]"):
        for _ in range(40):
            upload, both_ways = time_of_post(bare, "m"), time_of_post(bare, "echo")
            whole, turn = time_of_post(served, "m"), time_on_device("m")
            rounds.append((whole - turn, turn, upload, both_ways))
    line = (
        "a request costs {:.2f} ms beyond its turn of {:.1f}; a bare upload takes {:.2f}, and {:.2f} with the download"
    )
    print(line.format(*(1e3 * median(times) for times in zip(*rounds, strict=True))))


def memory_of_three(program: str, *arguments: str) -> float:
    with ExitStack() as stack:
        command = [sys.executable, "-c", program, *arguments]
        start = (subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3))
        programs = [stack.enter_context(process) for process in start]
        for process in programs:
            assert process.stdout is not None and process.stdout.readline()
        return sum(memory_mb(process.pid) for process in programs)


def memory() -> None:
    """Proportional set sizes, with YOLOv8n and RFB-320."""
    apart = memory_of_three(ON_ITS_OWN, *(str(MODELS / f"{it}.onnx") for it in ("yolov8n_float", "version-RFB-320")))
    tables = "".join(
        f"[models.{name}]\n{file}camera = []\nserve = {{}}\n" for name, file in (("a", HEAVY), ("b", LIGHT))
    )
    with serving(RUNTIME, tables) as running:
        clients = memory_of_three(AS_A_CLIENT, f"127.0.0.1:{PORT}", "a", "b")
        server = memory_mb(running.process.pid)
    print(f"three clients take {clients:.0f} MiB and tasuki {server:.0f}; three programs on their own take {apart:.0f}")


if __name__ == "__main__":
    for benchmark in (flood, flood_with_a_budget, overhead, memory):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
