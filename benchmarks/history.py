"""Questions to a history of a million events, beside the table that an MQTT recorder usually has."""

import json
import random
import re
import sqlite3
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any

from harness import SCRATCH, TASUKI

COUNT, DAYS = 1_000_000, 30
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
    ("events?label=bear", NEWEST.format("label = 'bear'")),
    ("events?until=20d", NEWEST.format(f"time_ms < {NOW - 20 * DAY}")),
    ("events?limit=1000", NEWEST.format("1") + "0"),
    (
        "events/counts?event=line_cross&since=7d",
        f"SELECT count(*) FROM events WHERE event = 'line_cross' AND time_ms > {NOW - 7 * DAY} GROUP BY time_ms / 3600000, label",
    ),
    ("events/counts", "SELECT count(*) FROM events GROUP BY time_ms / 3600000, label"),
]


@contextmanager
def appliance() -> Iterator[Callable[[str], Any]]:
    (SCRATCH / "tasuki.toml").write_text(CONFIG)
    with subprocess.Popen([TASUKI, "run", SCRATCH / "tasuki.toml"], stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        address = next(match[1] for line in process.stderr if (match := re.search(r"page is at (\S+)", line)))
        client = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ask(path: str) -> Any:
            return client.open(f"{address}api/{path}").read()

        try:
            while not json.loads(ask("status"))["history"]["bytes"]:
                time.sleep(0.1)
            yield ask
        finally:
            process.terminate()


def events() -> Iterator[tuple[int, int, str]]:
    chance = random.Random(1)
    for seq in range(COUNT):
        time_ms, kind = NOW - DAYS * DAY + seq * DAYS * DAY // COUNT, chance.randrange(len(KINDS))
        event, camera, label = KINDS[kind]
        header = {"schema": 1, "type": "event", "device": "gate", "boot": "0" * 32, "seq": seq, "event": event}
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


def fill() -> sqlite3.Connection:
    """The appliance makes the file. A million real events would take hours, so they are put in directly."""
    with appliance():
        pass
    with sqlite3.connect(SCRATCH / "state/history.sqlite") as history:
        history.executescript("DELETE FROM events; DELETE FROM kinds; PRAGMA cache_size = -100000")
        history.executemany(
            "INSERT INTO kinds VALUES (?, ?, 'm', ?, ?, '')", [(at, *it) for at, it in enumerate(KINDS)]
        )
        history.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?)", events())
    history.execute("ATTACH ? AS plain", [str(SCRATCH / "plain.sqlite")])
    history.executescript(
        "CREATE TABLE plain.events AS SELECT time_ms, event, camera, label, json FROM events JOIN kinds ON kind = kinds.id;"
        "CREATE INDEX plain.by_time ON events (time_ms)"
    )
    history.close()
    return sqlite3.connect(SCRATCH / "plain.sqlite")


def median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        work()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


if __name__ == "__main__":
    plain = fill()

    def ask_plain(query: str) -> object:
        return plain.execute(query).fetchall()

    print(f"{(SCRATCH / 'state/history.sqlite').stat().st_size / COUNT:.0f} bytes an event")
    with appliance() as ask:
        for path, query in QUESTIONS:
            ours, theirs = median_ms(partial(ask, path)), median_ms(partial(ask_plain, query))
            print(f"{path}: {ours:.1f} ms over HTTP; the plain table {theirs:.1f} ms, with no HTTP")
