"""What the benchmarks share. `--data` is a folder with the files that docs/results.md lists."""

import argparse
import itertools
import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from quatrope import Query, Scene, read_queries, read_scenes

Row = tuple[Scene, Query]
SMALL_BACKBONE = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROGRAM = str(Path(sys.executable).with_name("quatrope"))
NESTED = (
    "the chair between the table that is left of the cabinet next to the door and the desk that is between the window"
    " above the radiator and the shelf behind the couch, closest to the box on the table near the chair by the wall"
)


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


def building(rooms: list[Scene], size: int) -> Scene:
    """The first `size` objects of the rooms, which stand 12 m apart in rows of ten."""
    placed = (
        (item, np.add(item.center, (12 * (number % 10), 12 * (number // 10), 0)))
        for number, room in enumerate(itertools.cycle(rooms))
        for item in room.objects
    )
    objects = enumerate(itertools.islice(placed, size))
    return Scene("building", [replace(item, id=row, center=tuple(center)) for row, (item, center) in objects])


def inputs(rows: Iterable[Row]) -> list[dict[str, Any]]:
    return [{"scene": scene, "text": query.text, "viewpoint": query.viewpoint} for scene, query in rows]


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


def command(*arguments: Any) -> float:
    """Run `quatrope`, and give its peak memory in GB. A small process starts it, as a peak is inherited."""
    meter = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    meter += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    program = [sys.executable, "-c", meter, PROGRAM, *map(str, arguments)]
    return int(subprocess.check_output(program)) / (1e9 if sys.platform == "darwin" else 1e6)


def model_option(given: argparse.Namespace) -> list[str]:
    return ["--model", given.model] if given.model else []


@contextmanager
def served(given: argparse.Namespace) -> Iterator[tuple[subprocess.Popen, Callable[[str, str], bytes]]]:
    """The process of `quatrope serve`, and a function that posts a body to a path, on its thread's own connection."""
    arguments, own = [PROGRAM, "serve", "--port", "0", *model_option(given)], threading.local()

    def post(path: str, body: str) -> bytes:
        if time.monotonic() - getattr(own, "used", -np.inf) > 1:  # the server closes an idle one
            own.connection = HTTPConnection(address)
        own.connection.request("POST", path, body.encode())
        response = own.connection.getresponse()
        content, own.used = response.read(), time.monotonic()
        assert response.status == 200, content
        return content

    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().rpartition("/")[2].strip()
            yield process, post
        finally:
            process.terminate()


def report(name: str, **figures: Any) -> None:
    rounded = {key: round(float(value), 4) if isinstance(value, float) else value for key, value in figures.items()}
    print(f"{name}: {json.dumps(rounded)}", flush=True)
