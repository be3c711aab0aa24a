"""Draining a backlog to a slow subscriber, through a broker with a quota, and over a long link, beside mosquitto_pub."""

import asyncio
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from appliance import broker, free_port
from harness import SCRATCH, TASUKI, configure
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

TOPIC = "backlog"
CAMERA = "source = 'test://'\nwidth = 8\nheight = 8"
PEER_SECONDS = 10
IDLE_MODEL = "sim_ms = 1\nfps = 1\npublish = 'none'"


@dataclass
class Broker:
    """Speaks MQTT 5, answers after `round_trip`, and refuses what is beyond `quota` in a second of its clock."""

    round_trip: float = 0.0
    quota: float = float("inf")
    arrivals: list[tuple[float, int]] = field(default_factory=list)

    def start(self) -> int:
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self.talk, "127.0.0.1", 0))
        threading.Thread(target=loop.run_forever, daemon=True).start()
        return int(server.sockets[0].getsockname()[1])

    async def talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        in_second: dict[int, int] = {}
        while True:
            try:
                kind, body = await read_packet(reader)
            except (asyncio.IncompleteReadError, ConnectionError):
                return
            answer = {1: b"\x20\x03\0\0\0", 12: b"\xd0\0"}.get(kind >> 4, b"")
            if kind >> 4 == 3:
                second = int(time.monotonic())
                in_second[second] = in_second.get(second, 0) + 1
                answer = self.answer(kind, body, in_second[second] <= self.quota)
            asyncio.get_running_loop().call_later(self.round_trip, send_if_open, writer, answer)

    def answer(self, kind: int, body: bytes, is_accepted: bool) -> bytes:
        topic_end = 2 + int.from_bytes(body[:2])
        if is_accepted and body[2:topic_end].decode() == TOPIC:
            self.arrivals.append((time.monotonic(), json.loads(body[topic_end + 3 :])["seq"]))
        reason_code = b"\0" if is_accepted else b"\x97"
        return b"\x40\x03" + body[topic_end : topic_end + 2] + reason_code if kind & 0b110 else b""

    def first_arrivals(self) -> list[int]:
        return list(dict.fromkeys(number for _, number in self.arrivals))


def send_if_open(writer: asyncio.StreamWriter, answer: bytes) -> None:
    if not writer.is_closing():
        writer.write(answer)


async def read_packet(reader: asyncio.StreamReader) -> tuple[int, bytes]:
    kind, length = (await reader.readexactly(1))[0], 0
    for shift in (0, 7, 14, 21):
        byte = (await reader.readexactly(1))[0]
        length += (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return kind, await reader.readexactly(length)


def appliance(port: int, model: str, mqtt: str = "") -> list[str]:
    config = Path(configure("", CAMERA, m=model))
    config.write_text(f"{config.read_text()}[mqtt]\nurl = 'mqtt://127.0.0.1:{port}'\n{mqtt}")
    return [TASUKI, "run", str(config), "--silent"]


def fill_spool(count: int) -> list[bytes]:
    payloads = [json.dumps({"seq": number, "padding": "x" * 480}).encode() for number in range(count)]
    shutil.rmtree(SCRATCH / "state", ignore_errors=True)
    subprocess.run([*appliance(Broker().start(), IDLE_MODEL), "--duration", "0.1"], check=True)
    database = sqlite3.connect(SCRATCH / "state/spool.sqlite")
    with database:
        database.executemany(
            "INSERT INTO results VALUES (?, ?, ?)", [(n + 1, TOPIC, p) for n, p in enumerate(payloads)]
        )
    database.close()
    return payloads


def slow_subscriber() -> None:
    """Mosquitto with its own defaults, and a paho client that takes 1 ms for each message."""
    payloads = fill_spool(12_710)
    port = free_port()
    senders = {
        "tasuki": appliance(port, IDLE_MODEL),
        "mosquitto_pub": f"mosquitto_pub -h 127.0.0.1 -p {port} -q 1 -t {TOPIC} -l".split(),
    }
    for name, command in senders.items():
        arrivals: list[float] = []

        def take(_client: Client, _data: object, _message: MQTTMessage, arrivals: list[float] = arrivals) -> None:
            time.sleep(0.001)
            arrivals.append(time.monotonic())

        with broker(port), tempfile.TemporaryFile() as lines:
            subscriber = Client(CallbackAPIVersion.VERSION2)
            subscriber.on_message = take
            subscriber.connect("127.0.0.1", port)
            subscriber.subscribe(TOPIC, qos=1)
            subscriber.loop_start()
            lines.write(b"\n".join(payloads) + b"\n")
            lines.seek(0)
            with subprocess.Popen(command, stdin=lines) as process:
                while not arrivals or time.monotonic() < arrivals[-1] + 2:
                    time.sleep(0.25)
                process.terminate()
            subscriber.loop_stop()
        print(f"{name}: {len(arrivals)} of {len(payloads)} arrived, in {arrivals[-1] - arrivals[0]:.1f} s")


def drain(count: int, round_trip: float, quota: float = float("inf"), mqtt: str = "") -> None:
    payloads = fill_spool(count)
    ours = Broker(round_trip, quota)
    with subprocess.Popen(appliance(ours.start(), IDLE_MODEL, mqtt)) as process:
        while len(ours.first_arrivals()) < count:
            time.sleep(0.25)
        process.terminate()
    rate = count / (ours.arrivals[-1][0] - ours.arrivals[0][0])
    highest, overtaken = -1, 0
    for number in ours.first_arrivals():
        overtaken += number < highest
        highest = max(highest, number)

    theirs = Broker(round_trip, quota)
    peer = f"timeout {PEER_SECONDS} mosquitto_pub -h 127.0.0.1 -p {theirs.start()} -V 5 -q 1 -t {TOPIC} -l"
    subprocess.run(peer.split(), input=b"\n".join(payloads), stderr=subprocess.DEVNULL, check=False)
    print(
        f"{count} messages, {round_trip * 1e3:.0f} ms, quota {quota} {mqtt}: {rate:.0f} a second, {overtaken} out of order, "
        f"{len(ours.arrivals) - count} twice; mosquitto_pub: {len(theirs.arrivals) / PEER_SECONDS:.0f} a second"
    )


def quota() -> None:
    drain(2000, 0.0, 100)
    drain(2000, 0.05, 100)
    drain(1000, 0.05, 100, "max_rate = 100")


def long_link() -> None:
    drain(4000, 0.3)
    drain(4000, 0.3, mqtt="max_rate = 1000")


def flash() -> None:
    """What 10 results a second write to the disk, over a link that works."""
    for round_trip in (0.6, 1.5):
        shutil.rmtree(SCRATCH / "state", ignore_errors=True)
        command = appliance(Broker(round_trip).start(), "sim_ms = 1\nfps = 10")
        counts = SCRATCH / "syncs"
        trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-o", str(counts)]
        subprocess.run([*trace, *command, "--duration", "30"], check=True)
        print(
            f"{round_trip * 1e3:.0f} ms: {counts.read_text().count('sync(')} syncs in 30 s, with the start and the end"
        )


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (slow_subscriber, quota, long_link, flash)}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
