"""The tracker and its counts: on sequences with ground truth, from the pixels of two clips, and what they cost."""

import sys

from tracking_clips import clips
from tracking_cost import cost
from tracking_sequences import sequences

PARTS = {"sequences": sequences, "clips": clips, "cost": cost}

if __name__ == "__main__":
    names = sys.argv[1:] or list(PARTS)
    for name in names:
        if name not in PARTS:
            raise SystemExit(f"there is no part called {name}. The parts are: {', '.join(PARTS)}")
    for name in names:
        PARTS[name]()
