"""The appliance among its neighbours: a broker, pages, a fleet. Names of benchmarks as arguments choose among them."""

import http.client
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import LOOPING_CLIP, SCRATCH, TASUKI, configure, cpu_seconds, model_file, run_command, watch
from onnx import TensorProto, helper

SMALL = "source = 'test://'\nwidth = 64\nheight = 48\n"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@contextmanager
def running(*command: str | Path, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def broker(port: int) -> Iterator[Path]:
    """Mosquitto, with a subscriber that writes the results to the file that is given."""
    settings, received = SCRATCH / "mosquitto.conf", SCRATCH / "received"
    settings.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    with running(shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-c", settings, stderr=subprocess.DEVNULL):
        time.sleep(0.3)
        subscriber = ("mosquitto_sub", "-p", str(port), "-t", "+/+/models/+/result")
        with received.open("wb") as file, running(*subscriber, stdout=file):
            time.sleep(0.3)
            yield received


def with_tables(config: str, tables: str, page: int | None = None) -> str:
    text = Path(config).read_text()
    Path(config).write_text((text.replace("'off'", f"'127.0.0.1:{page}'") if page else text) + tables)
    return config


def mqtt(port: int) -> str:
    return f"[mqtt]\nurl = 'mqtt://127.0.0.1:{port}'\n"


def status_line(process: int, name: str) -> int:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name))


def telemetry() -> None:
    """The whole of an appliance that has nothing else to do, beside a loop of Python that does less."""
    line = "RAM 1/2MB SWAP 0/1MB CPU [1%@2,off] EMC_FREQ 1% GR3D_FREQ 2%@3 GPU@40C CPU@41C VDD_IN 5/6 VDD_CPU 1/2"
    tegrastats, port = SCRATCH / "tegrastats", free_port()
    tegrastats.write_text(f"#!/bin/sh\nwhile echo '{line}'; do sleep 1; done\n")
    tegrastats.chmod(0o755)
    config = configure("", SMALL + "fps = 0.01", a="sim_ms = 1", b="sim_ms = 1")
    with_tables(config, f"{mqtt(port)}[telemetry]\ntegrastats = './tegrastats'")
    peer = "import json, time, psutil as p\nwhile 1: json.dumps([p.virtual_memory(), p.cpu_percent(None, 1)]); time.sleep(1)"
    with broker(port), running(TASUKI, "run", "-q", config) as ours, running(sys.executable, "-c", peer) as theirs:
        time.sleep(3)
        before = [cpu_seconds(process.pid) for process in (ours, theirs)]
        time.sleep(30)
        shares = [(cpu_seconds(process.pid) - then) / 30 for process, then in zip((ours, theirs), before, strict=True)]
    print(f"telemetry at 1 Hz: {shares[0]:.3%} of a core; psutil reading RAM and CPU only: {shares[1]:.3%}")


def backlog() -> None:
    payload = json.dumps({"padding": "x" * 500}).encode()
    for count in (10_000, 100_000, 1_000_000):
        port = free_port()
        tables = mqtt(port) + "spool_limit = '2GiB'\nmax_rate = 1000000"
        config = with_tables(configure("", SMALL, m="sim_ms = 1\nfps = 0.01"), tables)
        subprocess.run([TASUKI, "run", config, "--silent", "--duration", "0.1"], check=True)
        database = sqlite3.connect(SCRATCH / "state/spool.sqlite")
        with database:
            database.execute("DELETE FROM results")
            rows = ((number + 1, "tasuki/x/models/m/result", payload) for number in range(count))
            database.executemany("INSERT INTO results VALUES (?, ?, ?)", rows)
        database.close()

        def seconds_until(received: Path, lines: int) -> float:
            while received.stat().st_size == 0:
                time.sleep(0.001)
            start = time.monotonic()
            while received.stat().st_size < lines * (len(payload) + 1):
                time.sleep(0.01)
            return time.monotonic() - start

        with broker(port) as received, running(TASUKI, "run", "-q", config) as process:
            rate = count / seconds_until(received, count)
            peak = status_line(process.pid, "VmHWM") / 1024
        (SCRATCH / "lines").write_bytes((payload + b"\n") * 10_000)
        peer = ("mosquitto_pub", "-p", str(port), "-q", "1", "-t", "a/b/models/m/result", "-l")
        with broker(port) as received, (SCRATCH / "lines").open() as lines, running(*peer, stdin=lines):
            peer_rate = 10_000 / seconds_until(received, 10_000)
        print(f"backlog of {count}: {rate:.0f} a second in at most {peak:.1f} MiB; mosquitto_pub: {peer_rate:.0f}")
    shutil.rmtree(SCRATCH / "state")


def outages() -> None:
    port, done = free_port(), threading.Event()

    def come_and_go() -> None:
        while not done.wait(4):
            with broker(port):
                done.wait(4)

    config = with_tables(configure("", SMALL, heavy="sim_ms = 70\nfps = 10", light="sim_ms = 20\nfps = 10"), mqtt(port))
    thread = threading.Thread(target=come_and_go)
    thread.start()
    run = watch([*run_command(config)[:-1], "--silent"], 30)
    done.set()
    thread.join()
    print(f"a broker that is away half of the time: {run.fps('heavy'):.3f} and {run.fps('light'):.3f} of 10 FPS")


