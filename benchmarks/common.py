"""What the benchmarks share. `--data` is a folder with the files that docs/results.md lists."""

import argparse
import json
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from quatrope import Query, Scene, read_queries, read_scenes
from quatrope.language.names import match, mentions
from quatrope.scenes.catalog import normalize

Row = tuple[Scene, Query]
SMALL_BACKBONE = "HuggingFaceTB/SmolLM2-135M-Instruct"


def options(description: str | None, rows: int | None = None, **extra: dict[str, Any]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", help="default: the bundled weights")
    parser.add_argument("--rows", type=int, default=rows, help="score a seeded sample of this size")
    for name, settings in extra.items():
        parser.add_argument(f"--{name}", **settings)
    return parser.parse_args()


def load(
    data: Path, queries: str, scenes: str = "scenes_dev", count: int | None = None, tuning: bool = False
) -> list[Row]:
    """The rows whose room is in `scenes`. The tuning rooms are the train rooms whose number ends in 0."""
    rooms = read_scenes(data / f"{scenes}.jsonl")
    rows = [
        (rooms[query.scene_id], query) for query in read_queries(data / f"{queries}.jsonl") if query.scene_id in rooms
    ]
    rows = [row for row in rows if not tuning or row[1].scene_id[8] == "0"]
    return Random(0).sample(rows, count) if count and count < len(rows) else rows


def inputs(rows: Iterable[Row]) -> list[dict[str, Any]]:
    return [{"scene": scene, "text": query.text, "viewpoint": query.viewpoint} for scene, query in rows]


def description_logits(scene: Scene, text: str) -> np.ndarray:
    """A selector that sees no positions: it favours the labels that the sentence names, and the first name most."""
    labels = [normalize(item.label or "") for item in scene.objects]
    names = [name for name, _ in mentions(text.lower(), labels)]
    fits = [
        max((match(name, label) * (6 if place == 0 else 4) for place, name in enumerate(names)), default=0)
        for label in labels
    ]
    return np.array(fits) - 3


def accuracy(answers: Iterable[dict[str, Any]], rows: list[Row]) -> float:
    tops = [answer["candidates"][0]["id"] if answer["candidates"] else None for answer in answers]
    return float(np.mean([top in query.target_ids for top, (_, query) in zip(tops, rows, strict=True)]))


def timed(*jobs: Callable[[], Any], repeats: int = 5, summary: Callable[..., Any] = np.min) -> list[float]:
    """Each job's best time in seconds, or another `summary` of its times.

    They take turns, so that a change in the machine's load falls on all.
    """
    times = np.zeros((repeats, len(jobs)))
    for repeat, number in np.ndindex(times.shape):
        start = time.perf_counter()
        jobs[number]()
        times[repeat, number] = time.perf_counter() - start
    return summary(times, axis=0).tolist()


def report(name: str, **figures: Any) -> None:
    rounded = {key: round(float(value), 4) if isinstance(value, float) else value for key, value in figures.items()}
    print(f"{name}: {json.dumps(rounded)}", flush=True)
