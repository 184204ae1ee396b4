"""The slides' ablation on the selector: each encoding with the same budget, the anchor loss and three seeds.

Each arm trains on generated closest and farthest sentences, and is scored on Sr3D dev's. None has the room cues, which
would tell every arm where things are. The validation lines show where an arm stops improving. A stopped run resumes.
"""

from pathlib import Path

import torch
from common import SMALL_BACKBONE, accuracy, inputs, load, options, report

import quatrope
from quatrope.configuration import ENCODINGS
from quatrope.training.launch import run
from quatrope.training.recipe import Recipe

RELATIONS = ["closest", "farthest"]
BATCH_SIZE = 32


def main() -> None:
    given = options(
        __doc__,
        rows=1000,
        out={"type": Path, "default": Path("runs/encodings")},
        sentences={"type": int, "default": 32000},
        layers={"type": int, "default": 3},
        seeds={"type": int, "nargs": "+", "default": [0, 1, 2]},
        arms={"nargs": "+", "choices": ENCODINGS, "default": ["none", "raw", "mrope", "slides", "plane_wave"]},
    )
    rows = [row for row in load(given.data, "sr3d_dev") if row[1].extra["relation"] in RELATIONS]
    rows = rows[:: max(1, len(rows) // given.rows)][: given.rows]
    shared = {
        "backbone": SMALL_BACKBONE,
        "num_layers": given.layers,
        "generated": 1,
        "relations": RELATIONS,
        "max_tokens": 20,
        "sentences": given.sentences,
        "batch_size": BATCH_SIZE,
        "micro_batch_size": BATCH_SIZE,
        "optimizer": "muon",
        "learning_rate": 3e-3,
        "warmup": 0.03,
        "validation_rows": 300,
        "validate_every": max(1, given.sentences // BATCH_SIZE // 5),
        "threads": torch.get_num_threads(),
    }
    for seed in given.seeds:
        for name in given.arms:
            out = given.out / f"{name}-{seed}"
            if not (out / "config.json").exists():
                run(Recipe(**shared, config={"position_encoding": name, "room_cues": False}, seed=seed, out=str(out)))
            answers = quatrope.pipeline(out)(inputs(rows), verify=False)
            report(f"{name}, seed {seed}", rows=len(rows), accuracy=accuracy(answers, rows))


if __name__ == "__main__":
    main()