def pages() -> None:
    """Clients that ask as the page does. Ten browsers would need a machine of their own."""
    models = {"people": model_file("yolox_nano") + "fps = 5", "faces": model_file("version-RFB-320") + "fps = 10"}
    for count in (0, 10):
        port, done = free_port(), threading.Event()
        answers: list[int] = []

        def ask(port: int, done: threading.Event, answers: list[int], pause: float, *paths: str) -> None:
            connection = http.client.HTTPConnection("127.0.0.1", port)
            while not done.wait(pause):
                for path in paths:
                    try:
                        connection.request("GET", path)
                        answers.append(len(connection.getresponse().read()))
                    except OSError:
                        connection.close()

        for asking in [(0.5, "/api/status", "/api/recent"), (0.2, "/cameras/c/view.json")] * count:
            threading.Thread(target=ask, args=(port, done, answers, *asking)).start()
        config = with_tables(configure("threads = 1\nbackend = 'onnxruntime'", LOOPING_CLIP, **models), "", port)
        run = watch(run_command(config), 30)
        done.set()
        rates = f"{run.fps('people'):.3f} of 5 and {run.fps('faces'):.3f} of 10 FPS"
        print(f"{count} pages, {len(answers)} answers: {rates}, {run.cpu_seconds / 30:.0%} of a core")


def fleet() -> None:
    port, appliances = free_port(), []
    config = Path(with_tables(configure("", SMALL, a="sim_ms = 20\nfps = 10", b="sim_ms = 70\nfps = 10"), mqtt(port)))
    with broker(port) as received:
        for index in range(50):
            own = SCRATCH / f"{index}.toml"
            own.write_text(f"name = 'n{index}'\n" + config.read_text().replace("'state'", f"'state{index}'"))
            with own.with_suffix(".out").open("wb") as output:
                appliances.append(subprocess.Popen([*run_command(str(own)), "--duration", "30"], stdout=output))
        assert all(appliance.wait() == 0 for appliance in appliances)
        time.sleep(1)
    made = {line for path in SCRATCH.glob("*.out") for line in path.read_text().splitlines() if '"result"' in line}
    print(f"50 appliances: {len(made)} results made, {len(made - set(received.read_text().splitlines()))} lost")


def crowd(count: int) -> str:
    """A detector that finds that many boxes, whatever it is shown."""
    cells = [(0.5 * (index % 32), 0.5 * (index // 32)) for index in range(count)]
    boxes = [value for left, top in cells for value in (left, top, left + 0.4, top + 0.4, 0.9, 0)]
    graph = helper.make_graph(
        [
            helper.make_node("ReduceMean", ["image"], ["mean"], keepdims=0),
            helper.make_node("Mul", ["mean", "zero"], ["nothing"]),
            helper.make_node("Add", ["base", "nothing"], ["boxes"]),
        ],
        "crowd",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 16, 16])],
        [helper.make_tensor_value_info("boxes", TensorProto.FLOAT, [1, count, 6])],
        [
            helper.make_tensor("base", TensorProto.FLOAT, [1, count, 6], boxes),
            helper.make_tensor("zero", TensorProto.FLOAT, [1], [0]),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    (SCRATCH / "crowd.onnx").write_bytes(model.SerializeToString())
    return "file = 'crowd.onnx'\ndecoder = 'yolov10'\nresize = 'stretch'\n"


def cascade() -> None:
    others = {"crowd": crowd(100) + "fps = 10", "people": model_file("yolox_nano") + "fps = 5"}
    for more in ({}, {"faces": model_file("version-RFB-320") + "on = 'crowd'\nfps = 40"}):
        run = watch(run_command(configure("threads = 1\nbackend = 'onnxruntime'", LOOPING_CLIP, **others, **more)), 30)
        print(f"100 boxes a frame: {', '.join(f'{model} {run.fps(model):.3f} FPS' for model in sorted(run.times))}")


def scale() -> None:
    for cameras in (1, 10):
        models = {f"m{index}": f"sim_ms = 2\nfps = 10\ncamera = 'c{index // 2}'" for index in range(2 * cameras)}
        config = with_tables(
            configure("", SMALL, **models), "".join(f"[cameras.c{index}]\n{SMALL}" for index in range(cameras))
        )
        run = watch([*run_command(config)[:-1], "--silent"], 15)
        slowest = min(run.fps(model) for model in models)
        print(f"{len(models)} models: {run.cpu_seconds / 15:.2%} of a core, {run.memory_mb:.1f} MiB, {slowest:.3f} FPS")
    line = "[models.m.lines.l]\nfrom = [0, 0]\nto = [1, 1]\n"
    for count in (100, 1000):
        run = watch(
            run_command(with_tables(configure("backend = 'cpu'", SMALL, m=crowd(count) + "fps = 30"), line)), 10
        )
        print(f"{count} tracked boxes: {1e3 * run.cpu_seconds / len(run.times['m']):.2f} ms of CPU a result")


if __name__ == "__main__":
    os.chdir(SCRATCH)
    for benchmark in (telemetry, backlog, outages, pages, fleet, cascade, scale):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
