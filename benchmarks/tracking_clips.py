"""Stays in zones from pixels: `tasuki infer` with YOLOv8n and the default settings, on two clips."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path
from statistics import mean

from harness import CLIP, MODELS, TASUKI, configure, model_file
from tracking_truth import ZONES, Zone, paths, read_sequence, stay_durations

# The clip of pedestrians was filmed at 7 FPS, but its file says 10, and so the truth is timed at 10 too.
CLIP_FPS = 10
UPRIGHT_ZONES = dict(zip(["left", "middle", "right"], ZONES, strict=True))
PEDESTRIAN_ZONES = UPRIGHT_ZONES | {"junction": Zone(left=0.35, right=0.75, top=0.3, bottom=0.65)}
# The bottom of the parked van's box wavers about the edge that these two zones share.
VAN_ZONES = {
    "above_the_edge": Zone(left=0.8, right=0.94, top=0.0, bottom=0.174),
    "below_the_edge": Zone(left=0.8, right=0.94, top=0.174, bottom=0.4),
}
VISITS_CLIP = MODELS.parent / "clips/one-by-one-person-detection.mp4"
VISIT_ZONES = {"table": Zone(left=0.4, right=0.8, top=0.65), "room": Zone(left=0.0, right=1.0, top=0.55)}
# These are model-labelled, from one frame in 2 s.
VISIT_SECONDS = [12, 22, 18, 12, 28, 10]


def zone_tables(zones: dict[str, Zone], classes: list[str]) -> str:
    return "".join(
        f"[models.m.zones.{name}]\npolygon = {zone.polygon()}\nclasses = {classes}\n" for name, zone in zones.items()
    )


def infer_stays(video: str | Path, tables: str) -> dict[str, list[float]]:
    """The duration of each stay, by its zone. The end of the file ends every stay that is still going on."""
    config = configure("backend = 'onnxruntime'", "source = 'test://'", m=model_file("yolov8n_float") + tables)
    stays: dict[str, list[float]] = {}
    for line in subprocess.check_output([TASUKI, "infer", "--quiet", config, "m", video]).splitlines():
        message = json.loads(line)
        if message.get("event") == "zone_leave":
            stays.setdefault(message["zone"], []).append(message["duration_s"])
    return stays


def compare(title: str, found: list[float], real: list[float]) -> None:
    found_mean = mean(found) if found else 0.0
    print(
        f"  {title}: {len(found)} stays for {len(real)}, and a mean of {found_mean:.2f} s for {mean(real):.2f} s "
        f"({found_mean / mean(real) - 1:+.1%})"
    )


def pedestrians() -> None:
    stays = infer_stays(CLIP, zone_tables(PEDESTRIAN_ZONES, ["person"]) + zone_tables(VAN_ZONES, ["car", "truck"]))
    sequence = read_sequence("PETS09-S2L1")
    scene = replace(sequence.scene, fps=CLIP_FPS)
    tracks = paths(scene, sequence.truth)
    truth = {name: stay_durations(scene, tracks, zone) for name, zone in PEDESTRIAN_ZONES.items()}
    print("\nThe clip of pedestrians (target: a mean stay within 10% of the truth's)")
    for name in PEDESTRIAN_ZONES:
        compare(name, stays.get(name, []), truth[name])
    compare(
        "left, middle and right together",
        [seconds for name in UPRIGHT_ZONES for seconds in stays.get(name, [])],
        [seconds for name in UPRIGHT_ZONES for seconds in truth[name]],
    )
    print("Its van, which is parked on a zone's edge (target: 1 entry)")
    for name in VAN_ZONES:
        print(f"  {name}: {len(stays.get(name, []))}")


def visits() -> None:
    stays = infer_stays(VISITS_CLIP, zone_tables(VISIT_ZONES, ["person"]))
    print(f"Visits to a table (target: {len(VISIT_SECONDS)} stays, of about {VISIT_SECONDS} s; model-labelled)")
    for name in VISIT_ZONES:
        durations = stays.get(name, [])
        print(f"  {name}: {len(durations)} stays, of {durations} s")


def clips() -> None:
    pedestrians()
    visits()
