"""Each feature through each interface, at a small and a large size, in passes of the whole backbone over 64 tokens."""

import json
import os
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import datasets
import evaluate
import numpy as np
import torch
from common import SMALL_BACKBONE, building, command, inputs, load, options, report, served, timed
from plyfile import PlyData, PlyElement
from transformers import AutoModel

import quatrope
from quatrope.training import launch, loop, recipe
from quatrope.training.checkpoints import Checkpoints

# A name, the two sizes, and what gives the seconds at a size.
Timings = Iterator[tuple[str, tuple[int, int], Callable[[int], float]]]
OBJECTS, ROWS = (40, 4000), (100, 2000)
FIELDS = ["x", "y", "z", "red", "green", "blue"]
TEXT, QUESTION = "the chair closest to the window", "how many chairs are next to a table?"


def once(job: Callable[..., Any], *arguments: Any, **keywords: Any) -> float:
    return timed(partial(job, *arguments, **keywords), repeats=1)[0]


def head(source: Path, size: int, folder: Path) -> Path:
    (folder / source.name).write_text("".join(source.read_text().splitlines(keepends=True)[:size]))
    return folder / source.name


def answering(given: Namespace, folder: Path) -> Timings:
    rooms, pipe = list(quatrope.read_scenes(given.data / "scenes_dev.jsonl").values()), quatrope.pipeline()
    starts = count()

    def warm(job: Callable[[Any], Any], prepare: Callable[[Any], Any] = lambda scene: scene) -> Callable[[int], float]:
        """The median over scenes that have not been seen."""
        return lambda size: np.median([once(job, prepare(building(rooms[next(starts) :], size))) for _ in range(5)])

    def cold(name: str, text: str, size: int) -> float:
        (folder / "scene.json").write_text(json.dumps(building(rooms, size).to_dict()))
        return once(command, name, folder / "scene.json", text)

    with served(given) as (_, post):
        for name, text, call in (("ground", TEXT, pipe), ("ask", QUESTION, pipe.ask)):
            yield f"{name}, command (objects)", OBJECTS, partial(cold, name, text)
            yield f"{name}, pipeline (objects)", OBJECTS, warm(partial(call, text=text))
            body = lambda scene, text=text: json.dumps({"scene": scene.to_dict(), "text": text})  # noqa: E731
            yield f"{name}, HTTP (objects)", OBJECTS, warm(partial(post, f"/{name}"), body)
    yield (
        "rerank (objects)",
        OBJECTS,
        warm(lambda scene: quatrope.rerank(scene, TEXT, np.sin(range(len(scene.objects))))),
    )
    yield "ground, pipeline (queries)", ROWS, lambda size: once(pipe, inputs(load(given.data, "nr3d_dev")[:size]))
    for name, more in (("predict", ("--out", folder / "out.jsonl")), ("evaluate", ())):
        run = partial(once, command, name, "--scenes", given.data / "scenes_dev.jsonl", *more, "--queries")
        yield (
            f"{name}, command (queries)",
            ROWS,
            lambda size, run=run: run(head(given.data / "nr3d_dev.jsonl", size, folder)),
        )


def naming(given: Namespace, folder: Path) -> Timings:
    clouds = [PlyData.read(path)["vertex"].data[FIELDS] for path in sorted((given.data / "clouds/dev").glob("*.ply"))]

    def scan(size: int) -> Path:
        """Rooms in a row, with an empty cache."""
        os.environ["QUATROPE_CACHE"], placed = tempfile.mkdtemp(dir=folder), [each.copy() for each in clouds[:size]]
        for number, each in enumerate(placed):
            each["x"] += 9 * number - each["x"].min()
        PlyData([PlyElement.describe(np.concatenate(placed), "vertex")]).write(folder / "scan.ply")
        return folder / "scan.ply"

    quatrope.read_scene(scan(1))
    yield "naming a scan, command (rooms)", (1, 3), lambda size: once(command, "scene", scan(size))
    yield "naming a scan, read_scene (rooms)", (1, 3), lambda size: once(quatrope.read_scene, scan(size))


