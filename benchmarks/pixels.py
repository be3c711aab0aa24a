"""Crops and smoothing, beside timm, Pillow and an earlier tasuki. Names of benchmarks as arguments choose."""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
from harness import SCRATCH, TASUKI, configure
from PIL import Image

VISION_BENCHMARK = str(Path(TASUKI).with_name("examples") / "vision_benchmark")
BASELINE = os.environ["TASUKI_BASELINE"]
UNPACKED = Path(os.environ["TASUKI_PHOTOGRAPHS"])
# How often vision_benchmark does its work.
REPEATS = 100

OPENCV = "usr/share/doc/opencv-doc"
SKIMAGE = "usr/lib/python3/dist-packages/skimage/data"
PHOTOGRAPHS = [
    f"{OPENCV}/examples/**/*.jpg",
    "usr/share/backgrounds/*_by_*.jpg",
    "usr/share/backgrounds/mate/nature/*.jpg",
    "usr/share/wallpapers/*/contents/images/2560x1600.jpg",
    *(f"{SKIMAGE}/{name}.jpg" for name in "hubble_deep_field retina rocket".split()),
    *(f"{SKIMAGE}/{name}.png" for name in "astronaut brick camera chelsea coffee coins grass gravel".split()),
    *(f"{SKIMAGE}/{name}.png" for name in "cell clock_motion ihc moon motorcycle_left page text".split()),
    *(f"{OPENCV}/**/html/{name}.jpg" for name in "space_shuttle pexels_double_decker_bus".split()),
]
# Drawings and paintings, and two series of nearly equal pictures of a chessboard.
LEFT_OUT = [
    *"Blender_* ellipses.jpg ela_modified.jpg HappyFish.jpg *Logo.jpg starry_night.jpg umang_* Autumn/*/*/*".split(),
    "left[01]?.jpg",
    "right[01]?.jpg",
]


def photographs() -> list[Path]:
    found = {path.resolve() for pattern in PHOTOGRAPHS for path in UNPACKED.glob(pattern) if path.exists()}
    return sorted(path for path in found if not any(path.match(pattern) for pattern in LEFT_OUT))


def best_classes(folder: Path, keys: str) -> dict[str, int]:
    config = configure(
        "backend = 'onnxruntime'", "source = 'test://'", m=f"catalog = 'resnet18'\nthreshold = 0\n{keys}"
    )
    lines = subprocess.check_output([TASUKI, "infer", config, "m", str(folder), "--quiet"]).splitlines()
    return {result["file"]: result["classes"][0]["class_id"] for result in map(json.loads, lines)}


def agreement() -> None:
    """Each side reads the same files with its own decoders."""
    import timm
    import torch

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    folder = SCRATCH / "photographs"
    folder.mkdir()
    expected = {}
    for number, path in enumerate(photographs()):
        name = f"{number:03}{path.suffix}"
        (folder / name).write_bytes(path.read_bytes())
        with torch.no_grad():
            expected[name] = int(model(transform(Image.open(path).convert("RGB"))[None]).argmax())
    assert len(expected) >= 100, f"only {len(expected)} photographs were found"
    for case, keys in (
        ("default settings", ""),
        ("crop 0.875 and bilinear smoothing", "crop = 0.875\nsmoothing = 'bilinear'"),
        ("stretched, with no smoothing", "resize = 'stretch'\nsmoothing = 'none'"),
    ):
        found = best_classes(folder, keys)
        same = sum(found[name] == best for name, best in expected.items())
        print(f"ResNet-18, {case}: timm's best class on {same} of {len(expected)} ({same / len(expected):.0%})")


def cpu_ms(*command: str) -> float:
    """The CPU time of one repeat. It includes a share of starting the process and of reading the frame."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return 1e3 * (spent() - before) / REPEATS


def kept_box(size: tuple[int, int], side: int, crop: float | None) -> tuple[float, float, float, float]:
    """The part of a wide picture that timm keeps. Given only that, Pillow has no more work than tasuki."""
    width, height = size
    if crop is None:
        return 0, 0, width, height
    resized_height = int(side / crop)
    resized_width = int(resized_height * width / height)
    left, top = round((resized_width - side) / 2), round((resized_height - side) / 2)
    across, down = width / resized_width, height / resized_height
    return left * across, top * down, (left + side) * across, (top + side) * down


def smoothing() -> None:
    """Pillow only resizes. tasuki also makes a tensor of floats."""
    photograph = Image.open(UNPACKED / "usr/share/backgrounds/mate/nature/LadyBird.jpg").convert("RGB")
    frame = SCRATCH / "frame"
    for size, side, name, crop in (
        ((3840, 2160), 224, "bicubic", 0.95),
        ((1920, 1080), 224, "bilinear", 0.875),
        ((1920, 1080), 640, "bilinear", None),
        ((640, 480), 224, "bicubic", 0.95),
        ((100, 200), 224, "bilinear", None),
    ):
        picture = photograph.resize(size)
        frame.write_bytes(picture.tobytes())
        arguments = [frame, "rgb", *size, side, name, *([crop] if crop else [])]
        ours, theirs = [], []
        for _ in range(5):
            ours.append(cpu_ms(VISION_BENCHMARK, "smooth", *map(str, arguments)))
            start = time.process_time()
            for _ in range(20):
                resized = picture.resize((side, side), Image.Resampling[name.upper()], kept_box(size, side, crop))
            theirs.append(1e3 * (time.process_time() - start) / 20)
        levels = np.fromfile(f"{frame}.out", np.uint8).reshape(3, side, side).transpose(1, 2, 0)
        errors = np.abs(levels.astype(int) - np.asarray(resized))
        assert (errors > 1).mean() < 0.001, "the two sides did not do the same work"
        print(
            f"{size[0]} × {size[1]} to {side}, {name}, crop {crop}: {median(ours):.2f} ms, Pillow {median(theirs):.2f} ms: "
            f"{median(theirs) / median(ours):.2f} times as fast, and at most {errors.max()} grey levels apart"
        )


def detectors() -> None:
    """A 1080p frame to a letterboxed 640 × 640 tensor, with no smoothing."""
    frame = SCRATCH / "frame"
    frame.write_bytes(np.random.default_rng(0).bytes(1920 * 1080 * 4))
    for name in ("nv12", "yuyv", "bgrx"):
        rounds = [[cpu_ms(program, name, str(frame)) for program in (VISION_BENCHMARK, BASELINE)] for _ in range(21)]
        ours, before = (median(times) for times in zip(*rounds, strict=True))
        ratio = median(ours / before for ours, before in rounds)
        print(f"{name}: {ours:.2f} ms, the baseline {before:.2f} ms: {ratio:.2f} times its time")


if __name__ == "__main__":
    for benchmark in (agreement, smoothing, detectors):
        if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
            benchmark()
