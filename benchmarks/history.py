"""Migrates a history of a million events from version 1, and then puts questions to it, beside the table that an MQTT
recorder usually has. An argument sets another number of events."""

import json
import random
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from harness import SCRATCH, TASUKI

COUNT = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
SMALL_COUNT = COUNT // 50
DAYS = 30
VERSION_1 = Path(__file__).parent.parent / "tests/released/82bdb43/history.sqlite"
HISTORY = SCRATCH / "state/history.sqlite"
EVENTS = ["track_start", "track_end", "zone_enter", "zone_leave", "line_cross"]
LABELS = ["person", "car", "truck", "bicycle", "dog", "bus", "cat", "motorcycle"]
KINDS = [(event, f"camera{camera}", label) for event in EVENTS for camera in range(6) for label in LABELS]
NOW = int(time.time() * 1000)
DAY = 86_400_000
CONFIG = """state_dir = 'state'
[http]
listen = '127.0.0.1:0'
[history]
limit = '1GiB'
[cameras.c]
source = 'test://'
[models.m]
sim_ms = 1
fps = 1
"""
# Each is tasuki's path, and the same question to the plain table.
NEWEST = "SELECT json FROM events WHERE {} ORDER BY time_ms DESC LIMIT 100"
QUESTIONS = [
    ("events", NEWEST.format("1")),
    (
        "events?event=line_cross&camera=camera3&label=dog",
        NEWEST.format("event = 'line_cross' AND camera = 'camera3' AND label = 'dog'"),
    ),
    ("events?direction=out", NEWEST.format("json LIKE '%\"out\"%'")),
    ("events?label=bear", NEWEST.format("label = 'bear'")),
    ("events?until=20d", NEWEST.format(f"time_ms < {NOW - 20 * DAY}")),
    ("events?limit=1000", NEWEST.format("1") + "0"),
    (
        "events/counts?event=line_cross&since=7d",
        f"SELECT count(*) FROM events WHERE event = 'line_cross' AND time_ms > {NOW - 7 * DAY} GROUP BY time_ms / 3600000, label",
    ),
    (
        "events/counts?event=zone_leave&since=7d&by=camera",
        f"SELECT sum(json_extract(json, '$.duration_s')) FROM events WHERE event = 'zone_leave' AND time_ms > {NOW - 7 * DAY} GROUP BY time_ms / 3600000, camera, label",
    ),
    ("events/counts", "SELECT count(*) FROM events GROUP BY time_ms / 3600000, label"),
]


@dataclass
class Appliance:
    process_id: int
    ask: Callable[[str], Any]

    def peak_memory_mb(self) -> float:
        status = Path(f"/proc/{self.process_id}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024

    def wait_for_history(self, condition: Callable[[Any], bool]) -> None:
        while not condition(json.loads(self.ask("status"))["history"]):
            time.sleep(0.05)


@contextmanager
def appliance() -> Iterator[Appliance]:
    (SCRATCH / "tasuki.toml").write_text(CONFIG)
    with subprocess.Popen([TASUKI, "run", SCRATCH / "tasuki.toml"], stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        address = next(match[1] for line in process.stderr if (match := re.search(r"page is at (\S+)", line)))
        client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            yield Appliance(process.pid, lambda path: client.open(f"{address}api/{path}").read())
        finally:
            process.terminate()


def events(count: int) -> Iterator[tuple[int, int, str]]:
    chance = random.Random(1)
    for seq in range(count):
        time_ms = NOW - DAYS * DAY + seq * DAYS * DAY // count
        kind = chance.randrange(len(KINDS))
        event, camera, label = KINDS[kind]
        header = {"schema": 1, "type": "event", "device": "gate", "boot": "0" * 32, "seq": seq, "event": event}
        if event == "line_cross":
            header["direction"] = chance.choice(["in", "out"])
        if event in ("zone_leave", "track_end"):
            header["duration_s"] = round(chance.uniform(1, 60), 3)
        track = {
            "label": label,
            "class_id": 0,
            "score": 0.8512345,
            "box": [101.25, 220.5, 141.75, 320.5],
            "track_id": seq,
        }
        where = {
            "model": "m",
            "camera": camera,
            "frame": seq,
            "time": datetime.fromtimestamp(time_ms / 1e3, UTC).isoformat(),
        }
        yield time_ms, kind, json.dumps(header | track | where, separators=(",", ":"))


def write_version_1(count: int) -> None:
    """A million real events would take hours, so they are put directly into a file that a release wrote."""
    shutil.rmtree(HISTORY.parent, ignore_errors=True)
    HISTORY.parent.mkdir()
    shutil.copyfile(VERSION_1, HISTORY)
    with sqlite3.connect(HISTORY) as history:
        history.executescript(
            "DELETE FROM events; DELETE FROM kinds; DELETE FROM sqlite_sequence; PRAGMA cache_size = -100000"
        )
        history.executemany(
            "INSERT INTO kinds VALUES (?, ?, 'm', ?, ?, '')", [(number, *kind) for number, kind in enumerate(KINDS)]
        )
        history.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?)", events(count))
    history.close()


def copy_to_plain_table() -> sqlite3.Connection:
    history = sqlite3.connect(HISTORY)
    history.execute("ATTACH ? AS plain", [str(SCRATCH / "plain.sqlite")])
    history.executescript(
        "CREATE TABLE plain.events AS SELECT time_ms, event, camera, label, json FROM events JOIN kinds ON kind = kinds.id;"
        "CREATE INDEX plain.by_time ON events (time_ms)"
    )
    history.close()
    return sqlite3.connect(SCRATCH / "plain.sqlite")


def migrate(count: int) -> None:
    write_version_1(count)
    size_before = HISTORY.stat().st_size
    start = time.perf_counter()
    with appliance() as running:
        running.ask("status")
        started_s = time.perf_counter() - start
        running.wait_for_history(lambda history: history["bytes"] > 0 and not history["migrating"])
        migrated_s = time.perf_counter() - start
        memory_mb = running.peak_memory_mb()
        hours = json.loads(running.ask("events/counts?model=m"))["hours"]
    summed = sum(hour["labels"].get(label, 0) for hour in hours for label in LABELS)
    assert summed == count, f"the sums have {summed} of {count} events"
    print(
        f"{count} events: running after {started_s:.2f} s, migrated after {migrated_s:.1f} s, in at most {memory_mb:.1f} MiB;"
        f" {size_before / count:.0f} bytes an event before, and {HISTORY.stat().st_size / count:.0f} after"
    )


def median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        work()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


if __name__ == "__main__":
    migrate(SMALL_COUNT)
    migrate(COUNT)
    plain = copy_to_plain_table()

    def ask_plain(query: str) -> object:
        return plain.execute(query).fetchall()

    with appliance() as running:
        running.wait_for_history(lambda history: history["bytes"] > 0)
        for path, query in QUESTIONS:
            ours = median_ms(partial(running.ask, path))
            theirs = median_ms(partial(ask_plain, query))
            print(f"{path}: {ours:.1f} ms over HTTP; the plain table {theirs:.1f} ms, with no HTTP")