def building_datasets(given: Namespace, folder: Path) -> Timings:
    def build(kind: str, size: int, *arguments: Any) -> float:
        return once(command, "dataset", kind, *arguments, "--out", folder / f"{kind}{size}")

    def span(size: int) -> float:
        source = head(given.data / "nr3d_dev.jsonl", size, folder)
        return build("span", size, "--source", source, "--scenes", given.data / "scenes_dev.jsonl")

    def asr(size: int) -> float:
        (folder / "asr.json").write_text(
            json.dumps(json.loads((given.data / "native/asr_gt_val.json").read_text())[:size])
        )
        return build("asr", size, "--source", folder / "asr.json", "--scenes", given.data / "scenes_asr.jsonl")

    def loaded(kind: str, size: int) -> float:
        return once(datasets.load_dataset, str(folder / f"{kind}{size}"), cache_dir=folder / "cache")

    def rooms(size: int) -> float:
        return build("rooms", size, "--rooms", size)

    for kind, sizes, job in (("span", ROWS, span), ("asr", (30, 300), asr), ("rooms", (20, 400), rooms)):
        yield f"dataset {kind}, command", sizes, job
        yield f"dataset {kind}, load_dataset", sizes, partial(loaded, kind)


def metrics(given: Namespace, folder: Path) -> Timings:
    rows = load(given.data, "nr3d_dev", count=ROWS[0])
    answers = [dict(each) for each in quatrope.pipeline()(inputs(rows))]
    ranked = {"predictions": answers, "references": [list(query.target_ids) for _, query in rows]}
    texts = [query.text for _, query in rows]
    worded = {"predictions": texts, "references": [[each] for each in texts[::-1]]}
    columns = {"grounding": ranked, "ranking": ranked, "reranking": ranked | {"baselines": answers}}
    for name, own in (columns | {"exact_match": worded, "text_overlap": worded}).items():
        metric = evaluate.load(quatrope.metric_path(name))

        def computed(size: int, metric: Any = metric, own: dict = own) -> float:
            return once(metric.compute, **{key: each * (size // len(rows)) for key, each in own.items()})

        yield f"metric {name}, compute (rows)", ROWS, computed


def training(given: Namespace, folder: Path) -> Timings:
    def step(size: int) -> float:
        """The fastest of five, from making its examples to the update."""
        data = {
            "scenes": [str(given.data / "scenes_train.jsonl")],
            "queries": [str(given.data / "scanrefer_train.jsonl")],
        }
        run = recipe.load_recipe(
            "finetune", data | {"steps": 6, "batch_size": size, "validation_rows": 0, "out": str(folder / f"run{size}")}
        )
        accelerator, ends = loop.make_accelerator(run), []
        accelerator.log = lambda *_, **__: ends.append(time.perf_counter())
        loop.train(launch.make_task(run, accelerator), run, accelerator, Checkpoints(run, accelerator))
        return np.diff(ends).min()

    yield "a step of finetune (sentences)", (16, 128), step


def main() -> None:
    parts = {part.__name__: part for part in (answering, naming, building_datasets, metrics, training)}
    given = options(__doc__, only={"nargs": "+", "choices": list(parts), "default": list(parts)})
    backbone = AutoModel.from_pretrained(SMALL_BACKBONE, dtype=torch.float32)
    with torch.inference_mode():
        (unit,) = timed(lambda: backbone(torch.arange(64)[None], use_cache=False), repeats=10)
    report("one pass", seconds=unit)
    with tempfile.TemporaryDirectory() as folder:
        for name, sizes, seconds in (each for part in given.only for each in parts[part](given, Path(folder))):
            report(name, sizes=sizes, passes=[float(f"{seconds(size) / unit:.3g}") for size in sizes])


if __name__ == "__main__":
    main()
