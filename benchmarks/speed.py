"""Speed as ratios within one run, and peak memory. Run it on an otherwise idle machine."""

import json
import os
import subprocess
import sys
import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import SMALL_BACKBONE, command, inputs, load, model_option, options, report, timed
from plyfile import PlyData, PlyElement
from transformers import AutoModel

import quatrope
from quatrope import QuatRoPEForCausalLM, QuatRoPEModel, Scene
from quatrope.scenes.canonical import CanonicalScene

ROOM = Path(__file__).parent.parent / "examples/room.json"
TEXT = "the chair closest to the window"


def crowd(count: int) -> Scene:
    objects = quatrope.read_scene(ROOM).objects
    places = ((number, objects[number % len(objects)], divmod(number // len(objects), 10)) for number in range(count))
    return Scene(
        "crowd",
        [replace(item, id=number, center=np.add(item.center, (6 * x, 5 * y, 0))) for number, item, (x, y) in places],
    )


@torch.inference_mode()
def igre(given: Namespace, folder: Path) -> None:
    model = QuatRoPEModel.from_pretrained(given.model or quatrope.BUNDLED).merge_and_unload()
    depth = model.config.backbone_config.num_hidden_layers
    bare = AutoModel.from_pretrained(SMALL_BACKBONE, num_hidden_layers=depth, dtype=model.dtype)
    throughout = QuatRoPEModel.from_backbone(SMALL_BACKBONE, num_layers=depth, dtype=model.dtype)
    batch = model.processor(crowd(150), TEXT)
    ids = batch["input_ids"]
    plain, *times = timed(
        lambda: bare(ids, use_cache=False),
        lambda: model(ids),
        lambda: model(**batch),
        lambda: throughout(**batch),
        repeats=200,
        summary=np.median,  # the best of many short times is a matter of luck
    )
    ratios = dict(zip(("text", "objects", "objects_with_igre_in_every_layer"), np.divide(times, plain), strict=True))
    report("IGRE against the bare backbone", tokens=ids.shape[1], **ratios)


@torch.inference_mode()
def official(given: Namespace, folder: Path) -> None:
    """The official way needs no trained weights to be timed: it gets random features, and writes two tokens."""
    rows, rng, pipe = load(given.data, "nr3d_dev", count=24), np.random.default_rng(0), quatrope.pipeline(given.model)
    vectors = ("features", "image_features", "edge_features")
    featured = [
        replace(
            scene,
            objects=[replace(item, **{name: rng.normal(size=1024) for name in vectors}) for item in scene.objects],
        )
        for scene, _ in rows
    ]
    for depth in (None, pipe.model.config.backbone_config.num_hidden_layers):
        settings = {
            "layout": "3dgraphllm",
            "position_encoding": "official",
            "feature_size": 1024,
            "num_object_ids": 150,
        }
        model = QuatRoPEForCausalLM.from_backbone(SMALL_BACKBONE, num_layers=depth, **settings).add_lora()

        def theirs(model: Any = model) -> None:
            for scene, (_, query) in zip(featured, rows, strict=True):
                model.generate(
                    **model.processor.pad([model.processor.encode(CanonicalScene(scene), query.text)]),
                    min_new_tokens=2,
                    max_new_tokens=2,
                )

        ours, slow = timed(lambda: pipe(inputs(rows)), theirs, repeats=3)
        report(
            f"queries a second against the official way at {depth or 'all'} layers", rows=len(rows), ratio=slow / ours
        )


def verifying(given: Namespace, folder: Path) -> None:
    queries, pipe = inputs(load(given.data, "nr3d_dev", count=60)), quatrope.pipeline(given.model)
    jobs = [
        lambda verify=verify, run=run: run(verify)
        for run in (lambda v: [pipe(each, verify=v) for each in queries], lambda v: pipe(queries, verify=v))
        for verify in (False, True)
    ]
    single, single_verified, batched, batched_verified = timed(*jobs, repeats=3)
    report(
        "time that verifying adds",
        rows=len(queries),
        single=single_verified / single - 1,
        batched=batched_verified / batched - 1,
    )


def cold(given: Namespace, folder: Path) -> None:
    script = "from transformers import AutoModelForCausalLM as M, AutoTokenizer as T;"
    script += f"M.from_pretrained({SMALL_BACKBONE!r}); T.from_pretrained({SMALL_BACKBONE!r})"
    times = timed(
        lambda: subprocess.run([sys.executable, "-c", script], check=True, capture_output=True),
        lambda: command("ground", ROOM, TEXT, *model_option(given)),
        lambda: command("--help"),
        repeats=3,
    )
    report("cold start against loading the backbone", ground=times[1] / times[0], help=times[2] / times[0])


def memory(given: Namespace, folder: Path) -> None:
    (folder / "crowd.json").write_text(json.dumps(crowd(2000).to_dict()))
    report("2,000 objects", gigabytes=command("ground", folder / "crowd.json", TEXT, *model_option(given)))
    (folder / "small.json").write_text(json.dumps(crowd(8).to_dict()))
    peaks = {}
    for count in (300, 3000):
        (folder / "queries.jsonl").write_text((json.dumps({"scene_id": "crowd", "text": TEXT}) + "\n") * count)
        files = ("--scenes", folder / "small.json", "--queries", folder / "queries.jsonl", "--out", os.devnull)
        peaks[f"gigabytes_for_{count}"] = command("predict", *files, *model_option(given))
    report("predict", **peaks)


def clouds(given: Namespace, folder: Path) -> None:
    """One real cloud, made denser by repeating its points with 1 cm of noise."""
    real, rng, peaks = (
        PlyData.read(min((given.data / "points").glob("*.ply")))["vertex"].data,
        np.random.default_rng(0),
        {},
    )
    for count in (500_000, 5_000_000):
        picked = real[rng.integers(len(real), size=count)]
        columns = [picked[axis] + rng.normal(0, 0.01, count).astype("f4") for axis in "xyz"] + [
            picked[name] for name in ("red", "green", "blue")
        ]
        PlyData([PlyElement.describe(np.rec.fromarrays(columns, names="x,y,z,red,green,blue"), "vertex")]).write(
            folder / f"{count}.ply"
        )
    small, large = timed(
        *(
            lambda count=count: peaks.update({count: command("scene", folder / f"{count}.ply")})
            for count in (500_000, 5_000_000)
        ),
        repeats=1,
    )
    report("5 million points against 0.5", time=large / small, gigabytes=peaks[5_000_000])


def main() -> None:
    parts = {part.__name__: part for part in (igre, official, verifying, cold, memory, clouds)}
    given = options(__doc__, only={"nargs": "+", "choices": list(parts), "default": list(parts)})
    with tempfile.TemporaryDirectory() as folder:
        for name in given.only:
            parts[name](given, Path(folder))


if __name__ == "__main__":
    main()
