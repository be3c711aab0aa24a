"""Lent time (`max_fps`) beside even rates, and what looking for change costs. Names as arguments choose among them."""

import json
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from harness import MODELS, SCRATCH, TASUKI, model_file
from lending_change import looking
from lending_videos import CAMERAS, FPS, PACE_OF_CAMERA, SECONDS_TO_CROSS, Crossings, quiet_videos, traffic_videos

PROMISED_FPS = 1
LENT = f"fps = {PROMISED_FPS}\nmax_fps = {FPS}"
LINES = "classes = ['person']\n" + "".join(
    f"[models.m.lines.{camera}]\ncamera = '{camera}'\nfrom = [0.5, 1.0]\nto = [0.5, 0.0]\n" for camera in CAMERAS
)
# The longest clip is played in pieces, side by side, so that it takes no longer than the others.
SECONDS_IN_PIECE = 40


@dataclass
class Outcome:
    results: list[Any]
    events: list[Any]
    # The last one that was read before the end.
    status: Any

    def device_seconds(self) -> float:
        return float(sum(result["infer_ms"] for result in self.results)) / 1e3

    def crossings(self) -> Crossings:
        crossings = (event for event in self.events if event["event"] == "line_cross")
        return Counter((event["camera"], event["direction"]) for event in crossings)


def play(videos: dict[str, Path], model_lines: str) -> Outcome:
    """Plays each video once, in real time, as a camera of one YOLOX-nano that has one core for its device."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    cameras = "".join(f"[cameras.{name}]\nsource = '{video}'\n" for name, video in videos.items())
    config = SCRATCH / "lending.toml"
    config.write_text(
        f"state_dir = 'state'\n[http]\nlisten = '{address}'\n[runtime]\nbackend = 'onnxruntime'\nthreads = 1\n"
        f"fallback = false\n{cameras}[models.m]\n{model_file('yolox_nano')}camera = 'all'\n{model_lines}\n"
    )
    printed = SCRATCH / "printed.jsonl"
    status = None
    with (
        printed.open("w") as output,
        subprocess.Popen([TASUKI, "run", config, "--print", "--quiet"], stdout=output) as run,
    ):
        while run.poll() is None:
            # Nothing listens before the start and after the end.
            with suppress(OSError), urlopen(f"http://{address}/api/status") as answer:
                status = json.load(answer)
            time.sleep(0.25)
    if run.returncode != 0:
        raise SystemExit(f"tasuki ended with status {run.returncode}")
    messages = [json.loads(line) for line in printed.read_text().splitlines()]
    results, events = ([message for message in messages if message["type"] == kind] for kind in ("result", "event"))
    return Outcome(results, events, status)


def total_at(pace: str, crossings: Crossings) -> int:
    return sum(count for (camera, _), count in crossings.items() if PACE_OF_CAMERA[camera] == pace)


def report_counts(title: str, outcome: Outcome, truth: Crossings) -> int:
    """An error is a crossing too few or too many, on one camera and in one direction."""
    counted = outcome.crossings()
    too_few, too_many = (truth - counted).total(), (counted - truth).total()
    print(
        f"  {title}: {len(outcome.results)} results in {outcome.device_seconds():.1f} s of device time; "
        f"{too_few} too few and {too_many} too many"
    )
    errors = (truth - counted) + (counted - truth)
    if truth:
        for pace in SECONDS_TO_CROSS:
            print(f"    at the speed of {pace}: {total_at(pace, errors)} errors in {total_at(pace, truth)} crossings")
    return errors.total()


def counting() -> None:
    videos, truth, seconds = traffic_videos()
    print(f"Fast traffic: {truth.total()} crossings on {len(videos)} cameras in {seconds} s, on one or two at a time")
    lent = play(videos, f"{LENT}\n{LINES}")
    lent_errors = report_counts(f"lent time, {PROMISED_FPS} to {FPS} FPS", lent, truth)
    even_fps = round(len(lent.results) / len(videos) / seconds, 2)
    even_lines = f"fps = {even_fps}\n{LINES}"
    even_errors = report_counts(f"even rates of {even_fps} FPS", play(videos, even_lines), truth)
    print(f"  lent time has {lent_errors} errors for {even_errors} (target: at most half)")

    videos, seconds = quiet_videos()
    print(f"The same settings on quiet cameras, with noise, fading light and a clock, for {seconds} s")
    lent, even = play(videos, f"{LENT}\n{LINES}"), play(videos, even_lines)
    report_counts("lent time", lent, Counter())
    report_counts("even rates", even, Counter())
    print(
        f"  lent time takes {lent.device_seconds() / even.device_seconds():.0%} of the device time (target: at most 50%)"
    )
    lent_results = lent.status["models"]["m"]["lent_results"]
    print(
        f"  it has {len(lent.results) / (len(lent.results) - lent_results):.2f} times the promised results (target: at most 1.2)"
    )


def misses() -> None:
    """A miss is a new object that a promised turn has found in a picture that was judged quiet."""
    clips = {clip.stem: clip for clip in sorted((MODELS.parent / "clips").glob("*.mp4"))}
    pieces: dict[str, Path] = {}
    for name, clip in clips.items():
        options = [
            "-an",
            "-c",
            "copy",
            "-f",
            "segment",
            "-segment_time",
            str(SECONDS_IN_PIECE),
            "-reset_timestamps",
            "1",
        ]
        subprocess.run(["ffmpeg", "-v", "error", "-i", clip, *options, SCRATCH / f"{name}-%d.mp4"], check=True)
        pieces |= {piece.stem: piece for piece in sorted(SCRATCH.glob(f"{name}-*.mp4"))}
    outcome = play(pieces, f"fps = {PROMISED_FPS}\nmax_fps = 5\ntrack = true")
    print(f"The gate on real clips, at {PROMISED_FPS} to 5 FPS")
    for name in clips:
        cameras = [piece for piece in pieces if piece.startswith(name)]
        figures = [outcome.status["models"]["m"]["cameras"][camera] for camera in cameras]
        tracks = sum(event["event"] == "track_start" and event["camera"] in cameras for event in outcome.events)
        print(
            f"  {name}: {sum(camera['gate_misses'] for camera in figures)} misses, beside {tracks} tracks; "
            f"{sum(camera['lent_results'] for camera in figures)} of "
            f"{sum(result['camera'] in cameras for result in outcome.results)} results were lent"
        )


if __name__ == "__main__":
    for benchmark in (looking, counting, misses):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
