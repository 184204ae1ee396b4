"""The slides' ablations on the selector: every encoding, the same budget, the anchor loss, two seeds.

Each arm trains on generated closest and farthest sentences, and is scored on Sr3D dev's. Only the last has the room
cues, which would otherwise tell every arm where things are. A stopped run resumes.
"""

from pathlib import Path

import torch
from common import SMALL_BACKBONE, accuracy, inputs, load, options, report

import quatrope
from quatrope.configuration import ENCODINGS
from quatrope.training.launch import run
from quatrope.training.recipe import Recipe

ARMS = {name: {"position_encoding": name, "room_cues": False} for name in ENCODINGS} | {"default": {}}
RELATIONS = ["closest", "farthest"]


def main() -> None:
    given = options(
        __doc__,
        rows=400,
        out={"type": Path, "default": Path("runs/encodings")},
        sentences={"type": int, "default": 4000},
        layers={"type": int, "default": 3},
        seeds={"type": int, "nargs": "+", "default": [0, 1]},
    )
    rows = [row for row in load(given.data, "sr3d_dev") if row[1].extra["relation"] in RELATIONS]
    rows = rows[:: max(1, len(rows) // given.rows)][: given.rows]
    shared = {
        "backbone": SMALL_BACKBONE,
        "num_layers": given.layers,
        "generated": 1,
        "relations": RELATIONS,
        "max_tokens": 20,
    }
    shared |= {
        "sentences": given.sentences,
        "batch_size": 16,
        "learning_rate": 2e-3,
        "warmup": 0.05,
        "validation_rows": 0,
    }
    for seed in given.seeds:
        for name, config in ARMS.items():
            out = given.out / f"{name}-{seed}"
            if not (out / "config.json").exists():
                run(Recipe(**shared, config=config, seed=seed, out=str(out), threads=torch.get_num_threads()))
            report(
                f"{name}, seed {seed}",
                rows=len(rows),
                accuracy=accuracy(quatrope.pipeline(out)(inputs(rows), verify=False), rows),
            )


if __name__ == "__main__":
    main()
