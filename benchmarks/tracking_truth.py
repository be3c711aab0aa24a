"""MOT15's sequences, and the rule by which their true tracks and the peers' tracks are counted.

The rule shares nothing with tasuki's counter, so that a change to tasuki cannot move the truth.
"""

import configparser
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from math import hypot
from typing import Any

import numpy as np
from harness import MODELS

Array = Any

# An object has crossed a line, or left a zone, once it is this many of its own heights beyond it.
MARGIN = 0.25


@dataclass(frozen=True)
class Zone:
    """A rectangle, in fractions of the frame. A side at the frame's bottom also takes in what lies below the frame."""

    left: float
    right: float
    top: float = 0.0
    bottom: float = 1.0

    def polygon(self) -> list[list[float]]:
        return [[self.left, self.top], [self.right, self.top], [self.right, self.bottom], [self.left, self.bottom]]


# Each line is upright, and spans the whole height of the frame.
LINES = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
ZONES = [Zone(0.1, 0.4), Zone(0.35, 0.65), Zone(0.6, 0.9)]


@dataclass(frozen=True)
class Boxes:
    """One frame's boxes, with a row of left, top, right and bottom for each."""

    corners: Array
    scores: Array


@dataclass(frozen=True)
class TrackedBoxes:
    corners: Array
    ids: Array


@dataclass(frozen=True)
class Scene:
    """All that a tracker is given."""

    width: int
    height: int
    fps: float
    frames: list[Boxes]


@dataclass(frozen=True)
class Sequence:
    scene: Scene
    truth: list[TrackedBoxes]

    def thinned(self, first: int, step: int) -> "Sequence":
        scene = replace(self.scene, fps=self.scene.fps / step, frames=self.scene.frames[first::step])
        return Sequence(scene, self.truth[first::step])

    def backwards(self) -> "Sequence":
        return Sequence(replace(self.scene, frames=self.scene.frames[::-1]), self.truth[::-1])


def read_sequence(name: str) -> Sequence:
    folder = MODELS.parent / "tasks/tracking" / name
    settings = configparser.ConfigParser()
    settings.read_string((folder / "seqinfo.ini").read_text())
    facts = settings["Sequence"]

    def read_frames(file: str) -> list[Array]:
        columns = ["frame", "id", "left", "top", "width", "height", "score"]
        rows = np.genfromtxt(folder / file, delimiter=",", usecols=range(len(columns)), names=columns)
        # The ground truth gives a score of 0 to the rows that are to be left out.
        rows = rows[rows["score"] > 0]
        return [rows[rows["frame"] == frame] for frame in range(1, int(facts["seqLength"]) + 1)]

    def corners(rows: Array) -> Array:
        return np.column_stack([rows["left"], rows["top"], rows["left"] + rows["width"], rows["top"] + rows["height"]])

    frames = [Boxes(corners(rows), rows["score"]) for rows in read_frames("det.txt")]
    truth = [TrackedBoxes(corners(rows), rows["id"].astype(int)) for rows in read_frames("gt.txt")]
    return Sequence(Scene(int(facts["imWidth"]), int(facts["imHeight"]), float(facts["frameRate"]), frames), truth)


@dataclass(frozen=True)
class Position:
    """The bottom centre of a box, in pixels."""

    seconds: float
    x: float
    y: float
    margin: float


@dataclass
class Stay:
    entered: float
    last_inside: float


@dataclass(frozen=True)
class Counts:
    # Each line has two counts here: to the right, and then to the left.
    crossings: list[int]
    entries: list[int]


def paths(scene: Scene, frames: list[TrackedBoxes]) -> list[list[Position]]:
    by_id = defaultdict(list)
    for number, frame in enumerate(frames):
        for track_id, (left, top, right, bottom) in zip(frame.ids, frame.corners.tolist(), strict=True):
            position = Position(
                number / scene.fps, (left + right) / 2, min(bottom, scene.height), MARGIN * (bottom - top)
            )
            by_id[track_id].append(position)
    return list(by_id.values())


def crossings(scene: Scene, tracks: list[list[Position]], line: float) -> list[int]:
    """A track is on a side of the line where it starts, where it ends, and wherever it is beyond the margin."""
    x = line * scene.width
    steps: list[tuple[bool, bool]] = []
    for path in tracks:
        clear = [position for position in path if abs(position.x - x) > position.margin]
        steps += pairwise(position.x > x for position in [path[0], *clear, path[-1]])
    return [steps.count((False, True)), steps.count((True, False))]


def stay_durations(scene: Scene, tracks: list[list[Position]], zone: Zone) -> list[float]:
    """A stay starts when a track is inside, and is over when the track ends or is outside by the margin."""
    stays = []
    for path in tracks:
        stay = None
        for position in path:
            outside_x = max(zone.left * scene.width - position.x, position.x - zone.right * scene.width, 0)
            outside_y = max(zone.top * scene.height - position.y, position.y - zone.bottom * scene.height, 0)
            distance = hypot(outside_x, outside_y)
            if distance > position.margin:
                stay = None
            elif distance == 0:
                if stay is None:
                    stay = Stay(position.seconds, position.seconds)
                    stays.append(stay)
                stay.last_inside = position.seconds
    return [stay.last_inside - stay.entered for stay in stays]


def count(scene: Scene, frames: list[TrackedBoxes]) -> Counts:
    tracks = paths(scene, frames)
    return Counts(
        crossings=[total for line in LINES for total in crossings(scene, tracks, line)],
        entries=[len(stay_durations(scene, tracks, zone)) for zone in ZONES],
    )
