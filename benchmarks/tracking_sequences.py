"""Counts and identities against MOT15's ground truth, beside four other trackers on the same boxes."""

from dataclasses import astuple, dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from trackers.eval import box_iou, compute_identity_metrics
from tracking_peers import PEERS, Tracked, run_peer, run_tasuki
from tracking_truth import Sequence, TrackedBoxes, count, read_sequence

NAMES = ["TUD-Stadtmitte", "PETS09-S2L1", "ADL-Rundle-6"]
LOW_FPS = 5
# A box takes the identity of a true box that it overlaps by at least this much.
MIN_IOU = 0.3


@dataclass(frozen=True)
class Score:
    """Every field is a total, so that the scores of several sequences can be added up."""

    line_errors: float
    true_crossings: float
    entry_errors: float
    true_entries: float
    boxes_with_right_identity: float
    true_and_tracked_boxes: float
    ms: float
    frames: float

    def __str__(self) -> str:
        lines = self.line_errors / self.true_crossings
        entries = self.entry_errors / self.true_entries
        idf1 = 200 * self.boxes_with_right_identity / self.true_and_tracked_boxes
        return f"{lines:6.1%} {entries:6.1%} {idf1:5.1f}"


# The scores of one run, by the tracker's name.
Scores = dict[str, Score]


def with_true_identities(sequence: Sequence) -> Tracked:
    """Shows how much of the error is the detector's: its boxes, with no false one and no wrong identity."""
    frames = []
    for found, real in zip(sequence.scene.frames, sequence.truth, strict=True):
        overlaps = box_iou(found.corners, real.corners)
        overlaps[overlaps < MIN_IOU] = 0
        rows, columns = linear_sum_assignment(overlaps, maximize=True)
        is_match = overlaps[rows, columns] > 0
        frames.append(TrackedBoxes(found.corners[rows[is_match]], real.ids[columns[is_match]]))
    return Tracked(frames, count(sequence.scene, frames), frame_ms=[])


def judge(sequence: Sequence) -> Scores:
    runs = {"tasuki": run_tasuki(sequence.scene)}
    runs |= {name: run_peer(name, sequence.scene) for name in PEERS}
    runs["true identities"] = with_true_identities(sequence)
    truth = count(sequence.scene, sequence.truth)
    scores = {}
    for name, run in runs.items():
        identity = compute_identity_metrics(
            [frame.ids for frame in sequence.truth],
            [frame.ids for frame in run.frames],
            [box_iou(real.corners, found.corners) for real, found in zip(sequence.truth, run.frames, strict=True)],
        )
        scores[name] = Score(
            line_errors=np.abs(np.subtract(run.counts.crossings, truth.crossings)).sum(),
            true_crossings=sum(truth.crossings),
            entry_errors=np.abs(np.subtract(run.counts.entries, truth.entries)).sum(),
            true_entries=sum(truth.entries),
            boxes_with_right_identity=identity["IDTP"],
            true_and_tracked_boxes=2 * identity["IDTP"] + identity["IDFN"] + identity["IDFP"],
            ms=sum(run.frame_ms),
            frames=len(run.frames),
        )
    return scores


def total(runs: list[Scores], weight: float = 1.0) -> Scores:
    return {name: Score(*weight * np.sum([astuple(run[name]) for run in runs], axis=0)) for name in runs[0]}


def print_table(title: str, by_sequence: list[Scores], target: str | None = None) -> None:
    summed = total(by_sequence)
    truth = summed["tasuki"]
    print(f"\n{title}: {truth.true_crossings:.0f} true crossings and {truth.true_entries:.0f} true entries")
    print(" " * 15, *(f"{name:>19}" for name in ["all", *NAMES]), sep=" | ")
    for name, score in summed.items():
        time = f"{score.ms / score.frames:.3f} ms a frame" if score.ms else ""
        print(f"{name:15}", score, *(scores[name] for scores in by_sequence), time, sep=" | ")
    if target:
        print(f"{'target':15} | {target}")


def sequences() -> None:
    print("Each cell has the error at lines, the error in zone entries, and IDF1.")
    forwards = [read_sequence(name) for name in NAMES]
    backwards = [sequence.backwards() for sequence in forwards]

    def at_low_rate(sequence: Sequence) -> list[Scores]:
        """Keeps the frames nearest to that rate at an even step, once for each frame that can be the first."""
        step = round(sequence.scene.fps / LOW_FPS)
        return [judge(sequence.thinned(first, step)) for first in range(step)]

    def means(starts_by_sequence: list[list[Scores]]) -> list[Scores]:
        return [total(starts, weight=1 / len(starts)) for starts in starts_by_sequence]

    print_table("At their own rates", [judge(sequence) for sequence in forwards], target="  9.0%  18.0%  57.0")
    thinned = [at_low_rate(sequence) for sequence in forwards]
    title = f"At about {LOW_FPS} FPS"
    print_table(f"{title}, from the first frame", [starts[0] for starts in thinned], target=" 13.8%  26.2%  53.4")
    # One swap of two people moves a figure by several points, so the mean says more than any one start.
    print_table(f"{title}, the mean over all starting frames", means(thinned))
    # A tracker that is fitted to these very sequences does worse on them when they are played backwards.
    print_table("Backwards, at their own rates", [judge(sequence) for sequence in backwards])
    thinned = [at_low_rate(sequence) for sequence in backwards]
    print_table(f"Backwards at about {LOW_FPS} FPS, the mean over all starting frames", means(thinned))
