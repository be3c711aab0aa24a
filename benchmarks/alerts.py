"""What alerts, viewers and searches cost, and how exact speeds are. Names of benchmarks as arguments choose among them."""

import http.client
import json
import os
import shutil
import socket
import sqlite3
import statistics
import subprocess
import sys
import threading
import time
from math import hypot

from appliance import free_port, with_tables
from harness import CLIP, LOOPING_CLIP, MODELS, SCRATCH, TASUKI, configure, model_file, run_command, watch

RUNTIME = "threads = 1\nbackend = 'onnxruntime'"
PICTURE = [[x / 768, y / 576] for x, y in [(100, 200), (700, 200), (700, 500), (100, 500)]]
METRES = [[-5.37, 5.28], [0.93, -10.24], [-15.38, -15.46], [-19.10, -8.57]]
GROUND = f"\nground = {{ picture = {PICTURE}, metres = {METRES} }}"
PEOPLE = model_file("yolox_nano") + "classes = ['person']\nlines.l = { from = [0.5, 1], to = [0.5, 0] }\n"


def view(port: int, done: threading.Event, times: list[float]) -> None:
    """Reads the stream until it ends, and notes when each picture has come."""
    while not done.wait(0.1):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        try:
            connection.request("GET", "/cameras/c/stream.mjpg")
            stream = connection.getresponse()
            while line := stream.readline():
                if line.startswith(b"Content-Length:"):
                    stream.read(int(line.split()[1]) + 2)
                    times.append(time.monotonic())
        except (OSError, http.client.HTTPException):
            connection.close()


def viewers() -> None:
    """The peer is the same appliance with no viewer and no webhook."""
    models = {"people": PEOPLE + "fps = 5", "faces": model_file("version-RFB-320") + "fps = 10"}
    rates: dict[int, list[float]] = {}
    # It takes connections, and never reads them.
    with socket.create_server(("127.0.0.1", 0)) as dead:
        webhook = f"[webhooks.w]\nurl = 'http://127.0.0.1:{dead.getsockname()[1]}/'\n"
        for count in (0, 1, 10):
            port = free_port()
            done = threading.Event()
            times: list[float] = []
            for _ in range(count):
                threading.Thread(target=view, args=(port, done, times)).start()
            tables = "[alerts.a]\nmodel = 'people'\ncrosses = 'any'\n" + (webhook if count else "")
            config = configure(RUNTIME, LOOPING_CLIP + "\nblur = ['faces']", **models)
            run = watch(run_command(with_tables(config, tables, port)), 30)
            done.set()
            rates[count] = [run.fps(model) for model in models]
            change = max(abs(now / alone - 1) for now, alone in zip(rates[count], rates[0], strict=True))
            stream_fps = (len(times) / count - 1) / (times[-1] - times[0]) if count else 0
            print(
                f"{count} viewers, {stream_fps:.1f} pictures a second each: "
                f"{rates[count][0]:.3f} of 5 and {rates[count][1]:.3f} of 10 FPS, changed by at most {change:.2%}; "
                f"{run.cpu_seconds / 30:.0%} of a core"
            )


def overlap(a: list[float], b: list[float]) -> float:
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def speed() -> None:
    """The truth is the way that each walker comes in the second around the frame, at the video's 10 FPS."""
    lines = (MODELS.parent / "tasks/tracking/PETS09-S2L1/gt.txt").read_text().split()
    truth: dict[int, dict[int, list[float]]] = {}
    for frame, walker, *cells in (map(float, line.split(",")) for line in lines):
        truth.setdefault(int(frame) - 1, {})[int(walker)] = cells
    config = configure(RUNTIME, "source = 'test://'" + GROUND, people=PEOPLE)
    for fps in ("10", "5"):
        command = [TASUKI, "infer", config, CLIP, "--fps", fps, "--quiet"]
        messages = map(json.loads, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines())
        errors = []
        for result in (message for message in messages if message["type"] == "result"):
            before, now, after = (truth.get(result["frame"] + step, {}) for step in (-5, 0, 5))
            for walker in now.keys() & before.keys() & after.keys():
                left, top, width, height = now[walker][:4]
                true_speed = hypot(after[walker][5] - before[walker][5], after[walker][6] - before[walker][6])
                for found in result["detections"]:
                    if "speed" in found and overlap(found["box"], [left, top, left + width, top + height]) >= 0.5:
                        errors.append(abs(found["speed"] - true_speed))
        worst_tenth = statistics.quantiles(errors, n=10)[-1]
        print(
            f"{fps} FPS, {len(errors)} boxes: median error {statistics.median(errors):.3f} m/s, 90% {worst_tenth:.2f}"
        )


def search() -> None:
    """The peer is SQLite's own scan of the same text."""
    config = with_tables(configure("", "source = 'test://'", m="sim_ms = 1"), "[history]\n")
    subprocess.run([TASUKI, "run", config, "--silent", "--duration", "0.1"], check=True)
    count = 400_000
    database = sqlite3.connect(SCRATCH / "state/history.sqlite")
    with database:
        kind = database.execute("INSERT INTO kinds VALUES (NULL, 'line_cross', 'm', 'c', 'car', 'l', 'in')").lastrowid
        event = json.dumps({"padding": "x" * 380, "attributes": {"plate": {"value": "AB%d", "score": 1, "votes": 9}}})
        rows = ((1_800_000_000_000 + 1000 * number, kind, event % number) for number in range(count))
        database.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?, 0)", rows)
    start = time.monotonic()
    found = subprocess.run([TASUKI, "events", config, "--attribute", "AB7"], stdout=subprocess.PIPE, check=True).stdout
    ours = time.monotonic() - start
    start = time.monotonic()
    query = "SELECT id FROM events WHERE json ->> '$.attributes.plate.value' = 'AB7'"
    assert len(database.execute(query).fetchall()) == len(found.splitlines()) == 1
    print(f"one plate among {count} events: {ours:.2f} s; SQLite's scan: {time.monotonic() - start:.2f} s")
    database.close()
    shutil.rmtree(SCRATCH / "state")


if __name__ == "__main__":
    os.chdir(SCRATCH)
    for benchmark in (viewers, speed, search):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
