"""Runs the release binary, or a peer, and measures the results that it prints."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import Any

TASUKI = os.environ["TASUKI"]
CLIP = os.environ["TASUKI_CLIP"]
LOOPING_CLIP = f"source = '{CLIP}'\nloop = true"
MODELS = Path(os.environ["TASUKI_TEST_DATA"]).resolve() / "models"
WARM_UP = 2.0

_scratch = tempfile.TemporaryDirectory()
SCRATCH = Path(_scratch.name)


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[ceil(len(values) * share) - 1]


def configure(runtime: str, camera: str, **models: str) -> str:
    tables = "".join(f"[models.{name}]\n{lines}\n" for name, lines in models.items())
    path = SCRATCH / "tasuki.toml"
    path.write_text(
        f"state_dir = 'state'\n[http]\nlisten = 'off'\n[runtime]\nfallback = false\n{runtime}\n[cameras.c]\n{camera}\n{tables}"
    )
    return str(path)


def model_file(name: str) -> str:
    return f"file = '{MODELS / name}.onnx'\n"


def report(*arguments: str) -> Any:
    """The JSON that `plan` or `bench` prints."""
    output = subprocess.run([TASUKI, *arguments, "--json", "--quiet"], stdout=subprocess.PIPE, check=False)
    return json.loads(output.stdout)


@dataclass
class Run:
    """What a process did after its warm-up."""

    times: dict[str, list[float]]
    cpu_seconds: float
    memory_mb: float

    def fps(self, model: str) -> float:
        times = self.times[model]
        return (len(times) - 1) / (times[-1] - times[0])

    def jitter_ms(self, model: str, fps: float) -> float:
        return 1e3 * percentile([abs(b - a - 1 / fps) for a, b in pairwise(self.times[model])], 0.99)


def cpu_seconds(process: int) -> float:
    return (
        sum(int((task / "schedstat").read_text().split()[0]) for task in Path(f"/proc/{process}/task").iterdir()) / 1e9
    )


def memory_mb(process: int) -> float:
    lines = Path(f"/proc/{process}/smaps").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def watch(command: Sequence[str], seconds: float) -> Run:
    """Times each line as it arrives, so that every program is measured in the same way."""
    times: dict[str, list[float]] = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        start = cpu_before = None
        for line in process.stdout:
            now, message = time.monotonic(), json.loads(line)
            start = start or now + WARM_UP
            if now < start or message.get("type") == "event":
                continue
            if cpu_before is None:
                cpu_before = cpu_seconds(process.pid)
            times.setdefault(message["model"], []).append(now)
            if now > start + seconds:
                run = Run(times, cpu_seconds(process.pid) - cpu_before, memory_mb(process.pid))
                process.terminate()
                return run
    raise SystemExit(f"{command[0]} ended early")


def run_command(config: str) -> list[str]:
    return [TASUKI, "run", config, "--print", "--quiet"]
