"""Videos of eight cameras, in which real people, cut out of a clip, cross a real road at known times."""

import random
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import peer
from harness import CLIP, SCRATCH
from peer import Array

# By camera and direction.
Crossings = Counter[tuple[str, str]]

FPS = 15
CAMERAS = [f"c{number}" for number in range(8)]
WIDTH, HEIGHT = 320, 192
# The top left corner of the cameras' view, and the boxes of three people, in frame 200 of the clip.
VIEW = (280, 170)
PEOPLE = [(216, 188, 252, 270), (614, 261, 654, 372), (702, 250, 746, 357)]
PERSON_HEIGHT = 90
# The seconds that each takes through the view, which is about 6 m wide: 12 to 27 km/h, and 27 to 60 km/h.
SECONDS_TO_CROSS = {"runners": (0.8, 1.8), "road traffic": (0.35, 0.8)}
PACE_OF_CAMERA = dict(zip(CAMERAS, cycle(SECONDS_TO_CROSS)))
SECONDS_BETWEEN_PEOPLE = (0.5, 1.3)
# Each camera is busy once, for this long. Its second half is the first of the next camera's.
BUSY_SECONDS = 8
QUIET_SECONDS_AT_ENDS = 2
QUIET_VIDEO_SECONDS = 15
NOISE_LEVELS = 4


@dataclass
class Person:
    picture: Array
    # From 0 for the road to 1 for the person.
    opacity: Array


@dataclass
class Passage:
    person: Person
    start: float
    seconds: float
    goes_right: bool
    top: int


def road_and_people() -> tuple[Array, list[Person]]:
    """The median of the clip of pedestrians is the empty road, and what differs from that is a person."""
    pictures = list(islice(peer.frames(CLIP), 0, 750, 50))
    empty = np.median(np.stack(pictures), axis=0).astype(np.uint8)
    people = []
    for left, top, right, bottom in PEOPLE:
        picture = pictures[4][top:bottom, left:right]
        differs = cv2.absdiff(picture, empty[top:bottom, left:right]).max(axis=2) > 25
        size = (PERSON_HEIGHT * (right - left) // (bottom - top), PERSON_HEIGHT)
        people.append(Person(cv2.resize(picture, size), cv2.resize(differs.astype(np.float32), size)[..., None]))
    left, top = VIEW
    return empty[top : top + HEIGHT, left : left + WIDTH], people


def frames(road: Array, passages: list[Passage], seconds: int, seed: int) -> Iterator[Array]:
    """Every camera has sensor noise, light that fades, and a clock."""
    generator = np.random.default_rng(seed)
    noise = generator.normal(0, NOISE_LEVELS, (8 * HEIGHT, WIDTH, 1)).astype(np.float32)
    margin = PERSON_HEIGHT
    wide_road = np.pad(road, ((0, 0), (margin, margin), (0, 0))).astype(np.float32)
    for number in range(seconds * FPS):
        now = number / FPS
        scene = wide_road.copy()
        for passage in passages:
            share = (now - passage.start) / passage.seconds
            if 0 <= share <= 1:
                person = passage.person
                width = person.picture.shape[1]
                left = round(margin - width + (WIDTH + width) * (share if passage.goes_right else 1 - share))
                behind = scene[passage.top : passage.top + PERSON_HEIGHT, left : left + width]
                behind += person.opacity * (person.picture - behind)
        first_row = generator.integers(7 * HEIGHT)
        lit = scene[:, margin:-margin] * (1 - 0.005 * now) + noise[first_row : first_row + HEIGHT]
        frame = lit.clip(0, 255).astype(np.uint8)
        cv2.putText(frame, f"21:07:{int(now + seed / 8):02}", (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
        yield frame


def encode(name: str, pictures: Iterable[Array]) -> Path:
    path = SCRATCH / f"{name}.mp4"
    source = f"-f rawvideo -pix_fmt bgr24 -s {WIDTH}x{HEIGHT} -r {FPS} -i -".split()
    codec = f"-pix_fmt yuv420p -c:v libx264 -preset superfast -bf 0 -g {2 * FPS}".split()
    subprocess.run(
        ["ffmpeg", "-v", "error", "-y", *source, *codec, path], input=b"".join(map(bytes, pictures)), check=True
    )
    return path


def traffic_videos() -> tuple[dict[str, Path], Crossings, int]:
    """Returns the videos, their true crossings of a line up the middle, and their length in seconds."""
    road, people = road_and_people()
    seconds = (len(CAMERAS) + 1) * BUSY_SECONDS // 2 + 2 * QUIET_SECONDS_AT_ENDS
    videos = {}
    truth: Crossings = Counter()
    for number, camera in enumerate(CAMERAS):
        chance = random.Random(number)
        start = QUIET_SECONDS_AT_ENDS + number * BUSY_SECONDS / 2
        end = start + BUSY_SECONDS
        passages = []
        while start + (crossing := chance.uniform(*SECONDS_TO_CROSS[PACE_OF_CAMERA[camera]])) <= end:
            goes_right = chance.random() < 0.5
            passages.append(Passage(chance.choice(people), start, crossing, goes_right, chance.randint(35, 95)))
            truth[camera, "in" if goes_right else "out"] += 1
            start += chance.uniform(*SECONDS_BETWEEN_PEOPLE)
        videos[camera] = encode(f"traffic-{camera}", frames(road, passages, seconds, number))
    return videos, truth, seconds


def quiet_videos() -> tuple[dict[str, Path], int]:
    road, _ = road_and_people()
    videos = {
        camera: encode(f"quiet-{camera}", frames(road, [], QUIET_VIDEO_SECONDS, number))
        for number, camera in enumerate(CAMERAS)
    }
    return videos, QUIET_VIDEO_SECONDS
