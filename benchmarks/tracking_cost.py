"""The tracker's time for a frame of 100 simulated boxes, beside ByteTrack's, and its memory over 200,000 tracks."""

from dataclasses import dataclass
from statistics import median

import numpy as np
from harness import percentile
from tracking_peers import run_example, run_peer, run_tasuki
from tracking_truth import Boxes, Scene

WIDTH = 1920
HEIGHT = 1080
FPS = 25
FRAMES = 750
BOXES = 100
COLUMNS = 10
BOX_SIZE = np.array([30, 70])
NOISE_PIXELS = 1.5
# In each frame, the detector misses this many objects, which are there besides those that it finds.
MISSED = 5


@dataclass(frozen=True)
class Crowd:
    # In pixels a second. What walks out at one edge of the frame comes in at the other as a new object.
    max_speed: float
    # After this many frames, an object vanishes wherever it is, and another one appears elsewhere.
    lifetime: int | None = None


CROWDS = {
    "walking": Crowd(max_speed=120),
    "parked": Crowd(max_speed=0),
    "walking, and each vanishes after 4 s": Crowd(max_speed=120, lifetime=4 * FPS),
    "new in every frame": Crowd(max_speed=0, lifetime=1),
}


def simulate(crowd: Crowd) -> Scene:
    random = np.random.default_rng(0)
    objects = np.arange(BOXES + MISSED)
    room = np.array([WIDTH, HEIGHT]) - BOX_SIZE
    # They start on a grid, so that parked objects do not lie on one another.
    positions = (np.column_stack([objects % COLUMNS, objects // COLUMNS]) + 0.5) / (COLUMNS + 1) * room
    velocities = random.uniform(-1, 1, positions.shape) * [crowd.max_speed, crowd.max_speed / 4]
    frames = []
    for number in range(FRAMES):
        positions = (positions + velocities / FPS) % room
        if crowd.lifetime:
            is_new = (objects + number) % crowd.lifetime == 0
            positions[is_new] = random.uniform(0, room, positions[is_new].shape)
        found = random.permutation(positions)[:BOXES]
        corners = np.hstack([found, found + BOX_SIZE]) + random.normal(0, NOISE_PIXELS, (BOXES, 4))
        frames.append(Boxes(corners, random.uniform(0.7, 0.95, BOXES)))
    return Scene(WIDTH, HEIGHT, FPS, frames)


def describe(frame_ms: list[float]) -> str:
    return f"{median(frame_ms):.3f} ms, and {percentile(frame_ms, 0.99):.3f} ms at the 99th percentile"


def time_for_a_frame() -> None:
    print(f"\nThe median time for a frame of {BOXES} boxes; tasuki also counts them (target: under 0.2 ms)")
    for title, crowd in CROWDS.items():
        scene = simulate(crowd)
        print(f"  {title}:")
        print(f"    tasuki {describe(run_tasuki(scene).frame_ms)}")
        print(f"    ByteTrack {describe(run_peer('ByteTrack', scene).frame_ms)}")


def memory() -> None:
    print("The process's memory, while half of the objects vanish in mid-picture (target: flat)")
    for reading in run_example("memory", Scene(WIDTH, HEIGHT, fps=5, frames=[])):
        print("  after {started_tracks} tracks: {resident_kib} KiB, with {live_tracks} live tracks".format(**reading))


def cost() -> None:
    time_for_a_frame()
    memory()
