"""Speed against an earlier release, whose checkout is `--earlier`. The two take turns, each in its own process."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from common import NESTED, building, inputs, load, options, report, timed

import quatrope

HERE = Path(__file__).parent
TEXTS = ("the chair closest to the window", "the lamp on the desk", "the second trash can from the left")


def warm(data: Path, seed: int) -> dict[str, float]:
    """Seconds for a query. Each building is new to the pipeline."""
    rows, pipe = load(data, "nr3d_dev", count=400), quatrope.pipeline()
    rooms = list(quatrope.read_scenes(data / "scenes_dev.jsonl").values())

    def seconds(queries: list[dict], summary: Callable = np.mean) -> float:
        return summary(timed(*(partial(pipe, each) for each in queries), repeats=1))

    seconds(inputs(rows[:150]))
    new = seconds(inputs(rows[150:]), np.array)
    times = {"a warm query, mean": np.mean(new), "a warm query, median": np.median(new)}
    times["the same queries again, mean"] = seconds(inputs(rows[150:]))
    pipe(scene=building(rooms, 100), text=NESTED)
    for count in (400, 4000):
        queries = [{"scene": building(rooms[seed + at :], count), "text": text} for at, text in enumerate(TEXTS)]
        times[f"{count} objects"] = seconds(queries)
    return times | {"a nested sentence about 400": seconds([{"scene": building(rooms[9:], 400), "text": NESTED}])}


def main() -> None:
    given = options(__doc__, earlier={"type": Path}, turns={"type": int, "default": 2}, turn={"type": int})
    if given.turn is not None:
        print(json.dumps(warm(given.data, given.turn)))
        return

    def run(root: Path, *arguments: object) -> str:
        command, environment = [sys.executable, "-P", *map(str, arguments)], {"PYTHONPATH": f"{root}{os.pathsep}{HERE}"}
        return subprocess.run(command, env=os.environ | environment, check=True, capture_output=True, text=True).stdout

    roots = (HERE.parent, given.earlier)
    turns = [
        [json.loads(run(root, __file__, "--data", given.data, "--turn", turn)) for root in roots]
        for turn in range(given.turns)
    ]
    best = {name: np.min([[each[name] for each in turn] for turn in turns], axis=0) for name in turns[0][0]}
    for name, (now, before) in best.items():
        report(name, times_as_fast=before / now, seconds=now, seconds_before=before)
    now, before = best["4000 objects"] / best["400 objects"]
    report("from 400 to 4,000 objects", growth=now, growth_before=before)
    with tempfile.TemporaryDirectory() as folder:
        files = ("--scenes", given.data / "scenes_dev.jsonl", "--queries", given.data / "nr3d_dev.jsonl")
        predict = ("-m", "quatrope", "predict", *files, "--out", Path(folder, "answers.jsonl"))
        now, before = timed(*(partial(run, root, *predict) for root in roots), repeats=1)
    report("predict, start-up included", times_as_fast=before / now, seconds=now, seconds_before=before)


if __name__ == "__main__":
    main()
